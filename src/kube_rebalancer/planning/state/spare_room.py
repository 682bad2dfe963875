"""Which nodes the rest could do without, by the sums alone."""

from collections.abc import Collection, Iterable, Iterator
from itertools import combinations, islice

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask

NO_ROOM = Refusal(Reason.NODE_KEPT, "the other nodes have too little room below balance.packPoints")

_REWEIGHINGS = 8
# Of two nodes that are about as large, the emptier goes.
_WEIGHT_OF_THE_LOAD = 0.1
_TRUST_IN_ODD_ROOM = 0.25
_SETS_LOOKED_AT = 5000


def cannot_leave(pod: Pod, why: Refusal) -> Refusal:
    return why._replace(message=f"{pod.namespace}/{pod.name} cannot leave: {why.message}")


def room_by_resource(state: ClusterState) -> dict[str, Floats]:
    """What each node has left: up to `packPoints` in what is balanced, and to the brim in the rest."""
    ledger, balanced, ceiling = state.ledger, state.loads.resources, state.loads.ceiling or 1
    return {
        name: ledger.table.allocatable(name) * (ceiling if name in balanced else 1.0) - used
        for name, used in sorted(ledger.staying.items())
    }


class SpareRoom:
    """Each row is a limit, such as the CPU of one family of pools. A node that goes uses up its price."""

    def __init__(self, state: ClusterState, usable: Mask, *, each_below_the_ceiling: bool) -> None:
        """Without `each_below_the_ceiling`, a full node's excess counts against the room of the others."""
        ledger, pools = state.ledger, state.pools
        by_resource, zones = room_by_resource(state), ledger.table.topology(names.ZONE).domain
        room = np.array(list(by_resource.values())).reshape(-1, len(usable))
        leaving = np.array([ledger.staying[name] for name in by_resource], float).reshape(room.shape)
        for node in np.flatnonzero(usable).tolist():
            for pod in filter(belongs_to_its_node, ledger.pods_on[node].values()):
                leaving[:, node] -= [ledger.shape(pod).requests.get(name, 0) for name in by_resource]
        room = room.clip(0) if each_below_the_ceiling else room

        def limits(groups: Ints, trust: float) -> Iterator[tuple[Floats, float]]:
            """Room that has not the proportions of the pods is trusted only so far."""
            for group in (usable & (groups == each) for each in np.unique(groups[usable])):
                mix = (leaving * group).sum(1, keepdims=True)
                fits = np.where(mix > 0, room.clip(0) / np.maximum(mix, 1), np.inf).min(0, initial=np.inf)
                odd = (room - mix * np.minimum(fits, 1e9)).clip(0) * (mix > 0)
                free = (room - (1 - trust) * odd) * group
                yield from zip(free + leaving * group, free.sum(1), strict=True)

        spreads = state.spec.balance.spread_replicas
        kept = (usable & (zones == each) for each in np.unique(zones[usable])) if spreads else ()
        firm = [(1.0 * usable, usable.sum() - 1.0), *((1.0 * each, each.sum() - 1.0) for each in kept)]
        firm += limits(pools.family_of, 1)
        likely = list(limits(pools.family_of, _TRUST_IN_ODD_ROOM if each_below_the_ceiling else 1))
        # Replicas that are spread mostly keep to their zones.
        zonal = limits(pools.family_of * (zones.max(initial=0) + 1) + zones, 1) if spreads else ()
        prices, slacks = zip(*firm, *likely, *zonal, strict=True)
        self._firm, self._likely = slice(len(firm)), slice(len(firm), len(firm) + len(likely))
        self._prices: Floats = np.array(prices)
        self._slack: Floats = np.maximum(slacks, 0) + 1e-6
        self._load: Floats = state.loads.load.mean(0)

    def allows(self, nodes: Collection[int]) -> bool:
        return bool((self._prices[self._firm, list(nodes)].sum(1) <= self._slack[self._firm]).all())

    def most_of(self, order: Iterable[int], *, across_zones: bool = False) -> list[int]:
        rows = self._firm if across_zones else slice(None)
        left, taken = self._slack[rows].copy(), []
        for node in order:
            if (self._prices[rows, node] <= left).all():
                left -= self._prices[rows, node]
                taken.append(node)
        return taken

    def ranked(self, candidates: list[int]) -> list[int]:
        """So that `most_of` takes as many as it can. The limit that binds decides which nodes are small."""
        nodes = np.array(candidates, np.int64)
        shares = (self._prices[self._likely, nodes] / self._slack[self._likely, None]).clip(0, 1)
        weights, best, most = np.ones(len(shares)), nodes, -1
        for _ in range(_REWEIGHINGS):
            costs = (weights @ shares) * (1 + _WEIGHT_OF_THE_LOAD * self._load[nodes])
            places = np.argsort(costs.round(12), kind="stable")
            if (count := len(self.most_of(nodes[places].tolist()))) > most:
                best, most = nodes[places], count
            used = shares[:, places[: count + 1]].sum(1)
            weights *= (used / max(used.max(initial=0), 1e-9)) ** 2
        order: list[int] = best.tolist()
        return order

    def sets_of(self, count: int, order: list[int]) -> Iterator[tuple[int, ...]]:
        """Those that the sums allow, beginning with the first nodes of the order."""
        return filter(self.allows, islice(combinations(order, count), _SETS_LOOKED_AT))
