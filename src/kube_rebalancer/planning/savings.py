"""What is saved by doing without some nodes, and what that leaves at risk."""

from collections.abc import Sequence

import numpy as np

from kube_rebalancer.model.values.quantity import CPU, MEMORY, amounts
from kube_rebalancer.planning.output.findings import KeptNode, Savings
from kube_rebalancer.planning.resilience.failures import indispensable_nodes
from kube_rebalancer.scheduler.ledger import Ledger

_GPUS = ("nvidia.com/gpu", "amd.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe")


def savings_of(ledger: Ledger, freed: Sequence[str], next_node: KeptNode | None) -> Savings:
    """The books must be as they will be once the nodes are empty."""
    table = ledger.table
    statuses = [table.nodes[table.index[name]].status for name in freed]
    sizes = [amounts(each.capacity or each.allocatable) for each in statuses]
    gone = np.isin(table.names, freed)
    return Savings(
        nodes=len(freed),
        cores=sum(each.get(CPU, 0) for each in sizes) / 1000,
        gibibytes=round(sum(each.get(MEMORY, 0) for each in sizes) / 2**30, 1),
        gpus=sum(each.get(name, 0) for each in sizes for name in _GPUS),
        next_node=next_node,
        indispensable=indispensable_nodes(ledger, gone) if freed else [],
    )
