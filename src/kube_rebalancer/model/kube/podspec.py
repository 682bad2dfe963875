"""The parts of a pod's spec that decide where it can run. Env, commands and probes are never read."""

import re
from typing import Any

from msgspec import field
from msgspec.structs import replace

from kube_rebalancer.model.base import Count, Int32, Labels, Part
from kube_rebalancer.model.kube.selectors import LabelSelector, NodeSelector, NodeSelectorTerm
from kube_rebalancer.model.values.quantity import ResourceList, check_resources

REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"
PREFERRED = "preferredDuringSchedulingIgnoredDuringExecution"
_PLAIN_INTEGER = re.compile(r"0|-?[1-9][0-9]{0,18}")
_SLEEP = re.compile(r"(?:\S*sh +-\w*c +)?\s*(?:\S*/)?sleep +([0-9]{1,9})s?(?:[\s;]|$)(?! *&(?!&))")
DEFAULT_SCHEDULER = "default-scheduler"
PACKING_SCHEDULER = "gke.io/optimize-utilization-scheduler"


class Resources(Part):
    requests: ResourceList = {}
    limits: ResourceList = {}


class Port(Part):
    name: str = ""
    container_port: int = 0
    host_port: int = 0
    host_ip: str = field(name="hostIP", default="")
    protocol: str = "TCP"


class Mount(Part):
    name: str
    mount_path: str = ""
    sub_path: str = ""
    sub_path_expr: str = ""
    read_only: bool = False
    bind_mount_options: tuple[str, ...] = ()


class RestartRule(Part):
    action: str = ""


class Present(Part):
    """A field that matters only by being there."""


class Sleep(Part):
    seconds: int = 0


class Exec(Part):
    command: tuple[str, ...] = ()


class PreStop(Part):
    sleep: Sleep | None = None
    exec: Exec | None = None

    def __post_init__(self) -> None:
        """A command may hold secrets, so only the sleep that it begins with is kept."""
        if self.exec and (found := _SLEEP.match(" ".join(self.exec.command))):
            self.sleep = Sleep(int(found[1]))
        self.exec = None


class Lifecycle(Part):
    pre_stop: PreStop | None = None


class Container(Part):
    name: str
    image: str = ""
    resources: Resources = field(default_factory=Resources)
    ports: tuple[Port, ...] = ()
    restart_policy: str = ""
    volume_mounts: tuple[Mount, ...] = ()
    """Only those of emptyDir volumes, and those with bind options, are kept."""
    restart_policy_rules: tuple[RestartRule, ...] = ()
    readiness_probe: Present | None = None
    startup_probe: Present | None = None
    lifecycle: Lifecycle | None = None
    boosted: Resources | None = None
    """Ours: what a replacement asks for until it has started, if that is more than `resources`."""

    @property
    def pre_stop_seconds(self) -> int:
        hook = self.lifecycle and self.lifecycle.pre_stop
        return hook.sleep.seconds if hook and hook.sleep else 0

    @property
    def is_sidecar(self) -> bool:
        return self.restart_policy == "Always"


class Toleration(Part):
    key: str = ""
    operator: str = "Equal"
    value: str = ""
    effect: str = ""

    def accepts(self, value: str) -> bool:
        """Whether a taint may have this value."""
        if self.operator not in ("Gt", "Lt"):
            return self.operator == "Exists" or (self.operator in ("", "Equal") and self.value == value)
        if not (_is_int64(value) and _is_int64(self.value)):
            return False
        return int(value) > int(self.value) if self.operator == "Gt" else int(value) < int(self.value)


def _is_int64(text: str) -> bool:
    return bool(_PLAIN_INTEGER.fullmatch(text)) and -(2**63) <= int(text) < 2**63


class PreferredNodes(Part):
    weight: Count
    preference: NodeSelectorTerm


class NodeAffinity(Part):
    required: NodeSelector | None = field(name=REQUIRED, default=None)
    preferred: tuple[PreferredNodes, ...] = field(name=PREFERRED, default=())


class PodTerm(Part):
    topology_key: str
    label_selector: LabelSelector | None = None
    namespaces: tuple[str, ...] = ()
    namespace_selector: LabelSelector | None = None
    match_label_keys: tuple[str, ...] = ()
    mismatch_label_keys: tuple[str, ...] = ()


class WeightedPodTerm(Part):
    weight: Count
    pod_affinity_term: PodTerm


class PodAffinity(Part):
    required: tuple[PodTerm, ...] = field(name=REQUIRED, default=())
    preferred: tuple[WeightedPodTerm, ...] = field(name=PREFERRED, default=())


class Affinity(Part):
    node_affinity: NodeAffinity | None = None
    pod_affinity: PodAffinity | None = None
    pod_anti_affinity: PodAffinity | None = None


class SpreadConstraint(Part):
    max_skew: Count
    topology_key: str
    when_unsatisfiable: str = "DoNotSchedule"
    label_selector: LabelSelector | None = None
    min_domains: Count = 1
    node_affinity_policy: str = "Honor"
    node_taints_policy: str = "Ignore"
    match_label_keys: tuple[str, ...] = ()


class EmptyDir(Part):
    medium: str = ""


class ClaimReference(Part):
    claim_name: str


class ImageSource(Part):
    reference: str = ""


class Volume(Part):
    name: str
    empty_dir: EmptyDir | None = None
    host_path: Present | None = None
    persistent_volume_claim: ClaimReference | None = None
    ephemeral: Present | None = None
    aws_elastic_block_store: Present | None = None
    azure_disk: Present | None = None
    cinder: Present | None = None
    gce_persistent_disk: Present | None = None
    iscsi: Present | None = None
    portworx_volume: Present | None = None
    rbd: Present | None = None
    vsphere_volume: Present | None = None
    image: ImageSource | None = None

    @property
    def is_inline_disk(self) -> bool:
        return bool(
            self.aws_elastic_block_store
            or self.azure_disk
            or self.cinder
            or self.gce_persistent_disk
            or self.iscsi
            or self.portworx_volume
            or self.rbd
            or self.vsphere_volume
        )

    @property
    def matters(self) -> bool:
        """Projected tokens, Secrets and ConfigMaps follow a pod anywhere."""
        local = self.empty_dir or self.host_path or self.ephemeral
        return bool(local or self.persistent_volume_claim or self.image or self.is_inline_disk)


class Named(Part):
    name: str = ""


DEVICE_CLAIM = Named("(extended resources)")
"""Stands for the claim that the scheduler makes, if a driver serves an ordinary request for a device."""


class PodSpec(Part, eq=False):
    """Compared by identity: equal specs are interned as they are read, and then key caches."""

    containers: tuple[Container, ...]
    init_containers: tuple[Container, ...] = ()
    resources: Resources | None = None
    overhead: ResourceList = {}
    node_name: str = ""
    node_selector: Labels = {}
    affinity: Affinity | None = None
    tolerations: tuple[Toleration, ...] = ()
    topology_spread_constraints: tuple[SpreadConstraint, ...] = ()
    volumes: tuple[Volume, ...] = ()
    host_network: bool = False
    priority: Int32 = 0
    preemption_policy: str = "PreemptLowerPriority"
    priority_class_name: str = ""
    scheduler_name: str = DEFAULT_SCHEDULER
    scheduling_gates: tuple[Named, ...] = ()
    resource_claims: tuple[Named, ...] = ()
    active_deadline_seconds: int | None = None
    termination_grace_period_seconds: int = 30
    restart_policy: str = "Always"
    host_users: bool = True
    scheduling_group: Present | None = None
    workload_ref: Present | None = None
    """What `schedulingGroup` was in 1.35."""
    eviction_responders: tuple[Named, ...] = ()
    unknown_fields: tuple[str, ...] = ()
    """Ours: the names of the fields that the pod has and that we do not know."""

    def __post_init__(self) -> None:
        # This runs for every pod that is read, and plain loops are the quickest.
        empty_dirs = set()
        if self.volumes:
            kept = []
            for volume in self.volumes:
                if volume.matters:
                    kept.append(volume)
                    if volume.empty_dir:
                        empty_dirs.add(volume.name)
            self.volumes = tuple(kept)
        # The token's mount has a name of its own in each pod, which would keep replicas from sharing a spec.
        for container in self.containers + self.init_containers:
            if container.volume_mounts:
                mounts = [m for m in container.volume_mounts if m.name in empty_dirs or m.bind_mount_options]
                container.volume_mounts = tuple(mounts)

    @property
    def node_affinity(self) -> NodeAffinity | None:
        return self.affinity.node_affinity if self.affinity else None

    @property
    def all_containers(self) -> tuple[Container, ...]:
        return self.containers + self.init_containers

    @property
    def has_ephemeral_volume(self) -> bool:
        return any(volume.ephemeral for volume in self.volumes)

    @property
    def starting(self) -> "PodSpec":
        """As the scheduler and a quota meet it, before any startup boost is taken back."""
        if not any(each.boosted for each in self.containers):
            return self
        containers = (replace(c, resources=c.boosted or c.resources, boosted=None) for c in self.containers)
        return replace(self, containers=tuple(containers))

    @property
    def needed_features(self) -> tuple[str, ...]:
        """What a node must list in `status.declaredFeatures` to get the pod."""
        needed = {"UserNamespacesHostNetworkSupport"} if self.host_network and not self.host_users else set()
        for container in self.all_containers:
            if any(rule.action == "RestartAllContainers" for rule in container.restart_policy_rules):
                needed.add("RestartAllContainersOnContainerExits")
            if any(mount.bind_mount_options for mount in container.volume_mounts):
                needed.add("VolumeBindMountOptions")
        return tuple(sorted(needed))

    def check_quantities(self) -> None:
        sized: list[Any] = [self, *self.all_containers]
        stated = [part.resources for part in sized] + [each.boosted for each in self.containers]
        for resources in filter(None, stated):
            check_resources(resources.requests, resources.limits)
        check_resources(self.overhead)


def program_in(image: str) -> str:
    """Its name without registry, folders and tag, which mirrors change."""
    return image.partition("@")[0].rpartition("/")[2].partition(":")[0]
