"""Each workload's pods, counted from the pods themselves, since its status trails a drain's moves."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.protections.owners import workload_of
from kube_rebalancer.workloads import catalog


class Replicas:
    """As the snapshot is when a namespace is first asked about. Workloads go by their keys."""

    def __init__(self, snapshot: Snapshot) -> None:
        self._snapshot = snapshot
        self._by_workload: dict[str, dict[str, list[Pod]]] = {}

    def of(self, key: str) -> list[Pod]:
        """Its active pods of every revision, and one that a Surge has handed over."""
        namespace = key.partition("/")[0]
        if namespace not in self._by_workload:
            found = self._by_workload[namespace] = defaultdict(list)
            for pods in self._by_owner[namespace].values():
                found[workload_of(self._snapshot, pods[0]).key] += pods
        return self._by_workload[namespace][key]

    def ready(self, key: str) -> int:
        return sum(each.ready for each in self.of(key))

    def wanted(self, key: str) -> int | None:
        """None if it is not there, or is of a kind that we do not read."""
        namespace, kind_name, name = key.split("/", 2)
        for kind in (each for each in catalog.api_kinds() if each.name == kind_name):
            if found := self._snapshot.get(kind, namespace, name):
                return 0 if found.metadata.deletion_timestamp else found.spec.replicas
        return None

    def in_namespace(self, namespace: str) -> Iterator[Pod]:
        return (pod for pods in self._by_owner[namespace].values() for pod in pods)

    def one_of_each_owner(self, namespace: str) -> Iterator[Pod]:
        return (pods[0] for pods in self._by_owner[namespace].values())

    @cached_property
    def _by_owner(self) -> dict[str, dict[str, list[Pod]]]:
        grouped: dict[str, dict[str, list[Pod]]] = defaultdict(lambda: defaultdict(list))
        nodes = {node.name for node in self._snapshot.all(kinds.NODE)}
        for pod in self._snapshot.pods.values():
            # One whose node has gone serves nobody, whatever its status still says.
            if pod.owner and pod.active and (not pod.node or pod.node in nodes):
                grouped[pod.namespace][pod.owner.uid].append(pod)
        return grouped
