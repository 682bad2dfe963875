"""A pod under examination, with what its workload and its namespace say about it."""

from typing import NamedTuple

from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Allow, PolicySpec
from kube_rebalancer.planning.workloads.workload import Workload
from kube_rebalancer.scheduler.ledger import Ledger


class Subject(NamedTuple):
    pod: Pod
    workload: Workload
    spec: PolicySpec
    ledger: Ledger

    @property
    def annotated(self) -> dict[str, dict[str, str]]:
        namespace = self.ledger.snapshot.get(kinds.NAMESPACE, "", self.pod.namespace)
        return {
            f"{self.workload.kind} {self.workload.name}": self.workload.object.metadata.annotations,
            f"namespace {self.pod.namespace}": namespace.metadata.annotations if namespace else {},
        }

    def granted(self, annotation: str) -> list[str]:
        return [word for each in self.annotated.values() for word in names.words(each.get(annotation))]

    def allows(self, permission: Allow) -> bool:
        return permission in self.spec.allow or permission in self.granted(names.ALLOW)
