"""Says which kinds saved files lack, and how to get them."""

from collections.abc import Iterable

from kube_rebalancer.files.dump_gaps import (
    DUMPED_KINDS,
    check_whole,
    is_dump,
    notes_on_absent,
    partial_note,
)
from kube_rebalancer.files.saved import Saved
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.kinds import Kind


def check_complete(saved: Saved, wanted: Iterable[Kind[ApiObject]]) -> None:
    """Refuses files that lack a kind which must exist, and warns of those which merely may."""
    absent = [kind for kind in wanted if kind.name not in saved.kinds_present and not kind.optional]
    if is_dump(saved):
        _check_dump(saved, [kind for kind in absent if kind not in DUMPED_KINDS])
        return
    certain = _certain_kinds(saved)
    if missing := [kind for kind in absent if kind.name in certain]:
        raise InputError(
            f"the files hold no {_names(missing)}; add the output of: {kubectl_command(missing)}"
        )
    _warn_of_unknown_nodes(saved)
    if not saved.view.snapshot.all(kinds.CLAIM):
        absent = [kind for kind in absent if kind not in _STORAGE_KINDS]
    if doubtful := [kind for kind in absent if not kind.custom]:
        saved.view.warnings.append(
            f"The files hold no {_names(doubtful)}. If the cluster has any, add: {kubectl_command(doubtful)}"
        )
    if custom := [kind for kind in absent if kind.custom]:
        saved.view.warnings.append(f"If the cluster has KEDA or the VPA, add: {kubectl_command(custom)}")


def kubectl_command(wanted: Iterable[Kind[ApiObject]]) -> str:
    return f"kubectl get {','.join(kind.plural for kind in wanted)} -A --show-managed-fields -o json"


_STORAGE_KINDS = (kinds.CLAIM, kinds.VOLUME, kinds.STORAGE_CLASS, kinds.CSI_NODE, kinds.ATTACHMENT)


def _check_dump(saved: Saved, absent: list[Kind[ApiObject]]) -> None:
    """A dump always lacks some kinds, and whoever was sent one may have no way to get them."""
    check_whole(saved)
    _warn_of_unknown_nodes(saved)
    view = saved.view
    if partial := partial_note(saved):
        view.warnings.append(partial)
        view.snapshot.notes.append(partial)
    view.snapshot.notes += notes_on_absent(view.snapshot, absent)
    if built_in := [kind for kind in absent if not kind.custom]:
        view.warnings.append(
            f"The dump holds no {_names(built_in)}. If the cluster has any, add: {kubectl_command(built_in)}"
        )


def _warn_of_unknown_nodes(saved: Saved) -> None:
    snapshot = saved.view.snapshot
    hosts = {pod.node for pod in snapshot.pods.values() if pod.node and pod.active}
    if unknown := sorted(name for name in hosts if not snapshot.get(kinds.NODE, "", name)):
        which = ", ".join(unknown[:3]) + (" and more" if len(unknown) > 3 else "")
        saved.view.warnings.append(f"Pods on nodes that the files do not hold are left out: {which}.")


def _certain_kinds(saved: Saved) -> set[str]:
    snapshot = saved.view.snapshot
    certain = {kinds.NODE.name, kinds.POD.name}
    for pod in snapshot.pods.values():
        if pod.owner and pod.owner.api_version in ("apps/v1", ""):
            certain.add(pod.owner.kind)
        if pod.node and pod.active and any(volume.persistent_volume_claim for volume in pod.spec.volumes):
            certain.update((kinds.CLAIM.name, kinds.VOLUME.name))
    certain.update(
        owner.kind for each in snapshot.all(kinds.REPLICA_SET) if (owner := each.metadata.controller)
    )
    if kinds.REPLICA_SET.name in certain - saved.kinds_present:
        certain.add(kinds.DEPLOYMENT.name)
    return certain


def _names(wanted: list[Kind[ApiObject]]) -> str:
    return ", ".join(kind.plural for kind in wanted)
