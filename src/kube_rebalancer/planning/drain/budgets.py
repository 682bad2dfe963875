"""What the budgets answer to an eviction in a drain, who may lift a refusal, and what would cure it."""

from collections.abc import Collection

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import Budget
from kube_rebalancer.planning.drain.departures import BY_BUDGETS, Departure
from kube_rebalancer.planning.drain.evacuation import Evacuation
from kube_rebalancer.planning.output.remedies import patch_command
from kube_rebalancer.planning.protections.strategies import closed_to_all, selected_twice
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.workloads.known_operators import KnownOperator, bears

_MAKE_ROOM = "Make room for the replacement that would stay Pending."


def budget_refusal(
    evacuation: Evacuation, departure: Departure, absent: Collection[Departure], *, extra: int = 0
) -> Refusal | None:
    """`absent` are the Ready pods under its budget, or of its workload, that have gone and are not replaced.

    With the reason AwaitsOperator, the pod is expected to go after all.
    """
    pod, operator = departure.pod, departure.operator
    budgets = evacuation.strategies.budgets(pod) if pod.phase == "Running" else []
    if len(budgets) > 1:
        return selected_twice(budgets)
    refusal = budgets and _as_the_api_decides(evacuation, departure, budgets[0], absent, extra)
    if not refusal:
        return departure.wait if operator and operator.always_waits else None
    if budgets[0].status.sync_failure and not operator:
        return refusal._replace(temporary=_loses_its_cause(evacuation, budgets[0]))
    if operator and (block := _despite(operator, evacuation, departure, absent)):
        return block._replace(message=f"{refusal.message}, and {block.message}")
    if departure.wait and absent and not departure.stays_down:
        return refusal._replace(temporary=True, remedy=_MAKE_ROOM)
    return departure.wait or refusal._replace(temporary=refusal.temporary or _has_owner(budgets[0]))


def remedy_for_budget(evacuation: Evacuation, pod: Pod) -> str:
    for budget in evacuation.strategies.budgets(pod):
        status = budget.status
        if pod.ready and status.disruptions_allowed:
            return _MAKE_ROOM
        if pod.ready and status.current_healthy < status.expected_pods:
            return "Mend the budget's pods that are not Ready."
        if owner := budget.metadata.controller:
            return f"The budget belongs to {owner.kind} {owner.name}; see what that needs for a drain."
        change = {"minAvailable": None, "maxUnavailable": 1}
        spec = change if pod.ready else {"unhealthyPodEvictionPolicy": "AlwaysAllow"}
        return patch_command("pdb", budget.key, {"spec": spec})
    return ""


def _as_the_api_decides(
    evacuation: Evacuation, departure: Departure, budget: Budget, absent: Collection[Departure], extra: int
) -> Refusal | None:
    pod, against, status = departure.pod, departure.against_surge, budget.status
    missing = sum(budget in evacuation.strategies.budgets(each.pod) for each in absent)
    healthy = status.current_healthy - missing + extra
    always = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
    if not pod.ready and (always or healthy >= status.desired_healthy > 0):
        return None
    if closed := closed_to_all(budget):
        return closed
    if against and against.reason in BY_BUDGETS and not against.temporary:
        return against
    if (healthy - status.desired_healthy if status.expected_pods else status.disruptions_allowed) > 0:
        return None
    counts = f"needs {status.desired_healthy} healthy pods, and would have {healthy - pod.ready}"
    message = f"PodDisruptionBudget {budget.metadata.name} {counts}"
    return Refusal(Reason.DISRUPTION_BUDGET, message, status.current_healthy < status.expected_pods)


def _despite(
    operator: KnownOperator, evacuation: Evacuation, departure: Departure, absent: Collection[Departure]
) -> Refusal | None:
    """Why the operator would not lift its budget."""
    pod, label = departure.pod, operator.cluster_label
    neighbours = evacuation.replicas.in_namespace(pod.namespace) if label else ()
    mates = [each for each in neighbours if bears(each, {**operator.marks, label: pod.labels.get(label, "")})]
    if any(sum(bears(each, role) for each in mates) == 1 for role in operator.never_alone):
        why = f"{operator.name} keeps it so while an instance has none to stand in for it"
        return Refusal(Reason.DISRUPTION_BUDGET, why, remedy=operator.cure)
    if operator.needs_all_ready and not all(each.ready for each in mates):
        why = f"{operator.name} lifts it only once every instance is Ready"
        return Refusal(Reason.DISRUPTION_BUDGET, why, True, "Mend the instances that are not Ready.")
    if departure.stays_down and any(each.pod.node != pod.node for each in absent):
        why = f"{operator.name} lets only one failure domain be down"
        return Refusal(Reason.DISRUPTION_BUDGET, why, True, "Drain one failure domain at a time.")
    return None


def _has_owner(budget: Budget) -> bool:
    return budget.metadata.controller is not None


def _loses_its_cause(evacuation: Evacuation, budget: Budget) -> bool:
    """A pod that is not Running is evicted whatever the budget says, and may be why it cannot be computed."""
    leaving = evacuation.state.situation.leaving
    return any(
        pod.node in leaving and not (pod.phase == "Running" and pod.ready) and pod.is_task
        for pod in evacuation.ledger.snapshot.pods.values()
        if pod.namespace == budget.metadata.namespace and budget in evacuation.strategies.budgets(pod)
    )
