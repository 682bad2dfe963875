"""One pod against every node, in the scheduler's words, and what the plan would do with it."""

import math
from functools import cached_property

import numpy as np
from msgspec.structs import asdict, replace

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.quantity import PODS
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.output.node_report import Room, room_on
from kube_rebalancer.planning.output.plan import Plan, PlannedMove, Skipped, WorkloadName, describe_skipped
from kube_rebalancer.planning.planner import IN_TOLERANCE, make_plan
from kube_rebalancer.planning.protections.owners import find_workload
from kube_rebalancer.planning.protections.rules import beyond_model
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.landing import Certainty, forecast
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.replacement import Admission
from kube_rebalancer.scheduler.scores import plugin_scores
from kube_rebalancer.scheduler.shape import Shape
from kube_rebalancer.workloads.workload import Workload


class Shortage(Room):
    needed: int
    short: int


class NodeFit(Record):
    name: str
    fits: bool
    reasons: list[str]
    score: int | None
    scores: dict[str, int] = {}
    shortages: dict[str, Shortage] = {}


class Explanation(Document):
    namespace: str
    pod: str
    node: str | None
    requests: dict[str, int]
    summary: str
    landing: list[str]
    certainty: Certainty | None
    nodes: list[NodeFit]
    notes: list[str]
    now: str = ""
    """Whether it could be moved in the cluster as it is."""
    planned: str = ""
    """What the plan does with it."""
    move: PlannedMove | None = None
    skipped: Skipped | None = None
    """Why it stays now. If it could move but the plan prefers others, why it stays after those."""


class WorkloadExplanation(Document):
    namespace: str
    workload: WorkloadName
    summary: str
    pods: list[Explanation]


class Explainer:
    def __init__(self, snapshot: Snapshot, spec: PolicySpec, situation: Situation) -> None:
        self._snapshot = snapshot
        self._spec = spec
        self._situation = situation
        self._ledger = Ledger(snapshot)

    @cached_property
    def _plan(self) -> Plan:
        return make_plan(self._snapshot, self._spec, self._situation, advise=False)

    @cached_property
    def _supply(self) -> StepSupply:
        """It books nothing, and so speaks of the cluster as it is."""
        return StepSupply(self._ledger, self._spec, self._situation)

    def explain_workload(
        self, namespace: str, workload: WorkloadName, pods: list[Pod]
    ) -> WorkloadExplanation:
        explained = [self.explain_pod(pod) for pod in pods]
        nodes = {pod.node for pod in pods if pod.node}
        where = f"{counted(len(pods), 'pod')} on {counted(len(nodes), 'node')}"
        moved = sum(each.move is not None for each in explained)
        summary = (
            f"{workload.kind} {namespace}/{workload.name} has {where}. The plan moves {moved or 'none'}."
        )
        return WorkloadExplanation(namespace, workload, summary, explained)

    def explain_pod(self, pod: Pod) -> Explanation:
        ledger = self._ledger
        shape = ledger.shape(_incoming(self._snapshot, pod))
        seen = forecast(ledger, shape)
        explanation = Explanation(
            namespace=pod.namespace,
            pod=pod.name,
            node=pod.node or None,
            requests={resource: size for resource, size in shape.requests.items() if resource != PODS},
            summary=filters.summary(ledger, shape),
            landing=[ledger.table.names[node] for node in seen.nodes],
            certainty=seen.certainty if len(seen.nodes) else None,
            nodes=_fits(ledger, shape),
            notes=_notes(ledger, pod),
        )
        if pod.active and pod.uid in ledger.pods:
            self._add_prospects(explanation, pod)
        return explanation

    def _add_prospects(self, explanation: Explanation, pod: Pod) -> None:
        now, plan = self._judge_now(pod), self._plan
        move = explanation.move = next(
            (each for each in plan.moves if (each.namespace, each.pod) == pod.key), None
        )
        if isinstance(now, Refusal):
            explanation.now = f"It stays ({now.reason}): {now.message}."
        else:
            explanation.now = f"It could move to {now.to} by {now.strategy} ({now.purpose})."
        if move:
            step = f"move {plan.moves.index(move) + 1} of {plan.move_count}"
            explanation.planned = (
                f"The plan moves it to {move.to} by {move.strategy} ({move.reason}), as {step}."
            )
        elif isinstance(now, Refusal):
            explanation.planned = "The plan leaves it where it is."
            explanation.skipped = describe_skipped(pod, now)
        else:
            later = next(each for each in plan.skipped if (each.namespace, each.pod) == pod.key)
            after = f"after its {counted(plan.move_count, 'move')} of other pods"
            explanation.planned = f"The plan leaves it where it is: {after}, {later.message}."
            explanation.skipped = replace(
                later, message=f"the plan does without it: {after}, {later.message}"
            )

    def _judge_now(self, pod: Pod) -> Proposal | Refusal:
        supply, loads = self._supply, self._supply.state.loads
        candidate = supply.movable.candidates.assess(pod)
        if isinstance(candidate, Refusal):
            return candidate
        if candidate.waiting:
            return candidate.waiting
        if move := next((each for each in self._plan.moves if each.uid == pod.uid), None):
            index = supply.state.ledger.table.index
            supply.judge.focus_on(
                move.reason, [index[e.source] for e in self._plan.moves if e.reason == move.reason]
            )
        elif self._plan.packing:
            why = next(each for each in self._plan.skipped if (each.namespace, each.pod) == pod.key)
            return Refusal(why.reason, why.message)
        else:
            supply.judge.focus_on(None)
        result = supply.judge.propose(candidate, math.inf)
        if isinstance(result, Refusal):
            result = supply.judge.propose(candidate, loads.tolerance)
        near_enough = loads.excess()[candidate.source] <= loads.tolerance
        idle = isinstance(result, Refusal) and result.reason in (Reason.NO_GAIN, Reason.WOULD_RETURN)
        return IN_TOLERANCE if near_enough and idle else result


def _incoming(snapshot: Snapshot, pod: Pod) -> Pod:
    if not pod.node:
        return pod
    workload = find_workload(snapshot, pod)
    if isinstance(workload, Workload):
        return Admission(snapshot).replacement(pod, workload)
    return replace(pod, node="", resize=None, nominated="")


def _fits(ledger: Ledger, shape: Shape) -> list[NodeFit]:
    fitting = filters.feasible(ledger, shape)
    plugins = plugin_scores(ledger, shape, fitting) if fitting.any() else {}
    by_plugin = {plugin: np.broadcast_to(score, ledger.table.size) for plugin, score in plugins.items()}
    fits = []
    for node, reasons in enumerate(filters.reasons_by_node(ledger, shape)):
        scores = {} if reasons else {plugin: int(score[node]) for plugin, score in by_plugin.items()}
        total = None if reasons else sum(scores.values())
        fits.append(
            NodeFit(
                ledger.table.names[node], not reasons, reasons, total, scores, _shortages(ledger, shape, node)
            )
        )
    return fits


def _shortages(ledger: Ledger, shape: Shape, node: int) -> dict[str, Shortage]:
    rooms, shortages = room_on(ledger, node), {}
    for resource, needed in shape.held.items():
        room = rooms.get(resource) or Room(0, 0, 0, 0, 0)
        if needed > room.free:
            shortages[resource] = Shortage(**asdict(room), needed=needed, short=needed - room.free)
    return shortages


def _notes(ledger: Ledger, pod: Pod) -> list[str]:
    notes = []
    if why := beyond_model(ledger, pod):
        notes.append(f"The real scheduler may differ: {why}.")
    if gates := ", ".join(gate.name for gate in pod.spec.scheduling_gates):
        notes.append(f"The scheduler will not look at the pod until these gates are removed: {gates}.")
    if not pod.active:
        notes.append("The pod has finished or is terminating, so it is not moved.")
    return notes
