"""ReplicaSets that belong to nothing. A Surge has nobody to hand their pods to."""

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.workloads import ReplicaOwner
from kube_rebalancer.model.policy.spec import Allow
from kube_rebalancer.workloads.workload import Workload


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
