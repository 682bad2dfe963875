"""Finds the Deployment or StatefulSet behind a pod."""

from dataclasses import dataclass
from typing import TypeVar

from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.base import ApiObject, OwnerReference
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.workloads import Deployment, StatefulSet, Template
from kube_rebalancer.planning.reasons import Reason, Refusal

T = TypeVar("T", bound=ApiObject)


@dataclass(frozen=True, slots=True)
class Workload:
    object: Deployment | StatefulSet
    template: Template

    @property
    def kind(self) -> str:
        return type(self.object).__name__

    @property
    def name(self) -> str:
        return self.object.metadata.name

    @property
    def key(self) -> str:
        return workload_key(self.object.metadata.namespace, self.kind, self.name)

    @property
    def unsettled(self) -> str | None:
        spec, status = self.object.spec, self.object.status
        if isinstance(self.object, Deployment) and self.object.spec.paused:
            return "is paused"
        behind = status.observed_generation < self.object.metadata.generation
        if behind or status.updated_replicas < status.replicas or status.replicas > spec.replicas:
            return "is in a rollout"
        if status.available_replicas < spec.replicas:
            return f"has {status.available_replicas} of {spec.replicas} replicas available"
        return None


def unfinished(message: str) -> Refusal:
    return Refusal(Reason.WORKLOAD_UNSETTLED, message, True, "Wait for the run to end, or run `recover`.")


def find_workload(snapshot: Snapshot, pod: Pod) -> Workload | Refusal:
    if names.MIRROR in pod.annotations or pod.annotations.get(names.CONFIG_SOURCE, "api") != "api":
        return Refusal(Reason.MIRROR_POD, "it is a static pod")
    owner = pod.owner
    if owner is None:
        return Refusal(Reason.BARE_POD, "no controller would replace it")
    if owner.kind in (Reason.DAEMON_SET, Reason.JOB):
        return Refusal(Reason(owner.kind), f"it belongs to {owner.kind} {owner.name}")
    if owner.kind == kinds.DEPLOYMENT.name:
        return unfinished("it is being replaced by a Surge")
    # Other projects reuse these kind names for controllers that behave differently.
    native = owner.api_version in ("apps/v1", "")
    if native and owner.kind == kinds.STATEFUL_SET.name:
        stateful_set = _owner(snapshot, kinds.STATEFUL_SET, pod.namespace, owner)
        if stateful_set and stateful_set.spec.template:
            return Workload(stateful_set, stateful_set.spec.template)
    elif native and owner.kind == kinds.REPLICA_SET.name:
        replica_set = _owner(snapshot, kinds.REPLICA_SET, pod.namespace, owner)
        if replica_set and replica_set.spec.template:
            parent = replica_set.metadata.controller
            if not parent:
                return Refusal(Reason.UNKNOWN_OWNER, f"ReplicaSet {owner.name} belongs to no Deployment")
            if parent.kind != kinds.DEPLOYMENT.name:
                return Refusal(Reason.UNKNOWN_OWNER, f"it belongs to {parent.kind} {parent.name}")
            if deployment := _owner(snapshot, kinds.DEPLOYMENT, pod.namespace, parent):
                return Workload(deployment, replica_set.spec.template)
            owner = parent
    else:
        return Refusal(Reason.UNKNOWN_OWNER, f"it belongs to {owner.kind} {owner.name}")
    return Refusal(Reason.UNKNOWN_OWNER, f"its {owner.kind} {owner.name} was not found")


def _owner(snapshot: Snapshot, kind: kinds.Kind[T], namespace: str, reference: OwnerReference) -> T | None:
    """Not a namesake that was made after the owner had been deleted."""
    found = snapshot.get(kind, namespace, reference.name)
    return found if found and reference.may_name(found.metadata.uid) else None
