"""Which ways of replacing a pod are safe for it."""

from kube_rebalancer.model import kinds
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Allow, Strategy
from kube_rebalancer.model.snapshot import Key, Snapshot
from kube_rebalancer.model.workloads import ZERO, Budget
from kube_rebalancer.planning.protections.owners import reason_for_kind
from kube_rebalancer.planning.protections.subject import Subject
from kube_rebalancer.planning.protections.tipping import Autoscalers
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.scheduler.census import Matcher, MatcherIndex
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.quota import exceeded_quota
from kube_rebalancer.workloads.workload import Workload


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

    def has_quota(self, namespace: str) -> bool:
        return namespace in self._quotas

    def quota_refusal(self, replacement: Pod, *, freed: Pod | None = None) -> str | None:
        if quotas := self._quotas.get(replacement.namespace):
            return exceeded_quota(quotas, replacement.spec, freed=freed.spec if freed else None)
        return None

    def refusal(self, strategy: Strategy, subject: Subject, replacement: Pod) -> Refusal | None:
        if strategy not in subject.workload.strategies:
            return _not_for_its_kind(strategy, subject.workload)
        if strategy == Strategy.SURGE:
            return self._against_surge(subject, replacement) or self._against_budgets(subject, extra=1)
        if strategy == Strategy.SCALE_CYCLE and (refusal := self._against_scaling(subject)):
            return refusal
        if subject.workload.replicas < 2 and not subject.allows(Allow.DOWNTIME):
            return Refusal(Reason.LAST_REPLICA, f"it is the only replica of {subject.workload.name}")
        if full := self.quota_refusal(replacement, freed=subject.pod):
            return Refusal(Reason.QUOTA, full)
        return self._against_budgets(subject, extra=0)

    def _against_surge(self, subject: Subject, replacement: Pod) -> Refusal | None:
        if refusal := against_running_twice(subject.ledger, subject.pod, subject.workload):
            return refusal
        if hpa := self._autoscalers.tipped_by_surge(subject.workload):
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
            both = " and ".join(budget.metadata.name for budget in budgets)
            return Refusal(
                Reason.MULTIPLE_BUDGETS, f"the budgets {both} select it, so no eviction can succeed"
            )
        for budget in budgets:
            name, status = f"PodDisruptionBudget {budget.metadata.name}", budget.status
            if budget.spec.max_unavailable in ZERO:
                return Refusal(Reason.DISRUPTION_BUDGET, f"{name} has maxUnavailable: 0")
            if status.observed_generation < budget.metadata.generation:
                return Refusal(Reason.DISRUPTION_BUDGET, f"{name} is not up to date", temporary=True)
            if disruptions_left(budget, extra=extra) < 1:
                passing = status.current_healthy < status.expected_pods
                return Refusal(Reason.DISRUPTION_BUDGET, f"{name} allows no eviction", temporary=passing)
        return None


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


def disruptions_left(budget: Budget, *, extra: int) -> int:
    status = budget.status
    if not (extra and status.expected_pods):
        return status.disruptions_allowed
    return status.current_healthy + extra - status.desired_healthy
