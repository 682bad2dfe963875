"""The volumes that a pod would lose, or leave behind on its node."""

from collections.abc import Iterator
from fnmatch import fnmatchcase
from functools import lru_cache

from kube_rebalancer.model import names
from kube_rebalancer.model.podspec import Volume
from kube_rebalancer.model.policy import Allow, EmptyDirs
from kube_rebalancer.planning.protections.scratch import Content, content_of
from kube_rebalancer.planning.protections.subject import Subject
from kube_rebalancer.planning.reasons import Lever, Lift, Reason, Refusal
from kube_rebalancer.scheduler.volumes import claim_names

_MESH_VOLUMES = frozenset({"workload-socket", "credential-socket", "workload-certs"})
_MESH_PREFIXES = ("istio-", "linkerd-", "kuma-", "consul-connect-")


def local_storage(subject: Subject) -> Iterator[Refusal]:
    pod = subject.pod
    if not pod.spec.volumes or subject.allows(Allow.LOCAL_STORAGE):
        return
    for stored in subject.ledger.volumes.volumes(pod):
        if stored.spec.host_path:
            yield _left_behind(f"volume {stored.metadata.name} is a path on its node")
    if pod.annotations.get(names.SAFE_TO_EVICT) == "true":
        return
    for volume in pod.spec.volumes:
        if volume.host_path:
            yield _left_behind(f"hostPath volume {volume.name} would be left behind")
        elif _is_protected(subject, volume) and (refusal := _lost(subject, volume.name)):
            yield refusal


def _left_behind(message: str) -> Refusal:
    return Refusal(
        Reason.LOCAL_STORAGE, message, False, "Allow LocalStorage.", Lift(Lever.ALLOW, Allow.LOCAL_STORAGE)
    )


def _is_protected(subject: Subject, volume: Volume) -> bool:
    protect, name = subject.spec.protect, volume.name
    if volume.empty_dir is None or volume.empty_dir.medium or protect.empty_dir == EmptyDirs.NONE:
        return False
    injected = all(name != stated.name for stated in subject.workload.template.spec.volumes)
    if injected or name in _MESH_VOLUMES or name.startswith(_MESH_PREFIXES):
        return False
    if name in names.words(subject.pod.annotations.get(names.SAFE_VOLUMES)):
        return False
    patterns = (*protect.disposable_volumes, *subject.granted(names.DISPOSABLE_VOLUMES))
    return not any(fnmatchcase(name, pattern) for pattern in patterns)


# Each trial of another policy asks again.
_content_of = lru_cache(maxsize=1024)(content_of)


def _lost(subject: Subject, name: str) -> Refusal | None:
    workload = subject.workload
    several = not workload.stateful and workload.replicas > 1
    content, path = _content_of(name, subject.pod.spec, interchangeable=several)
    volume = f"emptyDir {name} at {path}" if path else f"emptyDir {name}"
    listing = f"list {name} in protect.disposableVolumes, or in the workload's disposable-volumes annotation."
    # Without a claim, a stateful workload still keeps its state somewhere.
    stateful = workload.stateful and not claim_names(subject.pod)
    if content == Content.DATA or (content == Content.IN_DOUBT and stateful):
        message, lift = f"{volume} looks like data, and would be lost", Lift(Lever.DATA_VOLUME, name)
    elif content == Content.IN_DOUBT:
        message, lift = f"{volume} may hold data, and would be lost", Lift(Lever.DOUBTFUL_VOLUME, name)
    elif subject.spec.protect.empty_dir == EmptyDirs.ALL:
        message = f"{volume} looks like scratch, but protect.emptyDir is All"
        lift = Lift(Lever.SCRATCH)
        return Refusal(Reason.LOCAL_STORAGE, message, False, "Set protect.emptyDir to Data.", lift)
    else:
        return None
    return Refusal(Reason.LOCAL_STORAGE, message, False, f"If that is fine, {listing}", lift)
