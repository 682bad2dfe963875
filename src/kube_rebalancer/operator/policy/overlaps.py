"""Says which other policies select a policy's nodes, and who yields."""

from collections import Counter

from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.policy.spec import Policy
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.state.other_policies import (
    disagreement,
    owner_of_node,
    selects_node,
    takes_whole_nodes,
)
from kube_rebalancer.run.policies import older_than


def overlaps(policy: Policy, others: tuple[Policy, ...], selected: list[Node]) -> str:
    older = older_than(policy, others)
    owners = {node.name: owner_of_node(node, policy.spec, older) for node in selected}
    ceded = Counter(owner.name for owner in owners.values() if owner)
    kept = [node for node in selected if not owners[node.name]]
    said = []
    for other in others:
        field = disagreement(policy.spec, other.spec)
        why = f", whose {field} differs" if field else ""
        shared = sum(selects_node(other.spec, node) for node in kept)
        nodes = counted(ceded[other.name] or shared, "selected node")
        if ceded[other.name]:
            said.append(f"leaves {nodes} to the older policy {other.name}{why}")
        elif shared and other in older:
            said.append(
                f"shares {nodes} with the older policy {other.name}, which owns any pod that both select"
            )
        elif shared and takes_whole_nodes(policy.spec, other.spec):
            said.append(f"keeps {nodes} from the younger policy {other.name}{why}")
        elif shared:
            said.append(
                f"shares {nodes} with the younger policy {other.name}, and owns any pod that both select"
            )
    return "; ".join(said)
