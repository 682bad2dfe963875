"""As few nodes as possible hold pods, so that an autoscaler can remove the rest."""

from collections.abc import Iterator

import numpy as np

from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node
from kube_rebalancer.model.policy.spec import Mode, Strategy
from kube_rebalancer.planning.goals.goal import Effect, Goal, Objection, Project
from kube_rebalancer.planning.goals.tight_packing import TightPacking
from kube_rebalancer.planning.output.findings import Findings, KeptNode, Packing
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.planning.state.spare_room import NO_ROOM, SpareRoom, cannot_leave
from kube_rebalancer.scheduler.arrays import Ints, Mask

_NOT_REACHED = Refusal(Reason.MOVE_LIMIT, "the plan reached limits.maxMoves first")


class PackLimits(Goal):
    """Ranks above preferences and replica spread, or they would fill the empty nodes again."""

    purpose = Purpose.PACKING
    objection = Objection(Reason.WOULD_UNPACK, "which is empty, or would be above balance.packPoints")

    @classmethod
    def is_on(cls, state: ClusterState) -> bool:
        return state.spec.balance.mode == Mode.PACK

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        return 1 * _unpacks(self.state, candidate, at)


class Pack(Goal):
    purpose = Purpose.PACKING
    objection = None
    before_spreading = True

    def __init__(self, state: ClusterState) -> None:
        super().__init__(state)
        self._occupied_at_start = state.loads.occupied
        self._refusals: dict[int, Refusal] = {}

    @classmethod
    def is_on(cls, state: ClusterState) -> bool:
        return PackLimits.is_on(state)

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        focus = self.state.focus
        if not (focus and self.is_in_focus):
            return None
        return np.where(_unpacks(self.state, candidate, at) | focus.nodes[at], 1, -1)

    def cost(self, pool: Pool) -> tuple[float, ...]:
        return (int(np.count_nonzero(self.state.loads.occupied & pool.family)),)

    def projects(self, movable: Movable) -> Iterator[Project]:
        """The nodes are chosen as a set, so that none of them takes the pods of another."""
        for family in {pool.family.tobytes(): pool.family for pool in self.state.pools.pools}.values():
            yield from self._projects_in(family, movable)

    def _projects_in(self, family: Mask, movable: Movable) -> Iterator[Project]:
        state, in_use = self.state, family & self.state.loads.occupied
        found = {node: self._leaving(node, movable) for node in np.flatnonzero(in_use).tolist()}
        leaving = {node: pods for node, pods in found.items() if isinstance(pods, list) and pods}
        if not leaving:
            return
        sums = SpareRoom(state, in_use, each_below_the_ceiling=True)
        order = sums.ranked(list(leaving))
        steered = [node for node in order if state.steering and all(map(_is_steerable, leaving[node]))]
        chosen, destinations = TightPacking(state, family, leaving).best(sums, steered)
        chosen = chosen or sums.most_of(steered)
        for place, node in enumerate(dict.fromkeys((*chosen, *order))):
            if isinstance(pods := self._leaving(node, movable), list) and pods:
                pods.sort(key=lambda each: (-state.loads.bulk(each.shape, each.source), each.pod.key))
                yield Project(node, pods, chosen[place + 1 :], destinations)

    def note_refusal(self, project: Project, candidate: Candidate, why: Refusal) -> None:
        self._refusals[project.node] = cannot_leave(candidate.pod, why)

    def report(self, findings: Findings, movable: Movable) -> None:
        pooled, names = self.state.pools.pooled, self.state.ledger.table.names
        before, after = self._occupied_at_start, self.state.loads.occupied
        kept = []
        for node in np.flatnonzero(pooled & after).tolist():
            found = self._leaving(node, movable)
            why = found if isinstance(found, Refusal) else self._refusals.get(node, _NOT_REACHED)
            kept.append(KeptNode(names[node], why.reason, why.message))
        freed, empty = (
            [names[n] for n in np.flatnonzero(pooled & ~after & each)] for each in (before, ~before)
        )
        findings.packing = Packing(freed, empty, kept)

    def _leaving(self, node: int, movable: Movable) -> list[Candidate] | Refusal:
        pods = [pod for pod in self.state.ledger.pods_on[node].values() if not belongs_to_its_node(pod)]
        return NO_ROOM if pods and not self._is_there_room(node, pods) else movable.all_on(node)

    def _is_there_room(self, node: int, pods: list[Pod]) -> bool:
        loads = self.state.loads
        others = self.state.pools.of(node).family & loads.occupied & (np.arange(len(loads.occupied)) != node)
        inverse = loads.inverse[:, others]
        spare = np.maximum((loads.ceiling or 1) - loads.load[:, others], 0) / np.where(
            inverse > 0, inverse, np.inf
        )
        return bool(others.any() and (loads.size_matrix(pods).sum(1) <= spare.sum(1)).all())


def _is_steerable(candidate: Candidate) -> bool:
    return candidate.mobility.strategies[0] == Strategy.SURGE and candidate.mobility.workload.steerable


def _unpacks(state: ClusterState, candidate: Candidate, at: Ints) -> Mask:
    loads, sizes = state.loads, state.loads.sizes(candidate.mobility.replacement)
    above = (loads.load.take(at, 1) + sizes * loads.inverse.take(at, 1) > (loads.ceiling or 1)) & (sizes > 0)
    unpacks: Mask = above.any(0) | ~loads.occupied[at]
    return unpacks
