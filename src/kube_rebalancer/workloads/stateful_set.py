"""StatefulSets, which never run a pod twice, and scale down from the last."""

from collections.abc import Collection

from kube_rebalancer.model.kube import kinds, workloads
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Allow
from kube_rebalancer.workloads.workload import Workload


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
