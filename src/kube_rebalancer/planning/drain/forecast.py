"""The forecast of a drain: where each pod will go, and what will go wrong."""

from collections import Counter
from collections.abc import Collection, Iterator

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.planning.drain.departures import Departure
from kube_rebalancer.planning.drain.evacuation import Evacuation
from kube_rebalancer.planning.drain.eviction_risk import risks_of_evictions
from kube_rebalancer.planning.drain.problems import Findings
from kube_rebalancer.planning.drain.replicas import Replicas
from kube_rebalancer.planning.drain.simulation import Simulation
from kube_rebalancer.planning.drain.terms import Terms
from kube_rebalancer.planning.output.findings import Savings
from kube_rebalancer.planning.output.notes import future_notes, snapshot_notes
from kube_rebalancer.planning.output.plan import PlannedMove, Problem, Severity, describe_move
from kube_rebalancer.planning.output.warnings import warnings_for, withdrawal_notes
from kube_rebalancer.planning.protections.rules import beyond_model
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.ledger import Ledger

_NAMED = 20


class Availability(Record, kw_only=True):
    """What a drain will cost one workload."""

    namespace: str
    kind: str
    name: str
    replicas: int | None = None
    ready: int
    fewest_ready: int
    """At any moment of the drain."""
    ready_after: int
    pending: int
    """Its replacements that will not start."""
    stranded: bool = False
    """Whether it is left with no replica that can."""

    @property
    def key(self) -> str:
        return workload_key(self.namespace, self.kind, self.name)

    def floor(self, replicas: int | None) -> int:
        """Whoever scales the workload down lowers it too, but has not agreed to an outage."""
        shrunk = max((self.replicas or 0) - replicas, 0) if replicas is not None else 0
        return max(self.fewest_ready - shrunk, min(self.fewest_ready, 1))


class LostVolume(Record):
    namespace: str
    pod: str
    volume: str

    @classmethod
    def all_of(cls, departure: Departure) -> list["LostVolume"]:
        return [cls(*departure.pod.key, each) for each in departure.lost_volumes]


class DrainPlan(Document, kw_only=True):
    nodes: list[str]
    pod_count: int
    steering: bool
    moves: list[PlannedMove]
    problems: list[Problem]
    without_surges: list[Problem]
    """The further problems of a drain by evictions alone, such as kubectl's."""
    workloads: list[Availability]
    lost_volumes: list[LostVolume]
    missing_flags: list[str]
    notes: list[str]
    warnings: list[Problem] = []
    """Waits that should end by themselves, and what its moves may cost. They fail no `--check`."""
    savings: Savings | None = None
    """With `--spare`."""

    def fails(self, severities: Collection[Severity]) -> bool:
        return fails(self.problems, self.missing_flags, severities)

    def verdict(self) -> str:
        if not self.nodes:
            return "No node can be spared."
        nodes = ", ".join(self.nodes) if len(self.nodes) <= 3 else counted(len(self.nodes), "node")
        surges = sum(move.strategy == Strategy.SURGE for move in self.moves)
        how = f", {surges} of them with the replacement first" if self.pod_count else ""
        refused = (
            ", but it would be refused for want of a flag" if self.missing_flags and not self.problems else ""
        )
        leaving = f"{counted(self.pod_count, 'pod')} would have to leave {nodes}{how}"
        return f"{leaving}. {tally_of(self.problems)}{refused}."


def fails(problems: list[Problem], missing_flags: list[str], severities: Collection[Severity]) -> bool:
    """A drain that is refused for want of a flag cannot end, and so is stuck."""
    found = {each.severity for each in problems} | ({Severity.STUCK} if missing_flags else set())
    return not found.isdisjoint(severities)


def tally_of(problems: list[Problem]) -> str:
    counts = Counter(each.severity for each in problems)
    tally = ", ".join(f"{counts[each]} {each}" for each in Severity if counts[each])
    return f"{counted(len(problems), 'problem')}: {tally}" if problems else "No problem"


def forecast_drain(snapshot: Snapshot, situation: Situation, terms: Terms, pods: list[Pod]) -> DrainPlan:
    ledger = Ledger(snapshot)
    ledger.remark(*(ledger.table.nodes[ledger.table.index[name]].cordoned() for name in situation.leaving))
    evacuation = Evacuation(ledger, terms.policy.spec, situation, Replicas(snapshot))
    departures = [evacuation.departures.assess(pod, terms) for pod in pods if pod.active]
    plan = describe_drain(evacuation, terms, pods, Simulation(evacuation, departures).replacements_first())
    plan.notes[:0] = *future_notes(ledger), *snapshot_notes(snapshot)
    return plan


def describe_drain(
    evacuation: Evacuation, terms: Terms, pods: list[Pod], ours: Simulation, *, briefly: bool = False
) -> DrainPlan:
    """`briefly` tries other orders only if ours has a trouble, to tell whether that is certain."""
    ledger, situation, spec = evacuation.ledger, evacuation.state.situation, terms.policy.spec
    snapshot, departures = ledger.snapshot, ours.departures
    by_workload: dict[str, list[Departure]] = {}
    for each in departures:
        by_workload.setdefault(each.workload.key, []).append(each)
    others = [each for each in departures if not each.kept] if ours.troubles or not briefly else []
    risks = risks_of_evictions(evacuation, others, ours) if others else {}
    found = Findings(evacuation, terms, pods, by_workload.values(), ours, risks)
    return DrainPlan(
        nodes=sorted(situation.leaving),
        pod_count=len(departures),
        steering=situation.steering,
        moves=[describe_move(move) for move in ours.moves],
        problems=found.problems,
        without_surges=found.without_surges,
        workloads=[
            _availability(evacuation.replicas, replicas[0], ours)
            for _, replicas in sorted(by_workload.items())
            if replicas[0].is_replaced
        ],
        lost_volumes=[lost for each in departures if not each.kept for lost in LostVolume.all_of(each)],
        missing_flags=[],
        notes=[
            *_notes(ledger, departures),
            *withdrawal_notes(snapshot, spec, situation, ours.moves),
        ],
        warnings=[*found.waits, *warnings_for(snapshot, spec, ours.moves, draining=True)],
    )


def _availability(replicas: Replicas, sample: Departure, ours: Simulation) -> Availability:
    key, wanted = sample.workload.key, replicas.wanted(sample.workload.key)
    # A rollout's extra pods go by themselves.
    ready, pending = min(sample.serving, sample.serving if wanted is None else wanted), ours.pending[key]
    after = max(ready - ours.lost[key], 0)
    return Availability(
        namespace=sample.pod.namespace,
        kind=sample.workload.kind,
        name=sample.workload.name,
        replicas=wanted,
        ready=ready,
        fewest_ready=0 if sample.pod.is_task else max(ready - ours.deepest_dip[key], 0),
        ready_after=after,
        pending=pending,
        stranded=bool(pending)
        and not sample.stays_down
        and (not after if ready else pending == len(replicas.of(key))),
    )


def _notes(ledger: Ledger, departures: list[Departure]) -> Iterator[str]:
    leaving = [each for each in departures if not each.kept]
    tasks = (each for each in leaving if each.is_replaced and each.pod.is_task and not each.operator)
    if restarting := ["/".join(e.pod.key) for e in tasks if all(x.reason != Reason.JOB for x in e.losses)]:
        yield f"These pods would be cut short, and restart from the beginning: {a_few(restarting, _NAMED)}."
    doubts = [(each.pod, why) for each in leaving if (why := beyond_model(ledger, each.pod))]
    for pod, why in doubts[:1]:
        yield f"For {counted(len(doubts), 'pod')} this is a guess. Take {pod.namespace}/{pod.name}: {why}."
