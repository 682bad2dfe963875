"""Decides, for one pod, whether it may move and by which strategies."""

from typing import NamedTuple

from kube_rebalancer.model.duration import format_duration
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import PolicySpec, Strategy
from kube_rebalancer.planning.pools import Pools
from kube_rebalancer.planning.protections import Subject, protection, timed_opt_out
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.strategies import Strategies
from kube_rebalancer.planning.workload import Workload, find_workload
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.replacement import Admission
from kube_rebalancer.scheduler.shape import Shape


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

    def replacement(self, pod: Pod, workload: Workload) -> Pod:
        return self._admission.replacement(pod, workload.template, kind=workload.kind, name=workload.name)

    def _candidate(self, pod: Pod, shape: Shape, mobility: Mobility | Refusal) -> Candidate | Refusal:
        if isinstance(mobility, Refusal):
            return mobility
        source = self._ledger.table.index[pod.node]
        if why := self._pools.excluded.get(source):
            return Refusal(Reason.NODE_NOT_IN_POOL, f"its node is {why}")
        return Candidate(pod, shape, source, mobility, self._waiting(pod) or mobility.waiting)

    def _waiting(self, pod: Pod) -> Refusal | None:
        if not pod.ready:
            return Refusal(Reason.NOT_READY, "it is not Ready", temporary=True)
        if self._born_by and pod.created and pod.created > self._born_by:
            return self._too_young
        return timed_opt_out(pod, self._situation.now)

    def _mobility(self, pod: Pod) -> Mobility | Refusal:
        workload = find_workload(self._ledger.snapshot, pod)
        if isinstance(workload, Refusal):
            return workload
        subject = Subject(pod, workload, self._spec, self._ledger)
        if refusal := protection(subject):
            return refusal
        replacement = self.replacement(pod, workload)
        named = self._spec.strategy
        tried = (Strategy.SURGE, Strategy.EVICT) if named == Strategy.AUTO else (named,)
        refusals = {each: self.strategies.refusal(each, subject, replacement) for each in tried}
        possible = [each for each, refusal in refusals.items() if not refusal or refusal.temporary]
        if not possible:
            return _combined([refusal for refusal in refusals.values() if refusal])
        return Mobility(
            workload,
            self._ledger.shape(replacement),
            strategies=(possible[0], *(each for each in possible[1:] if not refusals[each])),
            replaced_late=workload.kind == "StatefulSet"
            or pod.spec.termination_grace_period_seconds == 0
            or self.strategies.quota_refusal(replacement) is not None,
            waiting=self._workload_waiting(workload) or refusals[possible[0]],
        )

    def _workload_waiting(self, workload: Workload) -> Refusal | None:
        if unsettled := workload.unsettled:
            return Refusal(
                Reason.WORKLOAD_UNSETTLED, f"{workload.kind} {workload.name} {unsettled}", temporary=True
            )
        cooldown = self._situation.cooldowns.get(workload.key)
        if cooldown and cooldown.until > self._situation.now:
            until = cooldown.until.isoformat(timespec="seconds")
            return Refusal(Reason.COOLDOWN, f"{workload.name} is left alone until {until}", temporary=True)
        return None


def _combined(refusals: list[Refusal]) -> Refusal:
    first, last = refusals[0], refusals[-1]
    if first.reason == Reason.DISRUPTION_BUDGET or first.message == last.message:
        return first
    return Refusal(last.reason, f"{last.message}, and {first.message}")
