"""As few nodes as possible hold pods, so that an autoscaler can remove the rest."""

from collections.abc import Iterator

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node
from kube_rebalancer.model.policy.spec import Mode
from kube_rebalancer.planning.goals.goal import Effect, Goal, Objection, Project
from kube_rebalancer.planning.output.findings import Findings, KeptNode, Packing
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.scheduler.arrays import Ints, Mask

_NO_ROOM = Refusal(Reason.NODE_KEPT, "the other nodes have too little room below balance.packPoints")
_TAKES_PODS = Refusal(Reason.NODE_KEPT, "it takes pods from other nodes")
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
        return np.where(_unpacks(self.state, candidate, at), 1, -1) if self.is_in_focus else None

    def cost(self, pool: Pool) -> tuple[float, ...]:
        return (int(np.count_nonzero(self.state.loads.occupied & pool.family)),)

    def projects(self, movable: Movable) -> Iterator[Project]:
        """The emptiest nodes first, and of each the largest pods."""
        loads, occupied = self.state.loads, self.state.loads.occupied & self.state.pools.pooled
        for node in np.argsort(loads.load.sum(0).round(12), kind="stable").tolist():
            if occupied[node] and isinstance(pods := self._leaving(node, movable), list) and pods:
                pods.sort(key=lambda each: (-loads.bulk(each.shape, each.source), each.pod.key))
                yield Project(node, pods)

    def note_refusal(self, project: Project, candidate: Candidate, why: Refusal) -> None:
        self._refusals[project.node] = _about(candidate.pod, why)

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
        state = self.state
        pods = [pod for pod in state.ledger.pods_on[node].values() if not belongs_to_its_node(pod)]
        if pods and not self._is_there_room(node, pods):
            return _NO_ROOM
        if state.ledger.table.nodes[node].metadata.annotations.get(names.SCALE_DOWN_DISABLED) == "true":
            return Refusal(Reason.OPTED_OUT, f"it is annotated {names.SCALE_DOWN_DISABLED}")
        found = [candidate for pod in pods if (candidate := movable.of(pod))]
        if len(found) == len(pods):
            return found
        assessed = (
            (pod, movable.candidates.assess(pod)) for pod in pods if pod.uid not in movable.settled_pods
        )
        refusals = [
            (pod, why)
            for pod, each in assessed
            if (why := each if isinstance(each, Refusal) else each.waiting)
        ]
        return (
            _about(*min(refusals, key=lambda each: (each[1].temporary, each[0].key)))
            if refusals
            else _TAKES_PODS
        )

    def _is_there_room(self, node: int, pods: list[Pod]) -> bool:
        loads = self.state.loads
        others = self.state.pools.of(node).family & loads.occupied & (np.arange(len(loads.occupied)) != node)
        inverse = loads.inverse[:, others]
        spare = np.maximum((loads.ceiling or 1) - loads.load[:, others], 0) / np.where(
            inverse > 0, inverse, np.inf
        )
        return bool(others.any() and (loads.size_matrix(pods).sum(1) <= spare.sum(1)).all())


def _unpacks(state: ClusterState, candidate: Candidate, at: Ints) -> Mask:
    loads, sizes = state.loads, state.loads.sizes(candidate.mobility.replacement)
    above = (loads.load.take(at, 1) + sizes * loads.inverse.take(at, 1) > (loads.ceiling or 1)) & (sizes > 0)
    unpacks: Mask = above.any(0) | ~loads.occupied[at]
    return unpacks


def _about(pod: Pod, why: Refusal) -> Refusal:
    return why._replace(message=f"{pod.namespace}/{pod.name} cannot leave: {why.message}")
