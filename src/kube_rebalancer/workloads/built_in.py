"""The kinds of workload that Kubernetes itself has."""

from collections.abc import Collection

from kube_rebalancer.model.kube import kinds, workloads
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import ReplicaOwner
from kube_rebalancer.model.policy.spec import Allow, Strategy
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


class StatefulSetWorkload(Workload):
    api = pod_owner = kinds.STATEFUL_SET
    short_name = "sts"
    needs = Allow.STATEFUL_SETS
    keeps_pod_names = True
    stateful = True
    object: workloads.StatefulSet

    def has_made(self, pod: Pod) -> bool:
        status = self.object.status
        current = status.observed_generation >= self.object.metadata.generation
        return current and pod.labels.get("controller-revision-hash", "") == status.update_revision

    def holds_back(self, pod: Pod, siblings: Collection[Pod]) -> str | None:
        if self.object.spec.pod_management_policy == "Parallel":
            return None
        # The names differ only in their ordinals.
        earlier = [each for each in siblings if (len(each.name), each.name) < (len(pod.name), pod.name)]
        for each in earlier:
            if not each.ready:
                return f"{each.name} is not Ready"
        # Ordinals need not start at 0, so a gap counts only while a replica is missing.
        gap = len(siblings) < self.replicas and pod.name != f"{self.name}-{len(earlier)}"
        return "an earlier pod is missing" if gap else None


class BareReplicaSet(Workload):
    api = pod_owner = kinds.REPLICA_SET
    short_name = "rs"
    needs = Allow.REPLICA_SETS
    watched = False

    @classmethod
    def accepts(cls, found: ReplicaOwner) -> bool:
        return found.metadata.controller is None

    @property
    def in_rollout(self) -> bool:
        return self.object.status.observed_generation < self.object.metadata.generation
