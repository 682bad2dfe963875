"""The forecast of a drain: where each pod will go, and what will go wrong."""

from collections import Counter
from collections.abc import Iterator

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec, Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.planning.drain.departures import Departure
from kube_rebalancer.planning.drain.evacuation import Evacuation
from kube_rebalancer.planning.drain.eviction_risk import Mishap, Risk, may_preempt, risks_of_evictions
from kube_rebalancer.planning.drain.replicas import Replicas
from kube_rebalancer.planning.drain.simulation import Simulation
from kube_rebalancer.planning.drain.terms import Cause, Terms
from kube_rebalancer.planning.output.notes import future_notes, snapshot_notes
from kube_rebalancer.planning.output.plan import PlannedMove, Problem, WorkloadName, describe_move
from kube_rebalancer.planning.output.warnings import warnings_for, withdrawal_notes
from kube_rebalancer.planning.protections.rules import beyond_model
from kube_rebalancer.planning.reasons import REMEDIES, Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.ledger import Ledger

_NAMED = 20
_SURGE_FIRST = "Drain with `kube-rebalancer drain`, or under the guard."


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
    """What its moves may cost, such as failed requests. They fail no `--check`."""

    def verdict(self) -> str:
        nodes = ", ".join(self.nodes) if len(self.nodes) <= 3 else counted(len(self.nodes), "node")
        surges = sum(move.strategy == Strategy.SURGE for move in self.moves)
        how = f", {surges} of them with the replacement first" if self.pod_count else ""
        problems = counted(len(self.problems), "problem") if self.problems else "No problem"
        refused = (
            ", but it would be refused for want of a flag" if self.missing_flags and not self.problems else ""
        )
        return f"{counted(self.pod_count, 'pod')} would have to leave {nodes}{how}. {problems}{refused}."


def forecast_drain(
    snapshot: Snapshot, spec: PolicySpec, situation: Situation, pods: list[tuple[Pod, Terms]]
) -> DrainPlan:
    ledger = Ledger(snapshot)
    for name in situation.leaving:
        ledger.remark(ledger.table.nodes[ledger.table.index[name]].cordoned())
    evacuation = Evacuation(ledger, spec, situation, Replicas(snapshot))
    departures = [evacuation.departures.assess(pod, terms) for pod, terms in pods if pod.active]
    ours = Simulation(evacuation, departures).replacements_first()
    risks = risks_of_evictions(evacuation, [each for each in departures if not each.kept])
    problems, further = [*_unreadable(snapshot, situation)], list[Problem]()
    by_workload: dict[str, list[Departure]] = {}
    for each in departures:
        by_workload.setdefault(each.workload.key, []).append(each)
    for replicas in by_workload.values():
        problems += _problems(evacuation, replicas, ours, risks)
        going = [each for each in replicas if not each.kept]
        for problem, by_chance in _of_evictions(going, ours, risks) if going else ():
            # Unless we pick the nodes, ties may fall so that our own order ends the same way.
            (problems if by_chance and not situation.steering else further).append(problem)
    return DrainPlan(
        nodes=sorted(situation.leaving),
        pod_count=len(departures),
        steering=situation.steering,
        moves=[describe_move(move) for move in ours.moves],
        problems=sorted(problems, key=_gravest_first),
        without_surges=sorted(further, key=_gravest_first),
        workloads=[
            _availability(evacuation.replicas, replicas[0], ours)
            for _, replicas in sorted(by_workload.items())
            if replicas[0].is_replaced
        ],
        lost_volumes=[lost for each in departures if not each.kept for lost in LostVolume.all_of(each)],
        missing_flags=[],
        notes=[
            *future_notes(ledger),
            *snapshot_notes(snapshot),
            *_notes(ledger, departures),
            *withdrawal_notes(snapshot, spec, situation, ours.moves),
        ],
        warnings=warnings_for(snapshot, spec, ours.moves, draining=True),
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
        stranded=bool(pending) and (not after if ready else pending == len(replicas.of(key))),
    )


def _problems(
    evacuation: Evacuation, replicas: list[Departure], ours: Simulation, risks: dict[Mishap, Risk]
) -> Iterator[Problem]:
    named: Counter[Reason] = Counter()
    for each in replicas:
        if each.kept:
            yield from (_problem(each, why, certain=True) for why in each.kept.blockers)
            continue
        yield from (_problem(each, loss, certain=True) for loss in each.losses)
        if why := ours.troubles.get(each.pod.uid):
            named[why.reason] += 1
            found = risks.get((each.workload.key, why.reason))
            certain = found is not None and named[why.reason] <= found.certain
            yield _problem(each, _explained(evacuation, each, why), certain=certain)
        if each.pod.uid in ours.evicted and each.is_last_replica:
            why = Refusal(
                Reason.DOWNTIME, f"{_only_replica(each)}, and {each.candidate.mobility.against_surge}"
            )
            yield _problem(each, why, certain=(each.workload.key, Reason.DISRUPTION_BUDGET) not in risks)


def _of_evictions(
    replicas: list[Departure], ours: Simulation, risks: dict[Mishap, Risk]
) -> Iterator[tuple[Problem, bool]]:
    """Those that our own drain was not found to have, each with whether the order decides it."""
    first = replicas[0]
    for reason in Reason:
        if found := risks.get((first.workload.key, reason)):
            troubled = {each.pod.uid for each in replicas if _reason_in(ours, each) == reason}
            spared = (each for each in replicas if each.pod.uid not in troubled)
            for number, each in zip(range(len(troubled) + 1, found.most + 1), spared, strict=False):
                why, by_chance = found.refusal, number > found.least
                if by_chance:
                    why = why._replace(message=f"in some orders of eviction: {why.message}")
                elif not each.against_surge:
                    why = why._replace(remedy=_SURGE_FIRST)
                yield _problem(each, why, certain=number <= found.certain), by_chance
    blocked = risks.get((first.workload.key, Reason.DISRUPTION_BUDGET))
    for each in replicas:
        surged = each.pod.uid not in ours.evicted and each.pod.uid not in ours.troubles
        if surged and each.is_last_replica and not (blocked and blocked.least):
            why = Refusal(Reason.DOWNTIME, _only_replica(each), remedy=_SURGE_FIRST)
            yield _problem(each, why, certain=not blocked), False


def _reason_in(simulation: Simulation, departure: Departure) -> Reason | None:
    return why.reason if (why := simulation.troubles.get(departure.pod.uid)) else None


def _explained(evacuation: Evacuation, departure: Departure, why: Refusal) -> Refusal:
    if why.reason == Reason.NO_FIT and departure.terms.cause == Cause.COMMAND:
        preempts = " It may preempt pods of a lower priority." if may_preempt(evacuation, departure) else ""
        return why._replace(message=f"its replacement would stay Pending: {why.message}{preempts}")
    if why.others:
        return why._replace(message=f"{why.message}; no replacement can start first: {why.others[0].message}")
    return why


def _only_replica(departure: Departure) -> str:
    return f"it is the only Ready replica of {departure.workload.title}"


def _problem(departure: Departure, why: Refusal, *, certain: bool) -> Problem:
    pod, workload = departure.pod, WorkloadName(departure.workload.kind, departure.workload.name)
    remedy = why.remedy or REMEDIES[why.reason]
    return Problem(pod.namespace, pod.name, pod.node, workload, why.reason, why.message, remedy, certain)


def _gravest_first(problem: Problem) -> tuple[bool, str, str, str]:
    return not problem.certain, problem.reason, problem.namespace, problem.pod


def _unreadable(snapshot: Snapshot, situation: Situation) -> Iterator[Problem]:
    for each in (each for each in snapshot.unreadable if each.node in situation.leaving):
        where = each.namespace, each.name, each.node, WorkloadName(each.kind, each.name)
        message = f"it cannot be read, and would stay: {each.error}"
        yield Problem(*where, Reason.UNPREDICTABLE, message, REMEDIES[Reason.UNPREDICTABLE], certain=True)


def _notes(ledger: Ledger, departures: list[Departure]) -> Iterator[str]:
    leaving = [each for each in departures if not each.kept]
    tasks = (each for each in leaving if each.is_replaced and each.pod.is_task)
    if restarting := ["/".join(e.pod.key) for e in tasks if all(x.reason != Reason.JOB for x in e.losses)]:
        yield f"These pods would be cut short, and restart from the beginning: {a_few(restarting, _NAMED)}."
    doubts = [(each.pod, why) for each in leaving if (why := beyond_model(ledger, each.pod))]
    for pod, why in doubts[:1]:
        yield f"For {counted(len(doubts), 'pod')} this is a guess. Take {pod.namespace}/{pod.name}: {why}."
