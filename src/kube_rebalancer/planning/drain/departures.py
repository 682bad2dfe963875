"""What holds for a pod that has to leave its node, wherever it may go."""

from collections.abc import Iterator
from typing import NamedTuple

from msgspec.structs import replace

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.services import heeding_readiness, needs_withdrawal
from kube_rebalancer.model.policy.spec import Allow, EmptyDirs, Policy, PolicySpec, Protect, Strategy
from kube_rebalancer.planning.drain.replicas import Replicas
from kube_rebalancer.planning.drain.terms import Cause, Terms, covers
from kube_rebalancer.planning.protections import rules
from kube_rebalancer.planning.protections.candidates import Candidate, Mobility
from kube_rebalancer.planning.protections.local_storage import (
    is_left_behind,
    local_storage,
    shared_disk,
    volumes_to_keep,
)
from kube_rebalancer.planning.protections.owners import find_workload
from kube_rebalancer.planning.protections.strategies import Strategies, against_running_twice
from kube_rebalancer.planning.protections.subject import Setting, Subject
from kube_rebalancer.planning.reasons import Reason, Refusal, first_of
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.no_fit import is_tied_to_its_node
from kube_rebalancer.scheduler.replacement import Admission
from kube_rebalancer.workloads.known_operators import KnownOperator, operator_of
from kube_rebalancer.workloads.workload import Stray, Workload

BY_BUDGETS = (Reason.DISRUPTION_BUDGET, Reason.MULTIPLE_BUDGETS)
_BARE = Refusal(
    Reason.BARE_POD,
    "no controller would replace it, so it would be gone for good",
    remedy="Run it from a Deployment, or delete it first.",
)
_OF_ITS_NODE = Refusal(Reason.NO_FIT, "it belongs to its node")
_NOT_WHOLE = Refusal(Reason.WORKLOAD_UNSETTLED, "not every replica is Ready", temporary=True)
# What keeps a pod in a rebalance keeps it on a node that is merely cordoned.
_UNLESS_ALLOWED = (
    rules.opted_out,
    rules.guarded_kind,
    rules.critical,
    rules.devices,
    rules.protected_by_policy,
)


class Departure(NamedTuple):
    candidate: Candidate
    terms: Terms
    against_surge: Refusal | None
    against_eviction: Refusal | None
    against_start: Refusal | None
    """Why its replacement would not start, on whichever node."""
    losses: tuple[Refusal, ...]
    """What its leaving would destroy."""
    lost_volumes: list[str]
    kept: Refusal | None
    """Why it stays after all, or for now."""
    whole: bool
    """Whether all of its workload's replicas serve."""
    serving: int
    may_be_evicted: bool
    """By us. Under the guard, that is only for the sake of withdrawing it first."""
    operator: KnownOperator | None
    wait: Refusal | None
    """What it waits for if its eviction is refused, where that is up to its controller."""
    stays_down: bool
    """Whether it is meant to have no replacement until its node returns."""
    never_ends: bool
    """Its node is unreachable, so it would stay Terminating, and the scheduler would still count it."""

    @property
    def pod(self) -> Pod:
        return self.candidate.pod

    @property
    def workload(self) -> Workload:
        return self.candidate.mobility.workload

    @property
    def is_replaced(self) -> bool:
        return self.pod.owner is not None and self.pod.active

    @property
    def is_ready_replica(self) -> bool:
        """Whether its workload is short of a replica without it."""
        return self.is_replaced and self.pod.ready and not self.pod.is_task

    @property
    def is_redundant(self) -> bool:
        """Whether pods of other workloads serve in its place."""
        return bool(self.operator and self.operator.stays_down)

    @property
    def is_last_replica(self) -> bool:
        return self.is_ready_replica and self.serving == 1


class Departures:
    def __init__(
        self, ledger: Ledger, strategies: Strategies, situation: Situation, replicas: Replicas
    ) -> None:
        self._ledger = ledger
        self._strategies = strategies
        self._situation = situation
        self._replicas = replicas
        self._admission = Admission(ledger.snapshot)

    def assess(self, pod: Pod, terms: Terms, *, was_to_surge: bool = False) -> Departure:
        ledger, spec, source = self._ledger, terms.policy.spec, self._ledger.table.index[pod.node]
        found = find_workload(ledger.snapshot, pod)
        workload = found if isinstance(found, Workload) else Stray(pod)
        subject = Subject(pod, workload, spec, ledger, Setting(ledger.snapshot, spec, self._situation))
        replacement = self._admission.replacement(pod, workload)
        replicas, serving = self._replicas.of(workload.key), self._replicas.ready(workload.key)
        against: Refusal | None
        if isinstance(found, Refusal):
            against = found
        elif pod.serving or was_to_surge:
            against = self._against_surge(subject, terms.cause, replacement)
        else:
            against = Refusal(Reason.NOT_READY, "it is not Ready")
        mobility = Mobility(
            workload,
            ledger.shape(replacement),
            strategies=(Strategy.EVICT,) if against else (Strategy.SURGE, Strategy.EVICT),
            replaced_late=workload.keeps_pod_names or pod.spec.termination_grace_period_seconds == 0,
            waiting=None,
            against_surge=against.message if against else "no replacement can start beside the old pod",
        )
        whole = isinstance(found, Workload) and serving == len(replicas) == workload.replicas
        declared = subject._replace(
            spec=spec if terms.cause == Cause.CORDON else self._declarations(pod, terms.policy)
        )
        operator = operator_of(pod)
        is_the_nodes = bool(operator and operator.one_for_each_node)
        stays_down = is_the_nodes or bool(
            operator and operator.stays_down and is_tied_to_its_node(ledger, pod)
        )
        # What it leaves on its node, it finds there again.
        losses = (
            tuple(e for e in _losses(declared) if not (stays_down and is_left_behind(e)))
            if pod.active
            else ()
        )
        no_eviction = _against_eviction(subject, terms.cause, serving, whole=whole) if pod.serving else None
        kept = None
        if terms.cause == Cause.CORDON:
            protections = (each for rule in _UNLESS_ALLOWED for each in rule(subject))
            kept = first_of(
                found if isinstance(found, Refusal) and pod.owner else None, *protections, *losses
            )
        elif terms.cause == Cause.COMMAND and (unfinished := self._unfinished_work(subject)):
            if terms.force:
                losses += (unfinished._replace(remedy="Leave out --force, and the drain waits for it."),)
            else:
                kept = unfinished._replace(temporary=True)
        if against and no_eviction and not (against.temporary or against.reason in BY_BUDGETS):
            kept = kept or no_eviction._replace(message=f"{no_eviction.message}, and {against.message}")
        return Departure(
            Candidate(pod, ledger.shape(pod), source, mobility, None),
            terms,
            against,
            no_eviction,
            _OF_ITS_NODE if is_the_nodes else self._against_start(subject),
            losses,
            volumes_to_keep(declared) if pod.active else [],
            kept,
            whole,
            serving,
            terms.cause != Cause.EVICTION or (serving > 1 and is_worth_withdrawing(subject)),
            operator,
            _wait_for(operator, found, workload),
            stays_down,
            ledger.table.nodes[source].ends_no_pod and pod.spec.termination_grace_period_seconds != 0,
        )

    def _against_start(self, subject: Subject) -> Refusal | None:
        table, pod, workload = self._ledger.table, subject.pod, subject.workload
        if workload.keeps_pod_names and table.nodes[table.index[pod.node]].ends_no_pod:
            return Refusal(Reason.NODE_UNREACHABLE, f"it will not end while {pod.node} is unreachable")
        return next(shared_disk(subject), None) or self._behind_a_sibling(pod, workload)

    def _behind_a_sibling(self, pod: Pod, workload: Workload) -> Refusal | None:
        """A sibling that has to leave as well goes first, and its replacement may be Ready."""
        if not (workload.keeps_pod_names and pod.ready):
            return None
        leaving, replicas = self._situation.leaving, self._replicas.of(workload.key)
        siblings = [replace(each, ready=True) if each.node in leaving else each for each in replicas]
        if why := workload.holds_back(pod, siblings):
            message = f"{workload.title} creates no replacement while {why}"
            return Refusal(Reason.NO_FIT, message, remedy="Mend that pod first.")
        return None

    def _declarations(self, pod: Pod, policy: Policy) -> PolicySpec:
        """A policy declares nothing disposable for a pod that it does not select, nor while it is a draft."""
        spec, node = policy.spec, self._ledger.table.nodes[self._ledger.table.index[pod.node]]
        strict = spec.protect.local_storage
        if not (strict or policy.dry_run) and covers(spec, self._ledger.snapshot, pod, node):
            return spec
        all_of_them = strict or spec.protect.empty_dir == EmptyDirs.ALL
        return PolicySpec(protect=Protect(empty_dir=EmptyDirs.ALL if all_of_them else EmptyDirs.DATA))

    def _against_surge(self, subject: Subject, cause: Cause, replacement: Pod) -> Refusal | None:
        workload = subject.workload
        if refusal := never_surges(subject, cause):
            return refusal
        replicas, serving = self._replicas.of(workload.key), self._replicas.ready(workload.key)
        marked = any(each.mark is not None for each in replicas)
        if workload.in_rollout or len(replicas) != workload.replicas or marked:
            return Refusal(Reason.WORKLOAD_UNSETTLED, f"{workload.title} is in a rollout", temporary=True)
        if serving == 1 < workload.replicas and workload.rolls_out_all_at_once:
            leader = "its rollouts stop every replica at once, as where only an elected leader gets Ready"
            return Refusal(Reason.CANNOT_SURGE, leader)
        # A spare pod is better than an outage.
        refusal = self._strategies.refusal(
            Strategy.SURGE, subject, replacement, despite_autoscaler=serving <= 1
        )
        # A budget with no room may still let a pod go that is not Ready.
        return (
            None
            if refusal and refusal.reason == Reason.DISRUPTION_BUDGET and not subject.pod.ready
            else refusal
        )

    def _unfinished_work(self, subject: Subject) -> Refusal | None:
        """Why the eviction of a pod that runs to completion would cost more than a restart."""
        pod, remedy = subject.pod, "Let it finish, or add --force."
        if not (pod.owner and pod.active and pod.is_task):
            return None
        for marked in rules.opted_out(subject):
            return Refusal(Reason.JOB, f"it has not finished, and {marked.message}", remedy=remedy)
        if (pod.owner.kind, pod.owner.api_version or kinds.JOB.api_version) != ("Job", kinds.JOB.api_version):
            return None
        job = self._ledger.snapshot.get(kinds.JOB, pod.namespace, pod.owner.name)
        if job is None:
            doubt = f"Job {pod.owner.name} could not be read, and may have no retry left"
            return Refusal(Reason.JOB, doubt, remedy="Let it finish, grant list on jobs, or add --force.")
        leaving = sum(
            each.node in self._situation.leaving for each in self._replicas.of(subject.workload.key)
        )
        if why := job.why_evictions_fail_it(pod.annotations, leaving):
            return Refusal(
                Reason.JOB, f"its eviction would fail Job {pod.owner.name}, which {why}", remedy=remedy
            )
        return None


def never_surges(subject: Subject, cause: Cause) -> Refusal | None:
    """A pod whose landing cannot be predicted may: its replacement would be created in any case."""
    return next(_against_any_surge(subject, cause), None) or against_running_twice(
        subject.ledger, subject.pod, subject.workload
    )


def is_worth_withdrawing(subject: Subject) -> bool:
    """Whether other replicas could take its requests. Of a kind that we do not know, nobody can tell."""
    pod, workload, span = subject.pod, subject.workload, subject.spec.limits.withdrawal
    if isinstance(workload, Stray) or workload.replicas < 2 or any(rules.skipped(subject)):
        return False
    services = subject.ledger.snapshot.by_namespace(kinds.SERVICE).get(pod.namespace, ())
    return needs_withdrawal(heeding_readiness(services, pod.labels), pod.spec, span)


def _against_any_surge(subject: Subject, cause: Cause) -> Iterator[Refusal]:
    pod, workload, spec = subject.pod, subject.workload, subject.spec
    if cause == Cause.EVICTION:  # Nobody has seen a forecast, and it may be one that must not run twice.
        yield from rules.skipped(subject)
    if spec.strategy == Strategy.EVICT:
        yield Refusal(Reason.CANNOT_SURGE, "the policy's strategy is Evict")
    if workload.needs and not subject.allows(workload.needs) and Strategy.SURGE in workload.strategies:
        yield Refusal(Reason.CANNOT_SURGE, f"the policy does not allow {workload.needs}")
    if rules.is_queued(pod):
        yield Refusal(Reason.CANNOT_SURGE, "a second pod would wait for Kueue's quota, which the first holds")
    if workload.template.spec.node_name:
        yield Refusal(Reason.CANNOT_SURGE, "its template sets nodeName")
    if pod.spec.resource_claims or any(volume.is_inline_disk for volume in pod.spec.volumes):
        yield Refusal(
            Reason.CANNOT_SURGE, "it holds a disk or a device that two pods may not be able to share"
        )


def _wait_for(
    operator: KnownOperator | None, found: Workload | Refusal, workload: Workload
) -> Refusal | None:
    """A budget over the pods of a controller that we do not know is probably that controller's own."""
    if operator:
        return Refusal(Reason.AWAITS_OPERATOR, f"{operator.name} has it wait for {operator.waits_for}", True)
    if isinstance(found, Refusal) and found.reason == Reason.UNKNOWN_OWNER:
        message = f"its budget allows no eviction now; the controller of {workload.title} may lift that"
        return Refusal(Reason.AWAITS_OPERATOR, message, True)
    return None


def _losses(subject: Subject) -> Iterator[Refusal]:
    if not subject.pod.owner:
        yield _BARE
    yield from local_storage(subject)
    for volume in subject.pod.spec.volumes:
        if volume.ephemeral and not subject.allows(Allow.LOCAL_STORAGE):
            message = f"its ephemeral volume {volume.name} would be deleted with it"
            yield Refusal(Reason.LOCAL_STORAGE, message, remedy="If that is fine, allow LocalStorage.")


def _against_eviction(subject: Subject, cause: Cause, serving: int, *, whole: bool) -> Refusal | None:
    if subject.spec.strategy == Strategy.SURGE:
        return Refusal(Reason.CANNOT_SURGE, "the policy's strategy is Surge", remedy="Use the strategy Auto.")
    if cause != Cause.CORDON:
        return None
    if serving < 2 and not subject.allows(Allow.DOWNTIME):
        return Refusal(Reason.LAST_REPLICA, f"it is the only Ready replica of {subject.workload.title}")
    # Each later attempt starts afresh, and would take one more replica after a replacement that failed.
    return None if whole else _NOT_WHOLE
