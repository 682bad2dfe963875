"""Which ways of replacing a pod are safe for it."""

import re

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import ZERO, Budget, BudgetSpec
from kube_rebalancer.model.policy.spec import Allow, Strategy
from kube_rebalancer.model.snapshot import Key, Snapshot
from kube_rebalancer.planning.protections.hpa import Autoscalers
from kube_rebalancer.planning.protections.owners import reason_for_kind
from kube_rebalancer.planning.protections.subject import Subject
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.scheduler.census import Matcher, MatcherIndex
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.quota import exceeded_quota
from kube_rebalancer.workloads.workload import Workload

_PERCENTAGE = re.compile(r"([0-9]{1,9})%")


class Strategies:
    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._quotas = snapshot.by_namespace(kinds.QUOTA)
        self._scalers = {
            each.target_key: f"{kind.name} {each.metadata.name}"
            for kind in (kinds.HPA, kinds.SCALED_OBJECT)
            for each in snapshot.all(kind)
        }
        self._autoscalers = Autoscalers(snapshot)
        self.index_budgets()

    def index_budgets(self) -> None:
        self._budgets: MatcherIndex[Key] = MatcherIndex()
        self._budgeted_namespaces: set[str] = set()
        for budget in self._snapshot.all(kinds.BUDGET):
            if budget.spec.selector is not None:
                self._budgeted_namespaces.add(budget.key[0])
                self._budgets.add(
                    Matcher(frozenset({budget.key[0]}), budget.spec.selector.compile()), budget.key
                )

    def budgets(self, pod: Pod) -> list[Budget]:
        if pod.namespace not in self._budgeted_namespaces:
            return []
        keys = sorted(self._budgets.matching(pod.namespace, pod.labels))
        return [budget for key in keys if (budget := self._snapshot.get(kinds.BUDGET, *key))]

    def quota_refusal(self, replacement: Pod, *, freed: Pod | None = None) -> str | None:
        if quotas := self._quotas.get(replacement.namespace):
            return exceeded_quota(quotas, replacement.spec, freed=freed.spec if freed else None)
        return None

    def refusal(
        self, strategy: Strategy, subject: Subject, replacement: Pod, *, despite_autoscaler: bool = False
    ) -> Refusal | None:
        """With `despite_autoscaler`, a Surge may make a HorizontalPodAutoscaler add a replica."""
        if strategy not in subject.workload.strategies:
            return _not_for_its_kind(strategy, subject.workload)
        if strategy == Strategy.SURGE:
            return (
                self._against_surge(subject, replacement, despite_autoscaler=despite_autoscaler)
                or self._against_budgets(subject, extra=1)
                or self._against_counting_twice(subject)
            )
        if strategy == Strategy.SCALE_CYCLE and (refusal := self._against_scaling(subject)):
            return refusal
        if subject.workload.replicas < 2 and not subject.allows(Allow.DOWNTIME):
            return Refusal(Reason.LAST_REPLICA, f"it is the only replica of {subject.workload.name}")
        if full := self.quota_refusal(replacement, freed=subject.pod):
            return Refusal(Reason.QUOTA, full)
        return self._against_budgets(subject, extra=0)

    def _against_surge(
        self, subject: Subject, replacement: Pod, *, despite_autoscaler: bool
    ) -> Refusal | None:
        if refusal := against_running_twice(subject.ledger, subject.pod, subject.workload):
            return refusal
        if not despite_autoscaler and (hpa := self._autoscalers.tipped_by_surge(subject.workload)):
            message = f"an extra pod would make HorizontalPodAutoscaler {hpa} add a replica"
            return Refusal(Reason.CANNOT_SURGE, message)
        full = self.quota_refusal(replacement)
        return Refusal(Reason.QUOTA, full) if full else None

    def _against_scaling(self, subject: Subject) -> Refusal | None:
        workload = subject.workload
        if workload.replicas < 2:
            return Refusal(Reason.LAST_REPLICA, f"ScaleCycle never scales a {workload.kind} to zero")
        if owner := self._scalers.get(workload.key) or workload.object.count_owner:
            return Refusal(Reason.REPLICAS_OWNED, f"{owner} owns its replica count")
        return None

    def _against_budgets(self, subject: Subject, *, extra: int) -> Refusal | None:
        """`extra` is the number of pods that are added before the old one goes."""
        budgets = self.budgets(subject.pod)
        if len(budgets) > 1:
            return selected_twice(budgets)
        for budget in budgets:
            name, status = f"PodDisruptionBudget {budget.metadata.name}", budget.status
            if budget.spec.max_unavailable in ZERO:
                return Refusal(Reason.DISRUPTION_BUDGET, f"{name} has maxUnavailable: 0")
            if closed := closed_to_all(budget):
                return closed
            if disruptions_left(budget, extra=extra) < 1:
                passing = status.current_healthy < status.expected_pods
                return Refusal(Reason.DISRUPTION_BUDGET, f"{name} allows no eviction", temporary=passing)
        return None

    def _against_counting_twice(self, subject: Subject) -> Refusal | None:
        """The disruption controller adds up the replicas of each pod's controller, and follows a ReplicaSet
        only to a Deployment. So a Rollout that holds a pod is counted beside its own ReplicaSet.
        """
        workload = subject.workload
        if workload.api is not kinds.ROLLOUT:
            return None
        for budget in self.budgets(subject.pod):
            status, name = budget.status, f"PodDisruptionBudget {budget.metadata.name}"
            if not status.expected_pods:
                continue
            twice = self._counted_twice(budget, subject.ledger)
            at_rest = max(status.expected_pods - sum(twice.values()), workload.replicas)
            during = at_rest + workload.replicas
            if harm := _harm_of_expecting(budget, during, at_rest=at_rest):
                message = f"during a Surge {name} would count the {workload.kind}'s replicas twice, {harm}"
                remedy = "Give the budget a minAvailable that is a number, or use the strategy Auto or Evict."
                return Refusal(Reason.CANNOT_SURGE, message, remedy=remedy)
            others = sum(replicas for key, replicas in twice.items() if key != workload.object.key)
            if others and _harm_of_expecting(budget, during + others, at_rest=at_rest):
                message = f"{name} counts another {workload.kind} twice until its Surge is over"
                return Refusal(Reason.DISRUPTION_BUDGET, message, temporary=True)
        return None

    def _counted_twice(self, budget: Budget, ledger: Ledger) -> dict[Key, int]:
        """The replicas of each Rollout that holds one of its pods now. A terminating pod counts too."""
        if budget.status.current_healthy >= budget.status.expected_pods:
            return {}  # Spares the look at every pod.

        def held() -> list[tuple[Pod, Key]]:
            return [
                (pod, (pod.namespace, pod.owner.name))
                for pod in ledger.pods.values()
                if pod.owner and pod.owner.kind == kinds.ROLLOUT.name
            ]

        return {
            key: rollout.spec.replicas
            for pod, key in ledger.memo("held by Rollouts", held)
            if any(each.key == budget.key for each in self.budgets(pod))
            and (rollout := self._snapshot.get(kinds.ROLLOUT, *key))
        }


def against_running_twice(ledger: Ledger, pod: Pod, workload: Workload) -> Refusal | None:
    """What rules out a Surge, whatever state the cluster is in."""
    if Strategy.SURGE not in workload.strategies:
        return _not_for_its_kind(Strategy.SURGE, workload)
    if why := workload.against_surge:
        return Refusal(Reason.CANNOT_SURGE, why)
    for claim in ledger.volumes.claims(pod):
        if not claim.shareable:
            return Refusal(Reason.CANNOT_SURGE, f"its claim {claim.metadata.name} is ReadWriteOnce")
    return None


def _not_for_its_kind(strategy: Strategy, workload: Workload) -> Refusal:
    if strategy == Strategy.SURGE:
        why = "cannot run a pod twice" if workload.keeps_pod_names else "cannot be given an extra pod"
        return Refusal(Reason.CANNOT_SURGE, f"a {workload.kind} {why}")
    ways = " or ".join("eviction" if each == Strategy.EVICT else each for each in workload.strategies)
    return Refusal(reason_for_kind(workload), f"a {workload.kind} moves only by {ways}, not by {strategy}")


def selected_twice(budgets: list[Budget]) -> Refusal:
    both = " and ".join(budget.metadata.name for budget in budgets)
    return Refusal(Reason.MULTIPLE_BUDGETS, f"the budgets {both} select it, so no eviction can succeed")


def closed_to_all(budget: Budget) -> Refusal | None:
    """Whatever its counts say."""
    name = f"PodDisruptionBudget {budget.metadata.name}"
    if failure := budget.status.sync_failure:
        remedy = "Narrow the budget's selector, so that it leaves out the pods of Jobs and the like."
        return Refusal(Reason.DISRUPTION_BUDGET, f"{name} cannot be computed: {failure}", remedy=remedy)
    if budget.status.observed_generation < budget.metadata.generation:
        remedy = "Wait until the disruption controller has looked at it."
        return Refusal(Reason.DISRUPTION_BUDGET, f"{name} is not up to date", True, remedy)
    return None


def disruptions_left(budget: Budget, *, extra: int) -> int:
    status = budget.status
    if not (extra and status.expected_pods):
        return status.disruptions_allowed
    return status.current_healthy + extra - status.desired_healthy


def _harm_of_expecting(budget: Budget, expected: int, *, at_rest: int) -> str | None:
    """What goes wrong in a Surge during which the budget expects that many pods."""
    healthy = budget.status.current_healthy
    needed, usually = (_desired_healthy(budget.spec, each) for each in (expected, at_rest))
    if needed is None or usually is None:
        return None
    if healthy < needed:
        return f"and need {needed} healthy pods where {healthy} would remain"
    # An eviction takes one of the allowed disruptions. A Surge must not take all that this would leave.
    if healthy == needed and healthy - usually > 1:
        return "and refuse every other eviction until the replacement is Ready"
    return None


def _desired_healthy(spec: BudgetSpec, expected: int) -> int | None:
    """As the disruption controller has it. None if it does not depend on how many pods are expected."""
    if isinstance(spec.max_unavailable, int):
        return max(expected - spec.max_unavailable, 0)
    percentage = _PERCENTAGE.fullmatch(str(spec.max_unavailable or spec.min_available))
    if not percentage:
        return None
    rounded_up = (int(percentage[1]) * expected + 99) // 100
    return max(expected - rounded_up, 0) if spec.max_unavailable else rounded_up
