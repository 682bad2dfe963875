"""Stands in for the workload of a pod that has none of a kind that we know. Only a drain moves such pods."""

from kube_rebalancer.model.base import Metadata
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import ReplicaOwner, Template, TemplateMetadata
from kube_rebalancer.workloads.workload import Workload


class Stray(Workload):
    """The pod itself is the best guess at its replacement."""

    def __init__(self, pod: Pod) -> None:
        self.kind, self.name = (pod.owner.kind, pod.owner.name) if pod.owner else ("Pod", pod.name)
        self.object = ReplicaOwner(Metadata(self.name, pod.namespace))
        self.template = Template(pod.spec, TemplateMetadata(pod.labels))
        self.key = workload_key(pod.namespace, self.kind, self.name)

    def has_made(self, pod: Pod) -> bool:
        return False
