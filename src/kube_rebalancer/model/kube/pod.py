"""Pods, kept small: replicas share one spec, one set of labels and one owner."""

from datetime import datetime
from typing import Any, TypeVar

import msgspec

from kube_rebalancer.model import names
from kube_rebalancer.model.base import ApiObject, Instant, Labels, Metadata, OwnerReference, Part
from kube_rebalancer.model.kube.podspec import DEVICE_CLAIM, PodSpec, Present, Resources
from kube_rebalancer.model.names import mark_in
from kube_rebalancer.model.values.quantity import ResourceList, check_resources

T = TypeVar("T")


class PodCondition(Part):
    type: str
    status: str = ""
    reason: str = ""


class ContainerStatus(Part):
    name: str
    resources: Resources | None = None
    allocated_resources: ResourceList = {}
    restart_count: int = 0


class PodStatus(Part):
    phase: str = "Pending"
    conditions: tuple[PodCondition, ...] = ()
    nominated_node_name: str = ""
    start_time: Instant | None = None
    container_statuses: tuple[ContainerStatus, ...] = ()
    init_container_statuses: tuple[ContainerStatus, ...] = ()
    extended_resource_claim_status: Present | None = None


class Writer(Part):
    subresource: str = ""


class PodMetadata(Metadata):
    managed_fields: tuple[Writer, ...] = ()


_RESIZER = Writer("resize")


class ApiPod(ApiObject):
    metadata: PodMetadata
    spec: PodSpec
    status: PodStatus = msgspec.field(default_factory=PodStatus)


class Resize(Part, eq=False):
    """What the kubelet holds for a pod, kept only while it differs from the spec."""

    statuses: tuple[ContainerStatus, ...]
    infeasible: bool


class Pod(msgspec.Struct, kw_only=True, eq=False, gc=False):
    namespace: str
    name: str
    uid: str
    node: str
    labels: Labels
    annotations: Labels
    owner: OwnerReference | None
    spec: PodSpec
    generation: int = 0
    resized: bool = False
    """Proven by a write to its `resize` subresource. Any change of its spec raises the generation."""
    phase: str = "Running"
    created: datetime | None = None
    started: datetime | None = None
    deleted: datetime | None = None
    ready: bool = True
    withdrawn: bool = False
    """Whether it is not Ready only because we are about to stop it."""
    unschedulable: bool = False
    nominated: str = ""
    resize: Resize | None = None
    restarts: int = 0
    """Of all its containers together."""

    @property
    def key(self) -> tuple[str, str]:
        return self.namespace, self.name

    @property
    def finished(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def active(self) -> bool:
        """Whether its controller counts it as a replica."""
        return self.deleted is None and not self.finished

    @property
    def serving(self) -> bool:
        return self.ready and self.active

    @property
    def is_task(self) -> bool:
        """Whether it runs to completion, as a Job's does."""
        return self.spec.restart_policy != "Always" or bool(self.owner and self.owner.kind == "Job")

    @property
    def mark(self) -> str | None:
        """That of a move in flight."""
        return mark_in(self.labels, self.annotations)

    def to_api(self) -> ApiPod:
        """The object that reads back as this pod."""
        conditions = [PodCondition("Ready", str(self.ready))]
        if self.unschedulable:
            conditions.append(PodCondition("PodScheduled", "False", "Unschedulable"))
        if self.resize and self.resize.infeasible:
            conditions.append(PodCondition("PodResizePending", "True", "Infeasible"))
        metadata = PodMetadata(
            name=self.name,
            namespace=self.namespace,
            uid=self.uid,
            generation=self.generation,
            labels=self.labels,
            annotations=self.annotations,
            owner_references=(self.owner,) if self.owner else (),
            creation_timestamp=self.created,
            deletion_timestamp=self.deleted,
            managed_fields=(_RESIZER,) if self.resized else (),
        )
        statuses = self.resize.statuses if self.resize else ()
        if self.restarts and not statuses:
            statuses = (ContainerStatus("", restart_count=self.restarts),)
        status = PodStatus(self.phase, tuple(conditions), self.nominated, self.started, statuses)
        return ApiPod(metadata, msgspec.structs.replace(self.spec, node_name=self.node), status)


class Interner:
    """Makes equal parts of different objects the same object."""

    def __init__(self) -> None:
        self._parts: dict[bytes, Any] = {}
        self._texts: dict[str, str] = {}
        self._specs: dict[bytes, PodSpec] = {}

    def text(self, value: str) -> str:
        # Not sys.intern, whose strings newer Pythons never free.
        return self._texts.setdefault(value, value)

    def part(self, value: T) -> T:
        shared: T = self._parts.setdefault(msgspec.msgpack.encode(value), value)
        return shared

    def spec(self, spec: PodSpec) -> PodSpec:
        key = msgspec.msgpack.encode(spec)
        shared = self._specs.get(key)
        if shared is None:
            spec.check_quantities()
            spec.tolerations = self.part(spec.tolerations)
            shared = self._specs[key] = spec
        return shared

    def pod(self, raw: ApiPod) -> Pod:
        """Takes `raw` apart; it must not be used afterwards."""
        metadata, status = raw.metadata, raw.status
        node, raw.spec.node_name = raw.spec.node_name, ""
        if status.extended_resource_claim_status:
            raw.spec.resource_claims += (DEVICE_CLAIM,)
        ready = withdrawn = unschedulable = infeasible = False
        for condition in status.conditions:
            if condition.type == "Ready":
                ready = condition.status == "True"
                withdrawn = not ready and condition.reason == names.WITHDRAWN
            elif condition.reason == "Unschedulable":
                unschedulable = True
            elif condition.type == "PodResizePending":
                infeasible = condition.reason == "Infeasible"
        namespace = self.text(metadata.namespace or "default")
        # Python builds a dict for a call with more than 15 keywords, which slows reading by a tenth.
        pod = Pod(
            namespace=namespace,
            name=metadata.name,
            uid=metadata.uid or f"{namespace}/{metadata.name}",
            node=self.text(node),
            labels=self.part(metadata.labels),
            annotations=self.part(metadata.annotations),
            owner=self.part(metadata.controller),
            spec=self.spec(raw.spec),
            generation=metadata.generation,
            phase=self.text(status.phase),
            created=metadata.creation_timestamp,
            started=status.start_time,
            deleted=metadata.deletion_timestamp,
            ready=ready,
            unschedulable=unschedulable,
        )
        pod.nominated, pod.withdrawn = status.nominated_node_name, withdrawn
        if metadata.generation != 1:
            pod.resized = _RESIZER in metadata.managed_fields
        if statuses := status.container_statuses + status.init_container_statuses:
            pod.resize = _resize(raw.spec, statuses, infeasible)
            for each in statuses:
                pod.restarts += each.restart_count
        return pod


def _resize(spec: PodSpec, statuses: tuple[ContainerStatus, ...], infeasible: bool) -> Resize | None:
    for status in statuses:
        if status.resources is None:
            continue
        asked: ResourceList = {}
        for container in spec.containers + spec.init_containers:
            if container.name == status.name:
                asked = container.resources.requests
                break
        if status.resources.requests != asked or (status.allocated_resources or asked) != asked:
            for each in statuses:
                check_resources(each.resources.requests if each.resources else {}, each.allocated_resources)
            return Resize(statuses, infeasible)
    return None


def belongs_to_its_node(pod: Pod) -> bool:
    return names.MIRROR in pod.annotations or is_daemon(pod)


def is_daemon(pod: Pod) -> bool:
    return bool(pod.owner and pod.owner.kind == "DaemonSet" and pod.owner.api_version in ("apps/v1", ""))
