"""Chooses the most nodes that the rest can do without. Each choice is drained on paper."""

from collections import Counter
from collections.abc import Collection, Iterator
from itertools import chain

import numpy as np
from msgspec.structs import replace

from kube_rebalancer.model.policy.spec import EmptyDirs, Mode, Policy, Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.drain.request import DrainRequest
from kube_rebalancer.planning.maintenance.waves import Trial, Waves
from kube_rebalancer.planning.output.findings import KeptNode, Savings
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.savings import savings_of
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.spare_room import NO_ROOM, SpareRoom, cannot_leave

# Counted in work, so that the same cluster gets the same choice.
_PLACEMENTS = 8000
_WORK_OF_A_TRIAL = 10
_CONTROL_PLANE = Refusal(Reason.NODE_KEPT, "it is a control-plane node")
_NO_SURGE = Refusal(Reason.NO_FIT, "its replacement would find no room while it still runs")


def choose_spare(
    snapshot: Snapshot, policy: Policy, situation: Situation, request: DrainRequest
) -> tuple[list[str], Savings]:
    """Nobody needs these nodes gone, so every pod that a rebalance would leave keeps its node."""
    choice = _Choice(snapshot, policy, situation, request)
    nodes = choice.largest()
    return sorted(choice.names[each] for each in nodes), choice.savings(nodes)


class _Choice:
    def __init__(
        self, snapshot: Snapshot, policy: Policy, situation: Situation, request: DrainRequest
    ) -> None:
        spec, self._waves = policy.spec, Waves(snapshot, policy, situation, request, ())
        protect = (
            replace(spec.protect, empty_dir=EmptyDirs.NONE) if request.delete_emptydir_data else spec.protect
        )
        spec = replace(spec, balance=replace(spec.balance, mode=Mode.PACK), protect=protect)
        state = ClusterState(self._waves.ledger, spec, situation)
        table, selected, movable = state.ledger.table, request.nodes_in(snapshot), Movable(state)
        self.names, self._index = table.names, table.index
        self._sums = SpareRoom(state, state.pools.pooled, each_below_the_ceiling=False)
        self._kept: dict[int, Refusal] = {}
        self._candidates: dict[str, Candidate] = {}
        eligible = [
            each for each in np.flatnonzero(state.pools.pooled).tolist() if self.names[each] in selected
        ]
        for node in eligible:
            found = _CONTROL_PLANE if table.nodes[node].role == "control-plane" else movable.all_on(node)
            if isinstance(found, Refusal):
                self._kept[node] = found
            else:
                self._candidates |= {each.pod.uid: each for each in found}
        self._emptiest_first = sorted(eligible, key=state.loads.load.sum(0).__getitem__)
        ranked = self._sums.ranked([each for each in eligible if each not in self._kept])
        evictions = Counter(
            e.source for e in self._candidates.values() if e.mobility.strategies[0] != Strategy.SURGE
        )
        orders = (
            sorted(ranked, key=lambda each: (state.loads.occupied[each], evictions[each])),
            sorted(ranked, key=state.loads.occupied.__getitem__),
            ranked,
        )
        self._order = max(orders, key=lambda each: len(self._sums.most_of(each)))
        self._work_left = _PLACEMENTS
        self._best: Trial | None = None

    def largest(self) -> list[int]:
        nodes = self._some()
        while larger := next(filter(self._holds, self._one_more(nodes)), None):
            nodes = larger
        return nodes

    def savings(self, nodes: list[int]) -> Savings:
        rest = [each for each in self._emptiest_first if each not in nodes]
        fitting = (each for each in rest if self._sums.allows([*nodes, each]) and each in self._kept)
        reasons = chain(((each, self._kept[each]) for each in fitting), ((each, NO_ROOM) for each in rest))
        next_node = next((KeptNode(self.names[each], why.reason, why.message) for each, why in reasons), None)
        if self._best:
            self._waves.carry_out(self._best)
        return savings_of(self._waves.ledger, [self.names[each] for each in nodes], next_node)

    def _some(self) -> list[int]:
        """From as many as the sums allow, it leaves out troubled nodes until the rest can go."""
        order, most = self._order, len(self._order)
        while (nodes := self._sums.most_of(order)[:most]) and (troubled := self._troubled(nodes)):
            worst = [each for each in nodes if each in troubled][len(troubled) // 2 :]
            order = [each for each in order if each not in worst]
            most = len(nodes) - (
                len(worst) // 2 if self._work_left > 0 else max(len(worst), len(nodes) // 20)
            )
        return nodes

    def _one_more(self, nodes: list[int]) -> Iterator[list[int]]:
        added = ([*nodes, each] for each in self._order if each not in nodes)
        for larger in chain(
            filter(self._sums.allows, added), self._sums.sets_of(len(nodes) + 1, self._order)
        ):
            if self._work_left <= 0:
                return
            yield list(larger)

    def _holds(self, nodes: Collection[int]) -> bool:
        return not self._troubled(nodes)

    def _troubled(self, nodes: Collection[int]) -> set[int]:
        trial = self._waves.try_out([self.names[each] for each in nodes])
        simulation, found = trial.simulation, dict[int, Refusal]()
        self._work_left -= len(trial.pods) + _WORK_OF_A_TRIAL
        for pod in (each.pod for each in simulation.departures):
            may_be_evicted = Strategy.EVICT in self._candidates[pod.uid].mobility.strategies
            is_short = pod.uid in simulation.awaiting_nodes or (
                pod.uid in simulation.evicted and not may_be_evicted
            )
            if why := simulation.troubles.get(pod.uid) or (_NO_SURGE if is_short else None):
                found.setdefault(self._index[pod.node], cannot_leave(pod, why))
        self._kept |= found
        self._best = self._best if found else trial
        return set(found)
