"""Who has declared that an emptyDir may be lost. A name, a medium or an init container's mount never does."""

import posixpath
import re
from collections.abc import Iterable
from fnmatch import translate
from functools import lru_cache

from kube_rebalancer.model.kube.podspec import Mount, PodSpec

# A volume at one of these only stands in for the container's own layer, which every restart loses.
_CLEARED_PATHS = frozenset({"/tmp", "/run", "/var/run", "/var/lock", "/dev/shm"})
# Istio's gateways have in their template what its injector adds to other pods.
_GATEWAY_MOUNTS = frozenset(
    {
        ("workload-socket", "/var/run/secrets/workload-spiffe-uds"),
        ("credential-socket", "/var/run/secrets/credential-uds"),
        ("workload-certs", "/var/run/secrets/workload-spiffe-credentials"),
        ("istio-envoy", "/etc/istio/proxy"),
        ("istio-data", "/var/lib/istio/data"),
    }
)


def volume_id(namespace: str, workload: str, volume: str) -> str:
    return f"{namespace}/{workload}/{volume}"


def is_listed(volume: str, patterns: Iterable[str]) -> bool:
    """`volume` is a `volume_id`. A pattern with no slash is one for the volume's name alone."""
    return bool(_any_of(tuple(patterns)).match(volume))


def is_gateways_own(volume: str, spec: PodSpec) -> bool:
    mounts = _mounts(volume, spec)
    return bool(mounts) and all((volume, _path(each)) in _GATEWAY_MOUNTS for each in mounts)


def is_cleared_anyway(volume: str, spec: PodSpec) -> bool:
    """Whether running containers write to it only where the file system hierarchy promises nothing."""
    # With no mount at all, as in a snapshot of format 1, nothing is known of it.
    return bool(_mounts(volume, spec)) and all(
        _is_cleared(_path(each)) for each in written_mounts(volume, spec)
    )


def written_mounts(volume: str, spec: PodSpec) -> list[Mount]:
    running = (*spec.containers, *(each for each in spec.init_containers if each.is_sidecar))
    mounts = (mount for each in running for mount in each.volume_mounts)
    return [each for each in mounts if each.name == volume and not each.read_only]


def _mounts(volume: str, spec: PodSpec) -> list[Mount]:
    return [mount for each in spec.all_containers for mount in each.volume_mounts if mount.name == volume]


def _path(mount: Mount) -> str:
    return posixpath.normpath("/" + mount.mount_path.lstrip("/"))


def _is_cleared(path: str) -> bool:
    return path in _CLEARED_PATHS or f"{path}/".startswith("/var/cache/") or "/.cache/" in f"{path}/"


@lru_cache(maxsize=64)
def _any_of(patterns: tuple[str, ...]) -> re.Pattern[str]:
    whole = (each if "/" in each else f"*/*/{each}" for each in patterns)
    # With as many slashes as an id, no star can reach across one.
    return re.compile("|".join(translate(each) for each in whole if each.count("/") == 2) or "(?!)")
