"""StatefulSets, which never run a pod twice, and scale down from the last."""

from kube_rebalancer.model import kinds
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Allow
from kube_rebalancer.workloads.workload import Workload


class StatefulSet(Workload):
    api = pod_owner = kinds.STATEFUL_SET
    short_name = "sts"
    needs = Allow.STATEFUL_SETS
    keeps_pod_names = True
    stateful = True

    def has_made(self, pod: Pod) -> bool:
        status = self.object.status
        current = status.observed_generation >= self.object.metadata.generation
        return current and pod.labels.get("controller-revision-hash", "") == status.update_revision
