"""Whether a namespace's ResourceQuotas would admit one more pod."""

from collections.abc import Iterable

from kube_rebalancer.model.kube.podspec import PodSpec
from kube_rebalancer.model.kube.selectors import Requirement
from kube_rebalancer.model.kube.workloads import ResourceQuota, ScopeExpression
from kube_rebalancer.model.values.quantity import CPU, MEMORY, PODS, Amounts, parse_milli
from kube_rebalancer.scheduler.requests import pod_limits, pod_requests


def exceeded_quota(
    quotas: Iterable[ResourceQuota], new: PodSpec, *, freed: PodSpec | None = None
) -> str | None:
    """Names the first quota that refuses `new`, once the pod `freed` has gone."""
    for quota in quotas:
        needed, returned = _charges(quota, new.starting), _charges(quota, freed) if freed else {}
        for entry, hard in sorted(quota.status.hard.items()):
            scale = 1 if entry.rpartition(".")[2] == CPU else 1000
            added = (needed.get(entry, 0) - returned.get(entry, 0)) * scale
            if needed.get(entry) and parse_milli(quota.status.used.get(entry, 0)) + added > parse_milli(hard):
                return f"ResourceQuota {quota.metadata.name} has no room for more {entry}"
    return None


def _charges(quota: ResourceQuota, spec: PodSpec) -> Amounts:
    scopes = (*map(ScopeExpression, quota.spec.scopes), *quota.spec.scope_selector.match_expressions)
    if not all(_in_scope(scope, spec) for scope in scopes):
        return {}
    requests = pod_requests(spec)
    return {
        **requests,
        **{f"requests.{name}": size for name, size in requests.items()},
        **{f"limits.{name}": size for name, size in pod_limits(spec).items()},
        f"count/{PODS}": 1,
    }


def _in_scope(scope: ScopeExpression, spec: PodSpec) -> bool:
    best_effort = not {CPU, MEMORY} & pod_requests(spec).keys()
    match scope.scope_name:
        case "PriorityClass":
            return Requirement("", scope.operator, scope.values).accepts(spec.priority_class_name or None)
        case "BestEffort" | "NotBestEffort":
            return best_effort == (scope.scope_name == "BestEffort")
        case "Terminating" | "NotTerminating":
            return (spec.active_deadline_seconds is not None) == (scope.scope_name == "Terminating")
        case "CrossNamespacePodAffinity":
            groups = (spec.affinity.pod_affinity, spec.affinity.pod_anti_affinity) if spec.affinity else ()
            return any(
                term.namespaces or term.namespace_selector is not None
                for group in groups
                if group
                for term in (*group.required, *(each.pod_affinity_term for each in group.preferred))
            )
    return False
