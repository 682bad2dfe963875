"""Every field of a pod's spec up to Kubernetes 1.37, so that a newer one is noticed.

Each class adds to the model's the fields that cannot bear on scheduling, and refuses any other. The
decoder thus finds an unknown field in the pass that it makes anyway. The added fields are dropped at
once: they may hold secrets, and would keep replicas from sharing a spec.
"""

from collections.abc import Iterator
from functools import cache
from typing import Any, get_args

from msgspec import Raw, field
from msgspec.json import Decoder
from msgspec.structs import astuple, fields

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import podspec
from kube_rebalancer.model.kube.pod import ApiPod
from kube_rebalancer.model.kube.podspec import PREFERRED, REQUIRED, Present

_UNREAD = Raw()


class _Resources(podspec.Resources, forbid_unknown_fields=True):
    claims: Raw = _UNREAD

    def __post_init__(self) -> None:
        self.claims = _UNREAD


class _Container(podspec.Container, forbid_unknown_fields=True):
    resources: _Resources = field(default_factory=_Resources)
    command: Raw = _UNREAD
    args: Raw = _UNREAD
    working_dir: Raw = _UNREAD
    env_from: Raw = _UNREAD
    env: Raw = _UNREAD
    resize_policy: Raw = _UNREAD
    volume_devices: Raw = _UNREAD
    liveness_probe: Raw = _UNREAD
    termination_message_path: Raw = _UNREAD
    termination_message_policy: Raw = _UNREAD
    image_pull_policy: Raw = _UNREAD
    security_context: Raw = _UNREAD
    stdin: Raw = _UNREAD
    stdin_once: Raw = _UNREAD
    tty: Raw = _UNREAD


class _Volume(podspec.Volume, forbid_unknown_fields=True):
    """These sources follow a pod anywhere, so the spec drops their volumes whole."""

    projected: Present | None = None
    config_map: Present | None = None
    secret: Present | None = None
    downward_api: Present | None = field(name="downwardAPI", default=None)
    csi: Present | None = None
    nfs: Present | None = None
    git_repo: Present | None = None
    glusterfs: Present | None = None
    flex_volume: Present | None = None
    cephfs: Present | None = None
    flocker: Present | None = None
    fc: Present | None = None
    azure_file: Present | None = None
    quobyte: Present | None = None
    photon_persistent_disk: Present | None = None
    scale_io: Present | None = field(name="scaleIO", default=None)
    storageos: Present | None = None


class _Toleration(podspec.Toleration, forbid_unknown_fields=True):
    toleration_seconds: Raw = _UNREAD

    def __post_init__(self) -> None:
        self.toleration_seconds = _UNREAD


class _NodeAffinity(podspec.NodeAffinity, forbid_unknown_fields=True):
    pass


class _PodTerm(podspec.PodTerm, forbid_unknown_fields=True):
    pass


class _WeightedPodTerm(podspec.WeightedPodTerm, forbid_unknown_fields=True):
    pod_affinity_term: _PodTerm


class _PodAffinity(podspec.PodAffinity, forbid_unknown_fields=True):
    required: tuple[_PodTerm, ...] = field(name=REQUIRED, default=())
    preferred: tuple[_WeightedPodTerm, ...] = field(name=PREFERRED, default=())


class _Affinity(podspec.Affinity, forbid_unknown_fields=True):
    node_affinity: _NodeAffinity | None = None
    pod_affinity: _PodAffinity | None = None
    pod_anti_affinity: _PodAffinity | None = None


class _SpreadConstraint(podspec.SpreadConstraint, forbid_unknown_fields=True):
    pass


class _PodSpec(podspec.PodSpec, forbid_unknown_fields=True):
    """Admission has turned `runtimeClassName` into overhead, a selector and tolerations."""

    containers: tuple[_Container, ...]
    init_containers: tuple[_Container, ...] = ()
    resources: _Resources | None = None
    affinity: _Affinity | None = None
    tolerations: tuple[_Toleration, ...] = ()
    topology_spread_constraints: tuple[_SpreadConstraint, ...] = ()
    volumes: tuple[_Volume, ...] = ()
    ephemeral_containers: Raw = _UNREAD
    dns_policy: Raw = _UNREAD
    service_account_name: Raw = _UNREAD
    service_account: Raw = _UNREAD
    automount_service_account_token: Raw = _UNREAD
    host_pid: Raw = field(name="hostPID", default=_UNREAD)
    host_ipc: Raw = field(name="hostIPC", default=_UNREAD)
    share_process_namespace: Raw = _UNREAD
    security_context: Raw = _UNREAD
    image_pull_secrets: Raw = _UNREAD
    hostname: Raw = _UNREAD
    subdomain: Raw = _UNREAD
    host_aliases: Raw = _UNREAD
    dns_config: Raw = _UNREAD
    readiness_gates: Raw = _UNREAD
    runtime_class_name: Raw = _UNREAD
    enable_service_links: Raw = _UNREAD
    set_hostname_as_fqdn: Raw = field(name="setHostnameAsFQDN", default=_UNREAD)
    os: Raw = _UNREAD
    hostname_override: Raw = _UNREAD

    def __post_init__(self) -> None:
        """The spec that is made from this one does the trimming."""


class _Pod(ApiPod):
    spec: _PodSpec


_DECODER: Decoder[ApiPod] = Decoder(_Pod)
_OF_SPEC = len(podspec.PodSpec.__struct_fields__)
_OF_CONTAINER = len(podspec.Container.__struct_fields__)


def familiar_pod(data: bytes | Raw) -> ApiPod:
    """Raises a ValidationError unless we know every field of its spec."""
    pod = _DECODER.decode(data)
    # The model's own fields come first. To copy those is quicker than to clear the rest.
    spec = pod.spec = podspec.PodSpec(*astuple(pod.spec)[:_OF_SPEC])
    spec.containers = _plain(spec.containers)
    if spec.init_containers:
        spec.init_containers = _plain(spec.init_containers)
    return pod


def _plain(containers: tuple[podspec.Container, ...]) -> tuple[podspec.Container, ...]:
    plain: tuple[podspec.Container, ...] = ()
    for each in containers:
        plain += (podspec.Container(*astuple(each)[:_OF_CONTAINER]),)
    return plain


def unknown_fields(spec: Json) -> set[str]:
    """As paths such as `containers.newField`. Never the values."""
    return set(_unknown(spec, _PodSpec, ""))


def _unknown(value: Any, part: type, path: str) -> Iterator[str]:
    known = _known(part)
    for each in value if isinstance(value, list) else (value,):
        for name, item in each.items():
            if item is None:
                continue
            if name not in known:
                yield path + name
            elif inner := known[name]:
                yield from _unknown(item, inner, f"{path}{name}.")


@cache
def _known(part: type) -> dict[str, type | None]:
    """Its fields, each with the class of this module that it holds, if any."""
    return {
        each.encode_name: next(filter(_is_closed, (each.type, *get_args(each.type))), None)
        for each in fields(part)
    }


def _is_closed(annotation: object) -> bool:
    return isinstance(annotation, type) and annotation.__module__ == __name__
