"""The list of kinds, and what follows from it."""

from typing import TypeVar

from kube_rebalancer.model.base import ApiObject, OwnerReference
from kube_rebalancer.model.kube.kinds import Kind
from kube_rebalancer.model.kube.workloads import ReplicaOwner, TemplatedController
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.workloads.built_in import BareReplicaSet, DeploymentWorkload, StatefulSetWorkload
from kube_rebalancer.workloads.rollout import RolloutWorkload
from kube_rebalancer.workloads.workload import Workload

T = TypeVar("T", bound=ApiObject)

KINDS: tuple[type[Workload], ...] = (
    DeploymentWorkload,
    StatefulSetWorkload,
    RolloutWorkload,
    BareReplicaSet,
)
"""A pod belongs to the first that claims it."""


def api_kinds(permitting: Strategy | None = None) -> list[Kind[ReplicaOwner]]:
    return [each.api for each in KINDS if permitting is None or permitting in each.strategies]


def pod_owners() -> dict[str, Kind[TemplatedController]]:
    return {each.pod_owner.name: each.pod_owner for each in KINDS}


def api_kind_of(found: ReplicaOwner) -> Kind[ReplicaOwner]:
    return next(each.api for each in KINDS if type(found) is each.api.type)


def in_words() -> str:
    *others, last = (f"{each.api.name}s" for each in KINDS)
    return f"{', '.join(others)} and {last}"


def workload_behind(snapshot: Snapshot, namespace: str, owner: OwnerReference) -> Workload | str:
    """Follows a pod's controller upwards. If that leads to no known kind, says where it ends."""
    # Other projects reuse our kinds' names for controllers that behave differently.
    claimants = [
        each
        for each in KINDS
        if each.pod_owner.name == owner.kind and owner.api_version in (each.pod_owner.api_version, "")
    ]
    if not claimants:
        return f"it belongs to {owner.kind} {owner.name}"
    controller = _named(snapshot, claimants[0].pod_owner, namespace, owner)
    if not (controller and controller.spec.template):
        return f"its {owner.kind} {owner.name} was not found"
    parent = controller.metadata.controller
    for kind in claimants:
        found: ReplicaOwner | None
        if kind.api is kind.pod_owner:
            found = controller
        elif (
            not parent or parent.kind != kind.api.name or parent.api_version not in (kind.api.api_version, "")
        ):
            continue
        elif not (found := _named(snapshot, kind.api, namespace, parent)):
            return f"its {parent.kind} {parent.name} was not found"
        if kind.accepts(found):
            return kind(found, controller.spec.template)
    if parent:
        return f"it belongs to {parent.kind} {parent.name}"
    return f"{owner.kind} {owner.name} belongs to nothing"


def _named(snapshot: Snapshot, kind: Kind[T], namespace: str, reference: OwnerReference) -> T | None:
    """Not a namesake that was made after the owner had been deleted."""
    found = snapshot.get(kind, namespace, reference.name)
    return found if found and reference.may_name(found.metadata.uid) else None
