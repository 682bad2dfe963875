"""What pods and nodes really use. A figure that is missing, stale or absurd is unknown, never zero."""

from dataclasses import dataclass, field
from datetime import datetime, timedelta

from kube_rebalancer.model.base import ApiObject, Instant, Part
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.values.quantity import CPU, MEMORY, Amounts, ResourceList, amounts, check_resources

MEASURED = (CPU, MEMORY)
_STALE_AFTER = timedelta(minutes=5)
# A million cores, and a pebibyte.
_BEYOND_ANY_MACHINE = {CPU: 10**9, MEMORY: 2**50}


class ContainerMetrics(Part):
    name: str = ""
    """Empty if the figures are of the whole pod."""
    usage: ResourceList = {}

    def __post_init__(self) -> None:
        check_resources(self.usage)


class PodMetrics(ApiObject):
    timestamp: Instant
    containers: tuple[ContainerMetrics, ...] = ()


class NodeMetrics(ApiObject):
    timestamp: Instant
    usage: ResourceList = {}

    def __post_init__(self) -> None:
        check_resources(self.usage)


@dataclass(kw_only=True)
class Readings:
    source: str
    """Such as "the metrics API"."""
    trouble: str = ""
    """Why there are no figures."""
    as_of: datetime | None = None
    """Staleness is counted from here. In files that do not say, it is the time of the newest figure."""
    pods: dict[tuple[str, str], PodMetrics] = field(default_factory=dict)
    nodes: dict[str, NodeMetrics] = field(default_factory=dict)
    _newest: datetime | None = None
    _sums: dict[str, Amounts | None] = field(default_factory=dict)

    def add(self, item: PodMetrics | NodeMetrics) -> None:
        if isinstance(item, PodMetrics):
            self.pods[item.metadata.namespace or "default", item.metadata.name] = item
        else:
            self.nodes[item.metadata.name] = item
        self._newest = max(self._newest or item.timestamp, item.timestamp)
        self._sums.clear()

    def of_pod(self, pod: Pod) -> Amounts | None:
        if pod.uid not in self._sums:
            self._sums[pod.uid] = self._sum_for(pod)
        return self._sums[pod.uid]

    def _sum_for(self, pod: Pod) -> Amounts | None:
        """Figures have no UID, so one from before the pod was made is a namesake's."""
        found = self.pods.get(pod.key)
        if not (found and self._is_fresh(found.timestamp)) or (pod.created and found.timestamp < pod.created):
            return None
        named = {each.name: each.usage for each in found.containers}
        if "" not in named and any(each.name not in named for each in pod.spec.containers):
            return None
        total = dict.fromkeys(MEASURED, 0)
        for part in map(_credible, named.values()):
            total = {name: size + part[name] for name, size in total.items() if name in part}
        return total

    def of_node(self, name: str) -> Amounts | None:
        found = self.nodes.get(name)
        return _credible(found.usage) if found and self._is_fresh(found.timestamp) else None

    def _is_fresh(self, taken: datetime) -> bool:
        return (self.as_of or self._newest or taken) - taken <= _STALE_AFTER


def _credible(usage: ResourceList) -> Amounts:
    return {name: size for name, size in amounts(usage).items() if size < _BEYOND_ANY_MACHINE.get(name, 0)}
