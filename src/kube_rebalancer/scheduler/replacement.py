"""The pod that a controller will create in place of a running one, as admission will leave it.

The running pod shows what admission adds: sidecars, volumes, tolerations, overhead. Sizes come from
the template, because a resize is lost with the pod, and a LimitRange or a VPA applies afresh.
"""

from msgspec.structs import replace

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.podspec import Container, PodSpec, Resources
from kube_rebalancer.model.kube.vertical_autoscalers import VerticalPodAutoscaler
from kube_rebalancer.model.kube.workloads import Limit
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.quantity import CPU, MEMORY, Amounts, ResourceList, millis
from kube_rebalancer.scheduler.vertical_sizing import Sizes, boosted, recommended
from kube_rebalancer.workloads.workload import Workload

_RESIZABLE: tuple[str, ...] = (CPU, MEMORY)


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
            if (target := vpa.spec.target_ref) and vpa.spec.acts:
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
            source, before = stated.get(running.name, running).resources, running.resources
            as_stated = (source.requests, source.limits) == (before.requests, before.limits)
            if as_stated and not (limits or autoscaler):
                return running
            sizes = _with_defaults(source, limits)
            # A boost that is yet to be taken back is no webhook's doing, and must not be boosted again.
            explained = _RESIZABLE if pod.resized else ()
            if autoscaler and _is_still_boosted(running, autoscaler, sizes, limits):
                explained = (*explained, CPU)
            sizes = Sizes(
                _with_additions(sizes.requests, before.requests, explained),
                _with_additions(sizes.limits, before.limits, explained),
            )
            starting = None
            if autoscaler:
                sizes = recommended(autoscaler, running.name, sizes, limits)
                starting = boosted(autoscaler, running.name, sizes)
            if not starting and sizes == (millis(before.requests), millis(before.limits)):
                return running
            return replace(running, resources=_resources(sizes), boosted=starting and _resources(starting))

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
    stated = millis({**running.requests, **template.resources.requests})
    requests = _with_additions(stated, running.requests, _RESIZABLE if pod.resized else ())
    return (
        running if requests == millis(running.requests) else replace(running, requests=_quantities(requests))
    )


def _with_additions(sizes: Amounts, running: ResourceList, explained: tuple[str, ...]) -> Amounts:
    """What a webhook added or raised, it will again."""
    added = {name: size for name, size in millis(running).items() if name not in explained}
    return {**sizes, **{name: max(size, sizes.get(name, 0)) for name, size in added.items()}}


def _is_still_boosted(
    running: Container, vpa: VerticalPodAutoscaler, sizes: Sizes, limits: list[Limit]
) -> bool:
    starting = boosted(vpa, running.name, recommended(vpa, running.name, sizes, limits))
    return starting is not None and starting.requests[CPU] == millis(running.resources.requests).get(CPU)


def _with_defaults(resources: Resources, limits: list[Limit]) -> Sizes:
    requests, ceilings = millis({**resources.limits, **resources.requests}), millis(resources.limits)
    for limit in limits:
        requests = {**millis(limit.default_request), **requests}
        ceilings = {**millis(limit.default), **ceilings}
    return Sizes(requests, ceilings)


def _resources(sizes: Sizes) -> Resources:
    return Resources(_quantities(sizes.requests), _quantities(sizes.limits))


def _quantities(sizes: Amounts) -> ResourceList:
    return {name: f"{size}m" for name, size in sorted(sizes.items())}
