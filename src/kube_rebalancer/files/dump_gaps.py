"""What `kubectl cluster-info dump` leaves out, and what that means for a plan."""

from kube_rebalancer.files.saved import Saved
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.kinds import Kind
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import Snapshot

DUMPED_KINDS = (kinds.NODE, kinds.POD, kinds.SERVICE, kinds.DEPLOYMENT, kinds.REPLICA_SET)
# default, kube-system, kube-public and kube-node-lease.
_FEWEST_NAMESPACES = 4
_CONSEQUENCES = {
    kinds.BUDGET.name: "a real run may leave pods that this plan moves",
    kinds.NAMESPACE.name: "their opt-outs are not seen, and selectors match them by name only",
    kinds.QUOTA.name: "every replacement is taken to be admitted",
    kinds.LIMIT_RANGE.name: "their defaults are not applied to replacements",
    kinds.HPA.name: "ScaleCycle may be planned where an autoscaler owns the replica count",
}


def is_dump(saved: Saved) -> bool:
    """`kubectl get` calls every list a List, so it never prints these."""
    return bool(saved.lists["NodeList"] and _namespaces_begun(saved))


def check_whole(saved: Saved) -> None:
    if _namespaces_begun(saved) > saved.lists["PodList"]:
        raise InputError("the dump is cut short: a namespace has no list of pods")


def partial_note(saved: Saved) -> str | None:
    count = saved.lists["PodList"]
    if count >= _FEWEST_NAMESPACES:
        return None
    return (
        f"The dump holds only {count} of the cluster's namespaces, so nodes may be fuller than they seem; "
        "dump it with -A."
    )


def notes_on_absent(snapshot: Snapshot, absent: list[Kind[ApiObject]]) -> list[str]:
    pods = [pod for pod in snapshot.pods.values() if pod.node and pod.active]
    notes = []
    if kinds.STATEFUL_SET in absent and (count := sum(map(_is_stateful, pods))):
        notes.append(f"The dump holds no StatefulSets, so their pods stay ({count}).")
    storage = [f"{kind.name}s" for kind in (kinds.CLAIM, kinds.VOLUME) if kind in absent]
    if storage and (count := sum(map(_has_claim, pods))):
        notes.append(f"The dump holds no {' or '.join(storage)}, so pods with a claim stay ({count}).")
    return notes + [
        f"The dump holds no {name}s, so {consequence}."
        for name, consequence in _CONSEQUENCES.items()
        if any(kind.name == name for kind in absent)
    ]


def _namespaces_begun(saved: Saved) -> int:
    """Each namespace begins with these lists, and ends with its pods."""
    return max(saved.lists["EventList"], saved.lists["ReplicationControllerList"])


def _is_stateful(pod: Pod) -> bool:
    return pod.owner is not None and pod.owner.kind == kinds.STATEFUL_SET.name


def _has_claim(pod: Pod) -> bool:
    return any(volume.persistent_volume_claim or volume.ephemeral for volume in pod.spec.volumes)
