"""No node or zone holds more than an even share of a workload's replicas."""

from collections import defaultdict
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.planning.goals.goal import Effect, Goal, Objection
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose, Reason
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.scheduler.arrays import Ints, Mask
from kube_rebalancer.scheduler.nodes import Placement
from kube_rebalancer.scheduler.shape import Shape


class Layout(NamedTuple):
    by_node: dict[int, int]
    by_zone: dict[int, int]
    node_share: int
    zone_share: int

    @property
    def is_uneven(self) -> bool:
        return max(self.by_node.values()) > self.node_share or max(self.by_zone.values()) > self.zone_share


class ReplicaSpread(Goal):
    purpose = Purpose.REPLICA_SPREAD
    objection = Objection(Reason.WOULD_CROWD_REPLICAS, "whose node or zone has its share of the replicas")
    yields_to_illness = True

    def __init__(self, state: ClusterState) -> None:
        super().__init__(state)
        self._ledger, self._platforms, self._pools = state.ledger, state.platforms, state.pools
        self._zones = state.ledger.table.topology(names.ZONE)
        self._zone_of: list[int] = self._zones.domain.tolist()
        self._family_of: list[int] = state.pools.family_of.tolist()
        self._usable: dict[tuple[Placement, int, int, bytes], tuple[int, int]] = {}

    def offenders(self, shape: Shape, nodes: list[int]) -> Collection[int]:
        if not self.state.spec.balance.spread_replicas:
            return ()
        pooled = {
            self._family_of[node]: node
            for node in sorted(self._replicas(shape))
            if node not in self._pools.excluded
        }
        layouts = (self._layout(shape, node) for node in pooled.values())
        uneven = (each for each in layouts if each.is_uneven)
        return {node for layout in uneven for node in layout.by_node if self._relief(layout, node)}

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        if not self.state.spec.balance.spread_replicas:
            return None
        shape, source = candidate.shape, candidate.source
        layout = self._layout(shape, source)
        relief = self._relief(layout, source)
        layout.by_zone[self._zone_of[source]] -= 1
        full_zones = np.zeros(len(self._zones.values) + 1, np.int64)
        full_zones[[zone for zone, count in layout.by_zone.items() if count >= layout.zone_share]] = 1
        full_nodes = self._ledger.table.zeros()
        full_nodes[[node for node, count in layout.by_node.items() if count >= layout.node_share]] = 1
        return full_zones[self._zones.domain[at]] + full_nodes[at] - relief

    def _replicas(self, shape: Shape) -> dict[int, int]:
        return self._ledger.replicas[shape.sample.owner.uid] if shape.sample.owner else {}

    def _relief(self, layout: Layout, node: int) -> int:
        return (layout.by_node[node] > layout.node_share) + (
            layout.by_zone[self._zone_of[node]] > layout.zone_share
        )

    def _in_use(self) -> Mask | None:
        """In Pack, replicas are spread over the nodes that stay, but still over all zones."""
        if not self.state.loads.ceiling:
            return None
        in_use, focus = self.state.loads.occupied, self.state.focus
        return in_use & ~focus.nodes if focus and focus.purpose == Purpose.PACKING else in_use

    def _layout(self, shape: Shape, source: int) -> Layout:
        family = self._family_of[source]
        by_node = {
            node: count for node, count in self._replicas(shape).items() if self._family_of[node] == family
        }
        by_zone: dict[int, int] = defaultdict(int)
        for node, count in by_node.items():
            by_zone[self._zone_of[node]] += count
        runnable = self._platforms.known_to_run(shape, source)
        in_use = self._in_use()
        key = shape.placement, family, id(runnable), b"" if in_use is None else in_use.tobytes()
        if key not in self._usable:
            usable = shape.placement.allowed & self._pools.of(source).family & runnable
            zones = np.count_nonzero(self._zones.present(usable))
            nodes = np.count_nonzero(usable if in_use is None else usable & in_use)
            self._usable[key] = max(int(nodes), 1), max(int(zones), 1)
        total = sum(by_zone.values())
        per_node, per_zone = (-(-total // places) for places in self._usable[key])
        return Layout(by_node, by_zone, per_node, per_zone)
