"""Decides, for one pod, whether it may move and by which strategies."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.duration import format_duration
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Allow, PolicySpec, Strategy
from kube_rebalancer.planning.protections.rules import protections, timed_opt_out
from kube_rebalancer.planning.protections.subject import Subject
from kube_rebalancer.planning.reasons import Lever, Lift, Reason, Refusal, first_of
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.planning.workloads.strategies import Strategies
from kube_rebalancer.planning.workloads.workload import Workload, find_workload, unfinished
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.replacement import Admission
from kube_rebalancer.scheduler.shape import Shape

_AUTO = (Strategy.SURGE, Strategy.EVICT)
_BY_BUDGETS = (Reason.DISRUPTION_BUDGET, Reason.MULTIPLE_BUDGETS)
_OTHER_NAMESPACE = Refusal(Reason.NOT_SELECTED, "--namespace leaves it out", remedy="Add its namespace.")


class Mobility(NamedTuple):
    """What holds for every identical replica."""

    workload: Workload
    replacement: Shape
    strategies: tuple[Strategy, ...]
    replaced_late: bool
    """The replacement is created only once the old pod has gone."""
    waiting: Refusal | None


class Candidate(NamedTuple):
    pod: Pod
    shape: Shape
    source: int
    mobility: Mobility
    waiting: Refusal | None
    """Why it may not move yet."""


class Candidates:
    def __init__(self, ledger: Ledger, pools: Pools, spec: PolicySpec, situation: Situation) -> None:
        self._ledger = ledger
        self._pools = pools
        self._spec = spec
        self._situation = situation
        self._admission = Admission(ledger.snapshot)
        self.strategies = Strategies(ledger.snapshot)
        self._mobilities: dict[tuple[Shape, int, bool], Mobility | Refusal] = {}
        self._assessed: dict[Pod, Candidate | Refusal] = {}
        self._unfinished = set(_unfinished_workloads(ledger))
        min_age = spec.protect.min_pod_age
        self._born_by = situation.now - min_age if min_age else None
        self._too_young = Refusal(
            Reason.TOO_YOUNG, f"it is under {format_duration(min_age)} old", temporary=True
        )

    def assess(self, pod: Pod) -> Candidate | Refusal:
        """Workloads and budgets are judged as they were when first asked about."""
        if pod not in self._assessed:
            self._assessed[pod] = self._assess(pod)
        return self._assessed[pod]

    def _assess(self, pod: Pod) -> Candidate | Refusal:
        shape = self._ledger.shape(pod)
        key = shape, id(pod.annotations), pod.generation > 1
        mobility = self._mobilities.get(key)
        if mobility is None:
            mobility = self._mobilities[key] = self._mobility(pod)
        return self._candidate(pod, shape, mobility)

    def assess_afresh(self, pod: Pod) -> Candidate | Refusal:
        return self._candidate(pod, self._ledger.shape(pod), self._mobility(pod))

    def _candidate(self, pod: Pod, shape: Shape, mobility: Mobility | Refusal) -> Candidate | Refusal:
        source = self._ledger.table.index[pod.node]
        if why := self._pools.excluded.get(source):
            outside = Refusal(Reason.NODE_NOT_IN_POOL, f"its node is {why}")
            return mobility.along_with(outside) if isinstance(mobility, Refusal) else outside
        if isinstance(mobility, Refusal):
            return mobility
        own = self._waiting(pod)
        return Candidate(
            pod, shape, source, mobility, own.along_with(mobility.waiting) if own else mobility.waiting
        )

    def _waiting(self, pod: Pod) -> Refusal | None:
        unready = None if pod.ready else Refusal(Reason.NOT_READY, "it is not Ready", temporary=True)
        young = self._too_young if self._born_by and pod.created and pod.created > self._born_by else None
        return first_of(unready, young, timed_opt_out(pod, self._situation.now))

    def _mobility(self, pod: Pod) -> Mobility | Refusal:
        workload = find_workload(self._ledger.snapshot, pod)
        if isinstance(workload, Refusal):
            return workload
        subject, namespaces = Subject(pod, workload, self._spec, self._ledger), self._situation.namespaces
        left_out = _OTHER_NAMESPACE if namespaces and pod.namespace not in namespaces else None
        try:
            replacement = self._admission.replacement(
                pod, workload.template, kind=workload.kind, name=workload.name
            )
            shape = self._ledger.shape(replacement)
        except (ArithmeticError, LookupError, ValueError) as error:
            return Refusal(Reason.UNPREDICTABLE, f"its replacement cannot be modelled: {error}")
        tried = _AUTO if self._spec.strategy == Strategy.AUTO else (self._spec.strategy,)
        refusals = {each: self.strategies.refusal(each, subject, replacement) for each in tried}
        possible = [each for each, refusal in refusals.items() if not refusal or refusal.temporary]
        no_way = None if possible else self._no_way(subject, replacement, [r for r in refusals.values() if r])
        if refusal := first_of(left_out, *protections(subject), no_way):
            return refusal
        return Mobility(
            workload,
            shape,
            strategies=(possible[0], *(each for each in possible[1:] if not refusals[each])),
            replaced_late=workload.kind == kinds.STATEFUL_SET.name
            or pod.spec.termination_grace_period_seconds == 0
            or self.strategies.quota_refusal(replacement) is not None,
            waiting=first_of(*self._workload_waiting(workload), refusals[possible[0]]),
        )

    def _no_way(self, subject: Subject, replacement: Pod, refusals: list[Refusal]) -> Refusal:
        """Why no strategy serves, with every change that it would take to make one serve."""
        first, last = refusals[0], refusals[-1]
        if first.reason in _BY_BUDGETS or first.message == last.message:
            refusal = first
        else:
            refusal = last._replace(message=f"{last.message}, and {first.message}")
        strategy = subject.spec.strategy
        if strategy != Strategy.AUTO:
            by_auto = [self.strategies.refusal(each, subject, replacement) for each in _AUTO]
            lasting = [each for each in by_auto if each and not each.temporary]
            switch = refusal._replace(remedy="Use the strategy Auto.", lift=Lift(Lever.STRATEGY))
            if len(lasting) < len(_AUTO):
                return switch
            if strategy != Strategy.EVICT and refusal.reason not in _BY_BUDGETS:
                automatic = subject._replace(spec=replace(subject.spec, strategy=Strategy.AUTO))
                return switch.along_with(self._no_way(automatic, replacement, lasting))
        if refusal.reason != Reason.LAST_REPLICA:
            return refusal
        lenient = subject._replace(spec=replace(subject.spec, allow=(*subject.spec.allow, Allow.DOWNTIME)))
        behind = self.strategies.refusal(Strategy.EVICT, lenient, replacement)
        lifted = refusal._replace(
            remedy="Add a replica, or allow Downtime.", lift=Lift(Lever.ALLOW, Allow.DOWNTIME)
        )
        return lifted.along_with(behind)

    def _workload_waiting(self, workload: Workload) -> Iterator[Refusal]:
        title = f"{workload.kind} {workload.name}"
        if workload.key in self._unfinished:
            yield unfinished(f"{title} has a move that is not finished")
        if unsettled := workload.unsettled:
            yield Refusal(Reason.WORKLOAD_UNSETTLED, f"{title} {unsettled}", temporary=True)
        cooldown = self._situation.cooldowns.get(workload.key)
        if cooldown and cooldown.until > self._situation.now:
            until = cooldown.until.isoformat(timespec="seconds")
            yield Refusal(Reason.COOLDOWN, f"{workload.name} is left alone until {until}", temporary=True)


def _unfinished_workloads(ledger: Ledger) -> Iterator[str]:
    """The keys of those that bear the mark of a move, themselves or on a pod."""
    snapshot, kind = ledger.snapshot, kinds.DEPLOYMENT.name
    for deployment in snapshot.all(kinds.DEPLOYMENT):
        if names.MOVE_LABEL in deployment.metadata.labels:
            yield workload_key(deployment.metadata.namespace, kind, deployment.metadata.name)
    for pod in snapshot.pods.values():
        if names.MOVE_LABEL in pod.labels and pod.active and pod.owner:
            if pod.owner.kind == kind:
                yield workload_key(pod.namespace, kind, pod.owner.name)
            elif isinstance(workload := find_workload(snapshot, pod), Workload):
                yield workload.key
