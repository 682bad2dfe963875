"""The forecast of a whole maintenance: its waves, what each workload will suffer, and the balance after."""

from collections import Counter, defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.cooldowns import node_key, workload_key
from kube_rebalancer.model.policy.spec import Policy, PolicySpec, Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.drain.forecast import (
    Availability,
    DrainPlan,
    LostVolume,
    fails,
    tally_of,
)
from kube_rebalancer.planning.drain.request import DrainRequest
from kube_rebalancer.planning.maintenance.node_order import best_order
from kube_rebalancer.planning.maintenance.waves import Trial, Waves, for_the_last_rebalance
from kube_rebalancer.planning.output.notes import future_notes, snapshot_notes
from kube_rebalancer.planning.output.plan import (
    Imbalance,
    PlannedMove,
    Problem,
    Severity,
    WorkloadName,
    to_points,
)
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.reasons import REMEDIES, Reason
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.loads import Loads
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.scheduler.ledger import Ledger

_CUT_SHORT = "The last rebalance stops at limits.maxMoves. Raise that, or run `apply` afterwards."


class Wave(Record):
    nodes: list[str]
    moves: list[PlannedMove]
    problems: list[Problem]


class Prospect(Record, kw_only=True):
    """What a maintenance will cost one workload."""

    namespace: str
    kind: str
    name: str
    pods_replaced: int
    ready: int
    fewest_ready: int
    pending: int
    """The most of its replacements that wait for a node to return."""

    @property
    def key(self) -> str:
        return workload_key(self.namespace, self.kind, self.name)


class MaintenancePlan(Document, kw_only=True):
    waves: list[Wave]
    rebalance: list[PlannedMove]
    """The moves after the last wave."""
    pod_count: int
    move_count: int
    """Of the waves and the rebalance together."""
    steering: bool
    imbalance: Imbalance
    workloads: list[Prospect]
    lost_volumes: list[LostVolume]
    missing_flags: list[str]
    warnings: list[Problem]
    notes: list[str]

    @property
    def problems(self) -> list[Problem]:
        return [problem for wave in self.waves for problem in wave.problems]

    def fails(self, severities: Collection[Severity]) -> bool:
        return fails(self.problems, self.missing_flags, severities)

    def verdict(self) -> str:
        nodes = counted(sum(len(each.nodes) for each in self.waves), "node")
        moves = f"{counted(self.move_count, 'move')} for {counted(self.pod_count, 'pod')}"
        return (
            f"{nodes} would go in {counted(len(self.waves), 'wave')}, with {moves}, and end at an imbalance "
            f"of {self.imbalance.after:g} points. {tally_of(self.problems)}."
        )

    def objection(self, wave: DrainPlan, *, new_workloads_may_dip: bool) -> str | None:
        """What harm a wave would do now that this plan did not name."""
        accepted = {each.key: each for each in self.workloads}
        losing = {(e.namespace, e.workload.name) for e in self.problems if e.severity == Severity.LOSS}
        for each in wave.problems:
            is_lost = each.severity == Severity.LOSS and each.reason != Reason.JOB
            if is_lost and (each.namespace, each.workload.name) not in losing:
                return f"{each.namespace}/{each.pod}: {each.message}"
        for now in (each for each in wave.workloads if each.kind != "Job"):
            before, title = accepted.get(now.key), f"{now.kind} {now.namespace}/{now.name}"
            if now.pending > (before.pending if before else 0):
                return f"{title} would have {counted(now.pending, 'pod')} Pending"
            if _is_worse(now, before) and (before or not new_workloads_may_dip):
                return f"{title} would fall to {now.fewest_ready} of {now.ready} replicas Ready"
        return None


def _is_worse(now: Availability, before: Prospect | None) -> bool:
    """A dip goes by its depth, since replicas come and go in a night."""
    if not before:
        return now.fewest_ready < now.ready
    is_new_outage = now.ready > 0 == now.fewest_ready < before.fewest_ready
    return is_new_outage or now.ready - now.fewest_ready > before.ready - before.fewest_ready


def plan_maintenance(
    snapshot: Snapshot,
    policy: Policy,
    situation: Situation,
    request: DrainRequest,
    nodes: Collection[str],
    *,
    width: int,
    begun: Mapping[str, bool] | None = None,
) -> tuple[MaintenancePlan, dict[str, list[str]]]:
    """With the flags that it lacks. On a resume, `begun` is the wave under way, and if each was cordoned."""
    ours = [name for name, was_cordoned in (begun or {}).items() if not was_cordoned]
    waves = Waves(snapshot, policy, situation, request, nodes, ours)
    drains, twice, is_first = list[DrainPlan](), list[Problem](), begun is None
    order = list[str]()
    while waves.waiting:
        if begun and not drains:
            trial = waves.try_out(list(begun))
        else:
            order = order or (best_order(waves) if width == 1 else [])
            trial = waves.next_wave(1 if is_first else width, order)
        drains.append(waves.describe(trial))
        twice += _restarting_twice(waves, trial, is_first=is_first)
        waves.carry_out(trial)
        is_first = False
    whole = _as_one(drains)
    missing = request.missing_flags(snapshot, whole, situation.now)
    spec, ledger = for_the_last_rebalance(policy.spec), waves.ledger
    node_keys = set(map(node_key, ledger.table.names))
    cooldowns = {key: each for key, each in situation.cooldowns.items() if key in node_keys}
    last = make_plan(waves.snapshot, spec, replace(situation, cooldowns=cooldowns), advise=False)
    rebalance = [] if policy.suspended or policy.dry_run else last.moves
    is_cut_short = len(rebalance) >= spec.limits.max_moves
    warnings = {(e.namespace, e.workload.name, e.reason): e for e in reversed([*twice, *whole.warnings])}
    plan = MaintenancePlan(
        waves=[Wave(each.nodes, each.moves, each.problems) for each in drains],
        rebalance=rebalance,
        pod_count=sum(pod.active for pod in request.pods_in(snapshot, frozenset(nodes), situation.now)),
        move_count=len(whole.moves) + len(rebalance),
        steering=situation.steering,
        imbalance=Imbalance(
            _imbalance(snapshot, spec, situation),
            last.imbalance.after if rebalance else last.imbalance.before,
        ),
        workloads=list(_prospects(whole, rebalance)),
        lost_volumes=whole.lost_volumes,
        missing_flags=list(missing),
        warnings=list(reversed(warnings.values())),
        notes=[*future_notes(ledger), *snapshot_notes(snapshot), *whole.notes, *[_CUT_SHORT] * is_cut_short],
    )
    return plan, missing


def _as_one(drains: list[DrainPlan]) -> DrainPlan:
    return DrainPlan(
        nodes=[name for each in drains for name in each.nodes],
        pod_count=sum(each.pod_count for each in drains),
        steering=False,
        moves=[move for each in drains for move in each.moves],
        problems=[problem for each in drains for problem in each.problems],
        without_surges=[],
        workloads=[workload for each in drains for workload in each.workloads],
        lost_volumes=[lost for each in drains for lost in each.lost_volumes],
        missing_flags=[],
        notes=list(dict.fromkeys(note for each in drains for note in each.notes)),
        warnings=[warning for each in drains for warning in each.warnings],
    )


def _restarting_twice(waves: Waves, trial: Trial, *, is_first: bool) -> Iterator[Problem]:
    why = "it is on the first node" if is_first else "no finished node can take it"
    for move in trial.simulation.moves:
        if move.strategy == Strategy.EVICT and any(each in waves.waiting for each in move.possible):
            pod, workload = move.candidate.pod, move.candidate.mobility.workload
            where = *pod.key, pod.node, WorkloadName(workload.kind, workload.name)
            message = f"it cannot surge, and restarts twice, as {why}"
            yield Problem(*where, Reason.RESTARTS_TWICE, message, REMEDIES[Reason.RESTARTS_TWICE], False)


def _prospects(whole: DrainPlan, rebalance: list[PlannedMove]) -> Iterator[Prospect]:
    moves = Counter(
        workload_key(e.namespace, e.workload.kind, e.workload.name) for e in (*whole.moves, *rebalance)
    )
    waves: dict[str, list[Availability]] = defaultdict(list)
    for each in whole.workloads:
        waves[each.key].append(each)
    for key, (first, *_) in sorted(waves.items()):
        yield Prospect(
            namespace=first.namespace,
            kind=first.kind,
            name=first.name,
            pods_replaced=moves[key] + sum(each.pending for each in waves[key]),
            ready=first.ready,
            fewest_ready=max(first.ready - max(each.ready - each.fewest_ready for each in waves[key]), 0),
            pending=max(each.pending for each in waves[key]),
        )


def _imbalance(snapshot: Snapshot, spec: PolicySpec, situation: Situation) -> float:
    ledger = Ledger(snapshot)
    return to_points(
        Loads(ledger, Pools(ledger, spec, situation.older_policies), spec, situation.now).imbalance()
    )
