"""Nodes, and the marks that other tools put on them."""

from typing import Annotated

import msgspec
from msgspec import field

from kube_rebalancer.model import names
from kube_rebalancer.model.base import ApiObject, Condition, Part
from kube_rebalancer.model.podspec import Toleration
from kube_rebalancer.model.quantity import ResourceList, check_resources

_MAINTENANCE_TAINTS = {
    "node.kubernetes.io/unschedulable": "cordoned",
    "ToBeDeletedByClusterAutoscaler": "being removed by cluster-autoscaler",
    "DeletionCandidateOfClusterAutoscaler": "marked for removal by cluster-autoscaler",
    "karpenter.sh/disrupted": "being removed by Karpenter",
    "karpenter.sh/disruption": "being removed by Karpenter",
    "weave.works/kured-node-reboot": "marked for a reboot by kured",
    "kured.dev/kured-node-reboot": "marked for a reboot by kured",
}
_UNWELL_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
_ROLE_PREFIX = "node-role.kubernetes.io/"


class Taint(Part):
    key: str
    effect: str
    value: str = ""

    @property
    def hard(self) -> bool:
        return self.effect != "PreferNoSchedule"

    def tolerated_by(self, tolerations: tuple[Toleration, ...]) -> bool:
        return any(
            each.effect in ("", self.effect)
            and each.key in ("", self.key)
            and (each.operator == "Exists" or (each.operator in ("", "Equal") and each.value == self.value))
            for each in tolerations
        )


class NodeSpec(Part):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(Part):
    names: tuple[str, ...] | None = None
    size_bytes: Annotated[int, msgspec.Meta(ge=0, le=2**50)] = 0


class NodeInfo(Part):
    kubelet_version: str = ""


class NodeStatus(Part):
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    node_info: NodeInfo | None = None

    def __post_init__(self) -> None:
        check_resources(self.capacity, self.allocatable)
        self.conditions = tuple(condition for condition in self.conditions if condition.type == "Ready")


class Node(ApiObject):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def ready(self) -> bool:
        return any(condition.status == "True" for condition in self.status.conditions)

    @property
    def maintenance(self) -> str | None:
        """How the node is being taken out of service, if it is."""
        if self.spec.unschedulable:
            return "cordoned"
        if self.metadata.deletion_timestamp:
            return "being deleted"
        if any(key in self.metadata.annotations for key in names.KURED_REBOOTING):
            return "being rebooted by kured"
        marks = (_MAINTENANCE_TAINTS.get(taint.key) for taint in self.spec.taints)
        return next(filter(None, marks), None)

    @property
    def unwell(self) -> str | None:
        if not self.ready:
            return "not Ready"
        taints = (taint for taint in self.spec.taints if taint.hard and taint.key.startswith(_UNWELL_TAINTS))
        return next((f"tainted {taint.key}" for taint in taints), None)

    @property
    def virtual(self) -> bool:
        labels = self.metadata.labels
        return (
            labels.get("type") == "virtual-kubelet"
            or labels.get("eks.amazonaws.com/compute-type") == "fargate"
            or any(taint.key == "virtual-kubelet.io/provider" for taint in self.spec.taints)
        )

    @property
    def role(self) -> str:
        if self.virtual:
            return "virtual"
        marks = {*self.metadata.labels, *(taint.key for taint in self.spec.taints)}
        is_control_plane = f"{_ROLE_PREFIX}control-plane" in marks or f"{_ROLE_PREFIX}master" in marks
        return "control-plane" if is_control_plane else "worker"
