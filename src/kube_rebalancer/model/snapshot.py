"""Everything that planning knows about a cluster at one moment."""

import copy
import re
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, TypeVar

from kube_rebalancer.model.base import ApiObject, Json, Labels, Part
from kube_rebalancer.model.cooldowns import Cooldowns
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube.kinds import NAMESPACE, NODE, Kind
from kube_rebalancer.model.kube.pod import ApiPod, Interner, Pod
from kube_rebalancer.model.kube.workloads import ReplicaSet, TemplatedController
from kube_rebalancer.model.usage import Readings

T = TypeVar("T", bound=ApiObject)
Key = tuple[str, str]

_ASSUMED_MINOR = 34


class Unreadable(Part):
    """An object that the API server holds, but that we cannot make sense of."""

    kind: str
    namespace: str
    name: str
    error: str
    node: str = ""
    """Where it runs, if it is a pod."""

    @property
    def title(self) -> str:
        return f"{self.kind} {'/'.join(filter(None, (self.namespace, self.name)))}"


class Snapshot:
    def __init__(self, server_version: str = "", interner: Interner | None = None) -> None:
        self.server_version = server_version
        self.unreadable: list[Unreadable] = []
        self.pods: dict[Key, Pod] = {}
        self.interner = interner or Interner()
        self._objects: dict[str, dict[Key, Any]] = defaultdict(dict)
        self.notes: list[str] = []
        self.usage: Readings | None = None

    def copy(self) -> "Snapshot":
        """Objects can be added to it and removed, and are shared."""
        other = copy.copy(self)
        other.pods = dict(self.pods)
        other._objects = defaultdict(dict, {kind: dict(each) for kind, each in self._objects.items()})
        return other

    def add(self, kind: Kind[ApiObject], item: ApiObject) -> None:
        if isinstance(item, ApiPod):
            pod = self.interner.pod(item)
            self.pods[pod.key] = pod
            return
        if isinstance(item, ReplicaSet) and not (item.spec.replicas or item.status.replicas):
            return  # Old revisions outnumber live ones ten to one, and own nothing.
        if isinstance(item, TemplatedController) and item.spec.template:
            item.spec.template.spec = self.interner.spec(item.spec.template.spec)
        item.metadata.namespace = (item.metadata.namespace or "default") if kind.namespaced else ""
        self._objects[kind.name][item.key] = item

    def add_or_set_aside(self, kind: Kind[ApiObject], item: ApiObject) -> None:
        """For what a cluster holds. In a file, the same fault is an error."""
        node = item.spec.node_name if isinstance(item, ApiPod) else ""
        try:
            self.add(kind, item)
        except InputError as error:
            self.unreadable.append(Unreadable(kind.name, *item.key, str(error), node))

    def remove(self, kind: Kind[ApiObject], key: Key) -> None:
        self._objects[kind.name].pop(key, None)

    def get(self, kind: Kind[T], namespace: str, name: str) -> T | None:
        return self._objects[kind.name].get((namespace, name))

    def all(self, kind: Kind[T]) -> list[T]:
        """In name order, so that no result depends on the order of the input."""
        objects = self._objects[kind.name]
        return [objects[key] for key in sorted(objects)]

    def by_namespace(self, kind: Kind[T]) -> dict[str, list[T]]:
        grouped: dict[str, list[T]] = {}
        for item in self.all(kind):
            grouped.setdefault(item.metadata.namespace, []).append(item)
        return grouped

    def namespace_labels(self, name: str) -> Labels:
        namespace = self.get(NAMESPACE, "", name)
        return {"kubernetes.io/metadata.name": name, **(namespace.metadata.labels if namespace else {})}

    def cluster_id(self) -> str:
        """Kubernetes has none of its own. By custom, the UID of kube-system serves."""
        namespace = self.get(NAMESPACE, "", "kube-system")
        return namespace.metadata.uid if namespace else ""

    def minor_version(self) -> int:
        """The 34 of 1.34. kubectl's output has no server version, so the newest kubelet stands in."""
        infos = (node.status.node_info for node in self.all(NODE))
        kubelets = [info.kubelet_version for info in infos if info]
        minors = map(minor_of, [self.server_version, *kubelets])
        return max((each for each in minors if each is not None), default=_ASSUMED_MINOR)


def minor_of(version: str) -> int | None:
    match = re.match(r"v?1\.([0-9]{1,3})", version)
    return int(match[1]) if match else None


@dataclass(kw_only=True)
class View:
    snapshot: Snapshot
    taken_at: datetime
    policies: list[Json] = field(default_factory=list)
    cooldowns: Cooldowns = field(default_factory=dict)
    versions: dict[str, str] = field(default_factory=dict)
    """For each kind, the resource version from which a watch continues the snapshot."""
    warnings: list[str] = field(default_factory=list)
