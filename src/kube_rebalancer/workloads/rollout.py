"""Argo Rollouts. They claim their ReplicaSets as a Deployment does, and leave a pod that they hold alone."""

from kube_rebalancer.model.kube import kinds, rollouts
from kube_rebalancer.model.kube.workloads import ZERO
from kube_rebalancer.model.policy.spec import Allow, Strategy
from kube_rebalancer.workloads.workload import Workload

_HASH = "rollouts-pod-template-hash"


class RolloutWorkload(Workload):
    api = kinds.ROLLOUT
    pod_owner = kinds.REPLICA_SET
    short_name = "ro"
    strategies = (Strategy.SURGE, Strategy.EVICT)
    needs = Allow.ROLLOUTS
    steerable = False
    object: rollouts.Rollout

    @property
    def unsettled(self) -> str | None:
        phase = self.object.status.phase
        unwell = None if phase == "Healthy" else f"is {phase or 'not Healthy'}"
        return self.object.upheaval or super().unsettled or unwell

    @property
    def in_rollout(self) -> bool:
        """The ReplicaSet of the last revision may outlive the rollout for a while."""
        status = self.object.status
        behind = status.observed_generation != str(self.object.metadata.generation)
        outgoing = self.template.metadata.labels.get(_HASH) != status.stable_rs
        return behind or outgoing or status.replicas > self.replicas or self.object.upheaval is not None

    @property
    def against_surge(self) -> str | None:
        canary = self.object.spec.strategy.canary
        return "its Rollout has maxSurge: 0" if canary and canary.max_surge in ZERO else None
