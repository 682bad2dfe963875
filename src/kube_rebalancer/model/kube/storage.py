"""Claims, volumes and the limits on attaching them."""

from msgspec import field

from kube_rebalancer.model.base import ApiObject, Count, Part
from kube_rebalancer.model.kube.podspec import Present
from kube_rebalancer.model.kube.selectors import NodeSelector


class ClaimSpec(Part):
    access_modes: tuple[str, ...] = ()
    volume_name: str = ""
    storage_class_name: str | None = None


class ClaimStatus(Part):
    phase: str = ""


class Claim(ApiObject):
    spec: ClaimSpec = field(default_factory=ClaimSpec)
    status: ClaimStatus = field(default_factory=ClaimStatus)

    @property
    def bound(self) -> bool:
        return self.status.phase == "Bound" and bool(self.spec.volume_name)

    @property
    def shareable(self) -> bool:
        """Whether two nodes can mount it at once. Mixed modes leave that in doubt."""
        return not {"ReadWriteOnce", "ReadWriteOncePod"} & set(self.spec.access_modes)


class StorageClass(ApiObject):
    volume_binding_mode: str = "Immediate"


class CsiSource(Part):
    driver: str
    volume_handle: str = ""


class VolumeAffinity(Part):
    required: NodeSelector | None = None


class PersistentVolumeSpec(Part):
    csi: CsiSource | None = None
    node_affinity: VolumeAffinity = field(default_factory=VolumeAffinity)
    host_path: Present | None = None


class PersistentVolume(ApiObject):
    spec: PersistentVolumeSpec = field(default_factory=PersistentVolumeSpec)


class AttachLimit(Part):
    count: Count | None = None


class CsiDriver(Part):
    name: str
    allocatable: AttachLimit | None = None


class CsiNodeSpec(Part):
    drivers: tuple[CsiDriver, ...] | None = None


class CsiNode(ApiObject):
    spec: CsiNodeSpec = field(default_factory=CsiNodeSpec)


class AttachmentSource(Part):
    persistent_volume_name: str = ""


class AttachmentSpec(Part):
    node_name: str
    source: AttachmentSource = field(default_factory=AttachmentSource)


class VolumeAttachment(ApiObject):
    spec: AttachmentSpec
