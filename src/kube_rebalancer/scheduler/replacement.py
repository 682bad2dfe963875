"""The pod that a controller will create in place of a running one, as admission will leave it.

The running pod shows what admission adds: sidecars, volumes, tolerations, overhead. Sizes come from
the template, because a resize is lost with the pod, and a LimitRange or a VPA applies afresh.
"""

from msgspec.structs import replace

from kube_rebalancer.model import kinds
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.podspec import Container, PodSpec, Resources
from kube_rebalancer.model.quantity import CPU, MEMORY, Amounts, ResourceList, millis
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.vertical_autoscalers import ContainerPolicy, VerticalPodAutoscaler
from kube_rebalancer.model.workloads import Limit
from kube_rebalancer.workloads.workload import Workload

_RESIZABLE = (CPU, MEMORY)


class Admission:
    def __init__(self, snapshot: Snapshot) -> None:
        self._interner = snapshot.interner
        self._limits = {
            namespace: [limit for each in ranges for limit in each.spec.limits if limit.type == "Container"]
            for namespace, ranges in snapshot.by_namespace(kinds.LIMIT_RANGE).items()
        }
        self._autoscalers: dict[tuple[str, str, str], VerticalPodAutoscaler] = {}
        # The oldest applies; `all` has put equally old ones in name order.
        for vpa in sorted(snapshot.all(kinds.VPA), key=lambda each: str(each.metadata.creation_timestamp)):
            if (target := vpa.spec.target_ref) and vpa.spec.update_policy.update_mode != "Off":
                self._autoscalers.setdefault((vpa.metadata.namespace, target.kind, target.name), vpa)

    def replacement(self, pod: Pod, workload: Workload) -> Pod:
        # Some labels are made from the pod's name.
        labels = (
            pod.labels if workload.keeps_pod_names else self._interner.part(workload.template.metadata.labels)
        )
        return replace(pod, node="", labels=labels, spec=self._spec(pod, workload), resize=None, nominated="")

    def _spec(self, pod: Pod, workload: Workload) -> PodSpec:
        template = workload.template
        limits = self._limits.get(pod.namespace, [])
        vpa = self._autoscalers.get((pod.namespace, workload.kind, workload.name))
        stated = {container.name: container for container in template.spec.all_containers}

        def admitted(running: Container, autoscaler: VerticalPodAutoscaler | None) -> Container:
            source = stated.get(running.name, running).resources
            before = running.resources
            as_stated = (source.requests, source.limits) == (before.requests, before.limits)
            if as_stated and not (limits or autoscaler):
                return running
            requests, ceilings = _with_defaults(source, limits)
            _keep_additions(requests, before.requests, pod)
            _keep_additions(ceilings, before.limits, pod)
            if autoscaler:
                _recommend(autoscaler, running.name, requests, ceilings, limits)
            if (requests, ceilings) == (millis(before.requests), millis(before.limits)):
                return running
            return replace(running, resources=Resources(_quantities(requests), _quantities(ceilings)))

        containers = tuple(admitted(container, vpa) for container in pod.spec.containers)
        init_containers = tuple(admitted(container, None) for container in pod.spec.init_containers)
        whole = _pod_level(pod, template.spec)
        if whole is pod.spec.resources and containers + init_containers == pod.spec.all_containers:
            return pod.spec
        spec = replace(pod.spec, containers=containers, init_containers=init_containers, resources=whole)
        return self._interner.spec(spec)


def _pod_level(pod: Pod, template: PodSpec) -> Resources | None:
    running = pod.spec.resources
    if not (running and template.resources):
        return running
    requests = millis({**running.requests, **template.resources.requests})
    _keep_additions(requests, running.requests, pod)
    return (
        running if requests == millis(running.requests) else replace(running, requests=_quantities(requests))
    )


def _keep_additions(sizes: Amounts, running: ResourceList, pod: Pod) -> None:
    """What a webhook added or raised, it will again. Only a resize explains a larger size otherwise."""
    for name, size in millis(running).items():
        if not (pod.resized and name in _RESIZABLE):
            sizes[name] = max(size, sizes.get(name, 0))


def _with_defaults(resources: Resources, limits: list[Limit]) -> tuple[Amounts, Amounts]:
    requests, ceilings = millis({**resources.limits, **resources.requests}), millis(resources.limits)
    for limit in limits:
        requests = {**millis(limit.default_request), **requests}
        ceilings = {**millis(limit.default), **ceilings}
    return requests, ceilings


def _recommend(
    vpa: VerticalPodAutoscaler, container: str, requests: Amounts, ceilings: Amounts, limits: list[Limit]
) -> None:
    policies = {policy.container_name: policy for policy in vpa.spec.resource_policy.container_policies}
    policy = policies.get(container) or policies.get("*") or ContainerPolicy()
    bounds = [*((limit.min, limit.max) for limit in limits), (policy.min_allowed, policy.max_allowed)]
    for recommendation in vpa.status.recommendation.container_recommendations:
        if recommendation.container_name != container:
            continue
        for name, size in millis(recommendation.target).items():
            for lowest, highest in bounds:
                size = max(size, millis(lowest).get(name, 0))
                size = min(size, millis(highest).get(name) or size)
            if name in ceilings and policy.controlled_values == "RequestsOnly":
                size = min(size, ceilings[name])
            elif name in ceilings:
                ceilings[name] = ceilings[name] * size // requests[name] if requests.get(name) else size
            requests[name] = size


def _quantities(sizes: Amounts) -> ResourceList:
    return {name: f"{size}m" for name, size in sorted(sizes.items())}
