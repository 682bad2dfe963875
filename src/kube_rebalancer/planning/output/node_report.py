"""Each node's capacity, and how much of it is spoken for."""

from collections import Counter

import numpy as np

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.usage import MEASURED
from kube_rebalancer.model.values.quantity import CPU, MEMORY, PODS, Amounts, amounts
from kube_rebalancer.planning.output.notes import accounting_notes
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.planning.state.usage_book import UsageBook
from kube_rebalancer.scheduler.ledger import Ledger


class Room(Record):
    capacity: int
    reserved: int
    allocatable: int
    requested: int
    free: int


class NodeUsage(Record):
    name: str
    role: str
    pool: str | None
    resources: dict[str, Room]
    excluded: str = ""
    """Why the node is in no pool."""
    usage: Amounts | None = None
    """The node's own figures, or else the sums of its pods'."""


class NodeReport(Document):
    nodes: list[NodeUsage]
    notes: list[str]


def report_nodes(snapshot: Snapshot, spec: PolicySpec, situation: Situation) -> NodeReport:
    ledger = Ledger(snapshot)
    pools = Pools(ledger, spec, situation.older_policies)
    usages = [
        NodeUsage(node.name, node.role, pools.name_of(at), room_on(ledger, at), pools.excluded.get(at, ""))
        for at, node in enumerate(ledger.table.nodes)
    ]
    notes = accounting_notes(ledger)
    if readings := snapshot.usage:
        book = UsageBook(ledger, MEASURED, None)
        for at, each in enumerate(usages):
            of_pods = (
                dict(zip(MEASURED, map(int, book.totals[:, at]), strict=True)) if book.measured[at] else None
            )
            each.usage = readings.of_node(each.name) or of_pods
        if spec.needs_usage or readings.pods:
            notes += filter(None, [book.trouble(np.array([not each.usage for each in usages], np.bool_))])
    return NodeReport(usages, notes)


def room_on(ledger: Ledger, node: int) -> dict[str, Room]:
    """As the scheduler and `kubectl describe node` count it, terminating pods included."""
    status = ledger.table.nodes[node].status
    allocatable = Counter(amounts(status.allocatable))
    capacity = Counter({**allocatable, **amounts(status.capacity)})
    requested = Counter({resource: int(sizes[node]) for resource, sizes in ledger.requested.items()})
    others = sorted((capacity + requested).keys() - {CPU, MEMORY, PODS})
    return {
        name: Room(
            capacity=capacity[name],
            reserved=capacity[name] - allocatable[name],
            allocatable=allocatable[name],
            requested=requested[name],
            free=allocatable[name] - requested[name],
        )
        for name in (CPU, MEMORY, PODS, *others)
    }
