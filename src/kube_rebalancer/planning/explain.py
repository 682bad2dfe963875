"""One pod against every node, in the scheduler's words, and what the plan would do with it."""

import difflib

import numpy as np
from msgspec.structs import asdict, replace

from kube_rebalancer.model.document import Document, Record
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import PolicySpec
from kube_rebalancer.model.quantity import PODS
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.plan import Move, Skipped, make_plan
from kube_rebalancer.planning.protections import beyond_model
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.usage import Room, room_on
from kube_rebalancer.planning.workload import Workload, find_workload
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.forecast import Certainty, forecast
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.replacement import Admission
from kube_rebalancer.scheduler.scores import plugin_scores
from kube_rebalancer.scheduler.shape import Shape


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
    move: Move | None = None
    skipped: Skipped | None = None


def explain_pod(
    snapshot: Snapshot, spec: PolicySpec, situation: Situation, *, namespace: str, name: str
) -> Explanation:
    pod = _find(snapshot, namespace, name)
    ledger = Ledger(snapshot)
    shape = ledger.shape(_incoming(snapshot, pod))
    seen = forecast(ledger, shape)
    explanation = Explanation(
        namespace=namespace,
        pod=name,
        node=pod.node or None,
        requests={resource: size for resource, size in shape.requests.items() if resource != PODS},
        summary=filters.summary(ledger, shape),
        landing=[ledger.table.names[node] for node in seen.nodes],
        certainty=seen.certainty if len(seen.nodes) else None,
        nodes=_fits(ledger, shape),
        notes=_notes(ledger, pod),
    )
    if pod.node:
        plan = make_plan(snapshot, spec, situation)
        explanation.move = next((each for each in plan.moves if (each.namespace, each.pod) == pod.key), None)
        explanation.skipped = next(
            (each for each in plan.skipped if (each.namespace, each.pod) == pod.key), None
        )
    return explanation


def _find(snapshot: Snapshot, namespace: str, name: str) -> Pod:
    if pod := snapshot.pods.get((namespace, name)):
        return pod
    known = ["/".join(key) for key in snapshot.pods if key[0] == namespace or key[1] == name]
    namesakes = sorted(each for each in known if each.endswith(f"/{name}"))
    close = namesakes or difflib.get_close_matches(f"{namespace}/{name}", known, n=1)
    hint = f"; did you mean {close[0]}?" if close else ""
    raise InputError(f"there is no running or Pending pod {namespace}/{name}{hint}")


def _incoming(snapshot: Snapshot, pod: Pod) -> Pod:
    if not pod.node:
        return pod
    workload = find_workload(snapshot, pod)
    if isinstance(workload, Workload):
        return Admission(snapshot).replacement(pod, workload.template, kind=workload.kind, name=workload.name)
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
    for resource, needed in shape.requests.items():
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
