"""Deployments, whose pods belong to a ReplicaSet for each revision."""

from kube_rebalancer.model.kube import kinds, workloads
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.workloads.workload import Workload


class DeploymentWorkload(Workload):
    api = kinds.DEPLOYMENT
    pod_owner = kinds.REPLICA_SET
    short_name = "deploy"
    strategies = (Strategy.SURGE, Strategy.EVICT, Strategy.SCALE_CYCLE)
    object: workloads.Deployment

    @property
    def unsettled(self) -> str | None:
        return "is paused" if self.object.spec.paused else super().unsettled

    @property
    def against_surge(self) -> str | None:
        rollout = self.object.spec.strategy
        if rollout.type == "Recreate":
            return "its Deployment's strategy is Recreate"
        if rollout.rolling_update and rollout.rolling_update.max_surge in workloads.ZERO:
            return "its Deployment has maxSurge: 0"
        return None

    @property
    def rolls_out_all_at_once(self) -> bool:
        update = self.object.spec.strategy.rolling_update
        allowed = update.max_unavailable if update else 0
        return allowed >= self.replicas if isinstance(allowed, int) else allowed == "100%"
