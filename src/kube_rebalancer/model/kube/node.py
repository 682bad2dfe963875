"""Nodes, and the marks that other tools put on them."""

from collections.abc import Callable
from functools import lru_cache
from typing import Annotated, NamedTuple

import msgspec
from msgspec import field

from kube_rebalancer.model import names
from kube_rebalancer.model.base import ApiObject, Condition, Part
from kube_rebalancer.model.kube.podspec import Toleration
from kube_rebalancer.model.values.quantity import ResourceList, check_resources

_AUTOSCALER_TAINT = "ToBeDeletedByClusterAutoscaler"
_MAINTENANCE_TAINTS = {
    "node.kubernetes.io/unschedulable": "cordoned",
    _AUTOSCALER_TAINT: "being removed by cluster-autoscaler",
    "karpenter.sh/disrupted": "being removed by Karpenter",
    "karpenter.sh/disruption": "being removed by Karpenter",
    "weave.works/kured-node-reboot": "marked for a reboot by kured",
    "kured.dev/kured-node-reboot": "marked for a reboot by kured",
    "UpdateInProgress": "awaiting its update by OpenShift",
    "node.cluster.x-k8s.io/outdated-revision": "awaiting its replacement by Cluster API",
    "kops.k8s.io/scheduled-for-update": "awaiting its update by kOps",
    names.AWAITING_MAINTENANCE: "awaiting its turn in `maintain`",
}
_MAINTENANCE_CONDITIONS = {
    "DrainInProgress": "being drained",
    "Drained": "drained",
    "MaintenanceInProgress": "under maintenance",
    "GracefulNodeShutdownInProgress": "shutting down",
}
# These promise no drain, and are often lifted again.
_UNNEEDED_TAINT = "DeletionCandidateOfClusterAutoscaler"
_PLANNED_CONDITION = "MaintenancePlanned"
_KEPT_CONDITIONS = frozenset({"Ready", _PLANNED_CONDITION, *_MAINTENANCE_CONDITIONS})
_UNWELL_TAINTS = (
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "status-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
    "node.cilium.io/agent-not-ready",
    "node.cluster.x-k8s.io/uninitialized",
)
# Labels with their values, and taints.
_SPOT_NOTICES = {
    ("eks.amazonaws.com/capacityType", "SPOT"): 120,
    ("karpenter.sh/capacity-type", "spot"): 120,
    ("node.kubernetes.io/lifecycle", "spot"): 120,
    ("aws-node-termination-handler/spot-itn", ""): 120,
    ("cloud.google.com/gke-spot", "true"): 30,
    ("cloud.google.com/gke-preemptible", "true"): 30,
    ("kubernetes.azure.com/scalesetpriority", "spot"): 0,
}
OUT_OF_SERVICE = "node.kubernetes.io/out-of-service"
_ROLE_PREFIX = "node-role.kubernetes.io/"


class Taint(Part):
    key: str
    effect: str
    value: str = ""

    @property
    def hard(self) -> bool:
        return self.effect != "PreferNoSchedule"

    @property
    def passing(self) -> bool:
        """Whether it tells of the node's state, and not of what the node is for."""
        return self.key in _MAINTENANCE_TAINTS or self.key.startswith((*_UNWELL_TAINTS, _UNNEEDED_TAINT))

    def tolerated_by(self, tolerations: tuple[Toleration, ...]) -> bool:
        return any(
            each.effect in ("", self.effect) and each.key in ("", self.key) and each.accepts(self.value)
            for each in tolerations
        )


CORDON = Taint("node.kubernetes.io/unschedulable", "NoSchedule")
AWAITING_ITS_TURN = Taint(names.AWAITING_MAINTENANCE, "PreferNoSchedule")


class NodeSpec(Part):
    unschedulable: bool = False
    taints: tuple[Taint, ...] = ()


class Image(msgspec.Struct, rename="camel", omit_defaults=True, gc=False, frozen=True):
    names: tuple[str, ...] | None = None
    size_bytes: Annotated[int, msgspec.Meta(ge=0, le=2**50)] = 0


# Most nodes have the same images, and the operator keeps every node.
_shared: Callable[[Image], Image] = lru_cache(10_000)(lambda image: image)


class NodeInfo(Part):
    kubelet_version: str = ""
    operating_system: str = ""
    architecture: str = ""


class Platform(NamedTuple):
    os: str = "linux"
    arch: str = "amd64"


class NodeStatus(Part):
    capacity: ResourceList = {}
    allocatable: ResourceList = {}
    conditions: tuple[Condition, ...] = ()
    images: tuple[Image, ...] = ()
    node_info: NodeInfo | None = None
    declared_features: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        check_resources(self.capacity, self.allocatable)
        self.images = tuple(map(_shared, self.images))
        self.conditions = tuple(each for each in self.conditions if each.type in _KEPT_CONDITIONS)


class Node(ApiObject):
    spec: NodeSpec = field(default_factory=NodeSpec)
    status: NodeStatus = field(default_factory=NodeStatus)

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def ready(self) -> bool:
        return "Ready" in self._true_conditions

    @property
    def _true_conditions(self) -> list[str]:
        return [condition.type for condition in self.status.conditions if condition.status == "True"]

    @property
    def platform(self) -> Platform:
        labels, info, usual = self.metadata.labels, self.status.node_info or NodeInfo(), Platform()
        return Platform(
            labels.get(names.OS) or info.operating_system or usual.os,
            labels.get(names.ARCH) or info.architecture or usual.arch,
        )

    @property
    def maintenance(self) -> str | None:
        """How the node is being taken out of service, if it is."""
        if self.spec.unschedulable:
            return "cordoned"
        if self.metadata.deletion_timestamp:
            return "being deleted"
        if any(key in self.metadata.annotations for key in names.KURED_REBOOTING):
            return "being rebooted by kured"
        marks = (
            *(_MAINTENANCE_TAINTS.get(taint.key) for taint in self.spec.taints),
            *map(_MAINTENANCE_CONDITIONS.get, self._true_conditions),
        )
        return next(filter(None, marks), None)

    @property
    def draining(self) -> bool:
        """Whether its pods are leaving now. Softer marks of maintenance only say that its turn will come."""
        return bool(
            self.spec.unschedulable
            or self.metadata.deletion_timestamp
            or any(taint.hard and taint.key in _MAINTENANCE_TAINTS for taint in self.spec.taints)
            or "DrainInProgress" in self._true_conditions
        )

    @property
    def drained_by_autoscaler(self) -> bool:
        return any(taint.key == _AUTOSCALER_TAINT for taint in self.spec.taints)

    @property
    def notice_seconds(self) -> int | None:
        """For a spot node, how long it lives once its cloud wants it back."""
        marks = {*self.metadata.labels.items(), *((taint.key, "") for taint in self.spec.taints)}
        return min((seconds for mark, seconds in _SPOT_NOTICES.items() if mark in marks), default=None)

    @property
    def marked_by_autoscaler(self) -> bool:
        return any(taint.key in (_AUTOSCALER_TAINT, _UNNEEDED_TAINT) for taint in self.spec.taints)

    @property
    def ends_no_pod(self) -> bool:
        """Its kubelet is silent, and nobody has declared it out of service, which would remove its pods."""
        silent = any(each.type == "Ready" and each.status == "Unknown" for each in self.status.conditions)
        return silent and all(taint.key != OUT_OF_SERVICE for taint in self.spec.taints)

    def cordoned(self) -> "Node":
        """With the taint that Kubernetes then adds."""
        return self._tainted(CORDON, unschedulable=True)

    def uncordoned(self) -> "Node":
        return self._without(CORDON, unschedulable=False)

    def recovered(self) -> "Node":
        taints = tuple(each for each in self.spec.taints if not each.key.startswith(_UNWELL_TAINTS))
        status = msgspec.structs.replace(self.status, conditions=(Condition("Ready", "True"),))
        return msgspec.structs.replace(self, spec=NodeSpec(self.spec.unschedulable, taints), status=status)

    def awaiting_its_turn(self) -> "Node":
        return self._tainted(AWAITING_ITS_TURN, unschedulable=self.spec.unschedulable)

    def without_our_taint(self) -> "Node":
        return self._without(AWAITING_ITS_TURN, unschedulable=self.spec.unschedulable)

    def _tainted(self, taint: Taint, *, unschedulable: bool) -> "Node":
        others = (each for each in self.spec.taints if each.key != taint.key)
        return msgspec.structs.replace(self, spec=NodeSpec(unschedulable, (*others, taint)))

    def _without(self, taint: Taint, *, unschedulable: bool) -> "Node":
        others = tuple(each for each in self.spec.taints if each.key != taint.key)
        return msgspec.structs.replace(self, spec=NodeSpec(unschedulable, others))

    @property
    def unwanted(self) -> str | None:
        """Why it should get no more pods, although it is in service and may well stay so."""
        if any(taint.key == _UNNEEDED_TAINT for taint in self.spec.taints):
            return "marked for removal by cluster-autoscaler"
        return "due for maintenance" if _PLANNED_CONDITION in self._true_conditions else None

    @property
    def unfit(self) -> str | None:
        """Why no pod should be moved to it, as words that follow "the node is"."""
        return self.maintenance or self.unwell or self.unwanted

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
