"""What a policy leaves to older ones. A pod is the oldest's that selects it, and mostly nodes are shared."""

from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.selectors import selects
from kube_rebalancer.model.policy.spec import Mode, Policy, PolicySpec
from kube_rebalancer.model.snapshot import Snapshot


def disagreement(one: PolicySpec, other: PolicySpec) -> str | None:
    """The field by which each would take the other's moves for harm, and undo them."""
    ours, theirs = one.balance, other.balance
    if any(each.mode == Mode.SPREAD and each.tolerance_points == 100 for each in (ours, theirs)):
        return None
    differs = {
        "balance.mode": ours.mode != theirs.mode,
        "balance.load": ours.load != theirs.load,
        "balance.resources": set(ours.resources) != set(theirs.resources),
    }
    return next((field for field, found in differs.items() if found), None)


def takes_whole_nodes(older: PolicySpec, spec: PolicySpec) -> bool:
    takes_every_pod = not (older.namespace_selector.compile() or older.pod_selector.compile())
    return takes_every_pod or disagreement(older, spec) is not None


def selects_node(spec: PolicySpec, node: Node) -> bool:
    return selects(spec.node_selector.compile(), node.metadata.labels)


def selects_pod(spec: PolicySpec, snapshot: Snapshot, pod: Pod) -> bool:
    in_namespace = selects(spec.namespace_selector.compile(), snapshot.namespace_labels(pod.namespace))
    return in_namespace and selects(spec.pod_selector.compile(), pod.labels)


def owner_of_node(node: Node, spec: PolicySpec, older: tuple[Policy, ...]) -> Policy | None:
    return next(
        (each for each in older if selects_node(each.spec, node) and takes_whole_nodes(each.spec, spec)), None
    )


def owner_of_pod(pod: Pod, node: Node, snapshot: Snapshot, older: tuple[Policy, ...]) -> Policy | None:
    claiming = (each for each in older if selects_pod(each.spec, snapshot, pod))
    return next((each for each in claiming if selects_node(each.spec, node)), None)
