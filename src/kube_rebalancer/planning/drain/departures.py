"""What holds for a pod that has to leave its node, wherever it may go."""

from functools import cached_property
from typing import NamedTuple

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import PolicySpec, Strategy
from kube_rebalancer.planning.drain.terms import Cause, Terms
from kube_rebalancer.planning.protections import rules
from kube_rebalancer.planning.protections.candidates import Candidate, Mobility
from kube_rebalancer.planning.protections.local_storage import local_storage
from kube_rebalancer.planning.protections.owners import find_workload
from kube_rebalancer.planning.protections.strategies import Strategies, against_running_twice
from kube_rebalancer.planning.protections.subject import Setting, Subject
from kube_rebalancer.planning.reasons import Reason, Refusal, first_of
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.replacement import Admission
from kube_rebalancer.workloads.stray import Stray
from kube_rebalancer.workloads.workload import Workload

BY_BUDGETS = (Reason.DISRUPTION_BUDGET, Reason.MULTIPLE_BUDGETS)
_BARE = Refusal(
    Reason.BARE_POD,
    "no controller would replace it, so it would be gone for good",
    remedy="Run it from a Deployment, or delete it first.",
)


class Departure(NamedTuple):
    candidate: Candidate
    terms: Terms
    against_surge: Refusal | None
    losses: tuple[Refusal, ...]
    """What its leaving would destroy."""
    kept: Refusal | None
    """Why it stays after all."""
    whole: bool
    """Whether all of its workload's replicas serve."""
    serving: int

    @property
    def pod(self) -> Pod:
        return self.candidate.pod

    @property
    def workload(self) -> Workload:
        return self.candidate.mobility.workload

    @property
    def is_replaced(self) -> bool:
        return self.pod.owner is not None and self.pod.active


class Departures:
    def __init__(self, ledger: Ledger, strategies: Strategies, situation: Situation) -> None:
        self._ledger = ledger
        self._strategies = strategies
        self._situation = situation
        self._admission = Admission(ledger.snapshot)

    def assess(self, pod: Pod, terms: Terms) -> Departure:
        ledger, spec = self._ledger, terms.policy.spec
        found = find_workload(ledger.snapshot, pod)
        workload = found if isinstance(found, Workload) else Stray(pod)
        subject = Subject(pod, workload, spec, ledger, Setting(ledger.snapshot, spec, self._situation))
        replacement = self._admission.replacement(pod, workload)
        replicas = self._replicas.get(pod.owner.uid, []) if pod.owner else []
        serving = sum(each.ready for each in replicas)
        against = found if isinstance(found, Refusal) else self._against_surge(subject, replacement, replicas)
        mobility = Mobility(
            workload,
            ledger.shape(replacement),
            strategies=(Strategy.EVICT,) if against else (Strategy.SURGE, Strategy.EVICT),
            replaced_late=workload.keeps_pod_names or pod.spec.termination_grace_period_seconds == 0,
            waiting=None,
            against_surge=against.message if against else "no replacement can start beside the old pod",
        )
        losses = (*([] if pod.owner else [_BARE]), *local_storage(subject)) if pod.active else ()
        return Departure(
            Candidate(pod, ledger.shape(pod), ledger.table.index[pod.node], mobility, None),
            terms,
            against,
            losses,
            kept=_kept(subject, found, losses) if terms.cause == Cause.CORDON else None,
            whole=isinstance(found, Workload) and serving == len(replicas) == workload.replicas,
            serving=serving,
        )

    @cached_property
    def _replicas(self) -> dict[str, list[Pod]]:
        """From the pods, since a workload's status trails the drain's own moves."""
        replicas: dict[str, list[Pod]] = {}
        for pod in self._ledger.snapshot.pods.values():
            if pod.owner and pod.active:
                replicas.setdefault(pod.owner.uid, []).append(pod)
        return replicas

    def _against_surge(self, subject: Subject, replacement: Pod, replicas: list[Pod]) -> Refusal | None:
        pod, workload = subject.pod, subject.workload
        if not pod.serving:
            return Refusal(Reason.NOT_READY, "it is not Ready")
        if refusal := never_surges(self._ledger, pod, workload, subject.spec):
            return refusal
        marked = any(each.mark is not None for each in replicas)
        if workload.in_rollout or len(replicas) != workload.replicas or marked:
            return Refusal(Reason.WORKLOAD_UNSETTLED, f"{workload.title} is in a rollout", temporary=True)
        return self._strategies.refusal(Strategy.SURGE, subject, replacement)


def never_surges(ledger: Ledger, pod: Pod, workload: Workload, spec: PolicySpec) -> Refusal | None:
    """A pod whose landing cannot be predicted may: its replacement would be created in any case."""
    if spec.strategy == Strategy.EVICT:
        return Refusal(Reason.CANNOT_SURGE, "the policy's strategy is Evict")
    if workload.needs and workload.needs not in spec.allow and Strategy.SURGE in workload.strategies:
        return Refusal(Reason.CANNOT_SURGE, f"the policy does not allow {workload.needs}")
    if workload.template.spec.node_name:
        return Refusal(Reason.CANNOT_SURGE, "its template sets nodeName")
    if pod.spec.resource_claims or any(volume.is_inline_disk for volume in pod.spec.volumes):
        return Refusal(
            Reason.CANNOT_SURGE, "it holds a disk or a device that two pods may not be able to share"
        )
    return against_running_twice(ledger, pod, workload)


def _kept(subject: Subject, found: Workload | Refusal, losses: tuple[Refusal, ...]) -> Refusal | None:
    job = found if isinstance(found, Refusal) and found.reason == Reason.JOB else None
    return first_of(*rules.opted_out(subject), job, *losses)
