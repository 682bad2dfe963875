"""Whether something adds a node for a Pending pod."""

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.podspec import program_in
from kube_rebalancer.model.policy.spec import NodeAutoscaler, PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.state.pools import is_consolidated


def is_autoscaled(snapshot: Snapshot, spec: PolicySpec) -> bool:
    if spec.evacuate.node_autoscaler != NodeAutoscaler.AUTO:
        return spec.evacuate.node_autoscaler == NodeAutoscaler.PRESENT
    if any(is_consolidated(each) or each.marked_by_autoscaler for each in snapshot.all(kinds.NODE)):
        return True
    templates = (each.spec.template for each in snapshot.all(kinds.REPLICA_SET) if each.spec.replicas)
    containers = (container for each in templates if each for container in each.spec.containers)
    return any(program_in(image) == "cluster-autoscaler" for image in {each.image for each in containers})
