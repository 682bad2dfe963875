"""The volumes that a pod would lose, leave behind on its node, or be unable to take along."""

from collections.abc import Iterator
from functools import lru_cache

from kube_rebalancer.model import names
from kube_rebalancer.model.policy.spec import Allow, EmptyDirs
from kube_rebalancer.planning.protections import disposable_empty_dirs
from kube_rebalancer.planning.protections.scratch_guess import Content, content_of
from kube_rebalancer.planning.protections.subject import Subject
from kube_rebalancer.planning.reasons import Lever, Lift, Reason, Refusal
from kube_rebalancer.scheduler.volumes import claim_names

_GUESSES = {
    Content.SCRATCH: ("is not declared disposable", Lever.SCRATCH_VOLUME),
    Content.IN_DOUBT: ("may hold data", Lever.DOUBTFUL_VOLUME),
    Content.DATA: ("looks like data", Lever.DATA_VOLUME),
}

# Each trial of another policy asks again.
_content_of = lru_cache(maxsize=1024)(content_of)


def local_storage(subject: Subject) -> Iterator[Refusal]:
    pod = subject.pod
    if not pod.spec.volumes or subject.allows(Allow.LOCAL_STORAGE):
        return
    for stored in subject.ledger.volumes.volumes(pod):
        if stored.spec.host_path:
            yield _left_behind(f"volume {stored.metadata.name} is a path on its node")
    if _is_freed(subject):
        return
    for volume in pod.spec.volumes:
        if volume.host_path:
            yield _left_behind(f"hostPath volume {volume.name} would be left behind")
    yield from (_lost(subject, name) for name in volumes_to_keep(subject))


def volumes_to_keep(subject: Subject) -> list[str]:
    """The names of the pod's emptyDir volumes that nobody has declared disposable."""
    volumes = [each.name for each in subject.pod.spec.volumes if each.empty_dir]
    if not volumes or subject.spec.protect.empty_dir == EmptyDirs.NONE or _is_freed(subject):
        return []
    return [name for name in volumes if not _is_disposable(subject, name)]


def shared_disk(subject: Subject) -> Iterator[Refusal]:
    """The scheduler would place the replacement anywhere, and it would then wait for the disk for ever."""
    for claim in subject.ledger.volumes.claims(subject.pod):
        if not claim.shareable and subject.ledger.volumes.users_of(claim) > 1:
            yield Refusal(
                Reason.NO_FIT,
                f"another pod uses its ReadWriteOnce claim {claim.metadata.name}, "
                "which no second node could attach",
                remedy="Give each pod a claim of its own, or use ReadWriteMany.",
            )


def _is_freed(subject: Subject) -> bool:
    return subject.pod.annotations.get(names.SAFE_TO_EVICT) == "true" or subject.allows(Allow.LOCAL_STORAGE)


def _left_behind(message: str) -> Refusal:
    return Refusal(
        Reason.LOCAL_STORAGE, message, False, "Allow LocalStorage.", Lift(Lever.ALLOW, Allow.LOCAL_STORAGE)
    )


def is_left_behind(refusal: Refusal) -> bool:
    return refusal.lift == Lift(Lever.ALLOW, Allow.LOCAL_STORAGE)


def _is_disposable(subject: Subject, name: str) -> bool:
    pod, workload, protect = subject.pod, subject.workload, subject.spec.protect
    lists = protect.disposable_volumes, subject.granted(names.DISPOSABLE_VOLUMES)
    return (
        (workload.has_made(pod) and all(name != each.name for each in workload.template.spec.volumes))
        or (protect.empty_dir != EmptyDirs.ALL and disposable_empty_dirs.is_cleared_anyway(name, pod.spec))
        or disposable_empty_dirs.is_gateways_own(name, pod.spec)
        or name in names.words(pod.annotations.get(names.SAFE_VOLUMES))
        or any(disposable_empty_dirs.is_listed(_id_of(subject, name), each) for each in lists)
    )


def _id_of(subject: Subject, name: str) -> str:
    return disposable_empty_dirs.volume_id(subject.pod.namespace, subject.workload.name, name)


def _lost(subject: Subject, name: str) -> Refusal:
    """What the volume seems to hold chooses the words and orders the advice. It decides nothing."""
    pod, workload = subject.pod, subject.workload
    several = not workload.stateful and workload.replicas > 1
    content, path = _content_of(name, pod.spec, interchangeable=several)
    path = path or next(
        (each.mount_path for each in disposable_empty_dirs.written_mounts(name, pod.spec)), ""
    )
    volume = f"emptyDir {name} at {path}" if path else f"emptyDir {name}"
    if disposable_empty_dirs.is_cleared_anyway(name, pod.spec):
        message = f"{volume} is temporary, but protect.emptyDir is All"
        return Refusal(
            Reason.LOCAL_STORAGE, message, False, "Set protect.emptyDir to Data.", Lift(Lever.EMPTY_DIR)
        )
    # Without a claim, a stateful workload still keeps its state somewhere.
    if content == Content.IN_DOUBT and workload.stateful and not claim_names(pod):
        content = Content.DATA
    (guess, lever), listed = _GUESSES[content], _id_of(subject, name)
    remedy = (
        f"If that is fine, list {listed} in protect.disposableVolumes, "
        f"or {name} in the workload's disposable-volumes annotation."
    )
    return Refusal(
        Reason.LOCAL_STORAGE, f"{volume} {guess}, and would be lost", False, remedy, Lift(lever, listed)
    )
