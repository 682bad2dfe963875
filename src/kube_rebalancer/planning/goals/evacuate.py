"""No pod runs on a node that is being drained, or that has a taint which it does not tolerate."""

from collections.abc import Collection

import numpy as np

from kube_rebalancer.model.policy.spec import Occasion
from kube_rebalancer.planning.goals.goal import Effect, Goal, Objection
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose, Reason
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.scheduler.arrays import Ints, Mask
from kube_rebalancer.scheduler.nodes import Placement
from kube_rebalancer.scheduler.shape import Shape


class Evacuate(Goal):
    purpose = Purpose.EVACUATION
    objection = Objection(Reason.WOULD_RETURN, "which is being drained", "Drop its toleration of the cordon.")
    crosses_pools = True

    def __init__(self, state: ClusterState) -> None:
        super().__init__(state)
        self._table = table = state.ledger.table
        self._leaving = np.array([name in state.situation.leaving for name in table.names], np.bool_)
        self._by_placement: dict[Placement, Mask] = {}

    @classmethod
    def is_on(cls, state: ClusterState) -> bool:
        return bool(state.situation.leaving) or Occasion.TAINT in state.spec.evacuate.when

    def offenders(self, shape: Shape, nodes: list[int]) -> Collection[int]:
        to_leave = self._to_leave(shape)
        return [node for node in nodes if to_leave[node]]

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        here = self._to_leave(candidate.shape)[candidate.source]
        return self._to_leave(candidate.mobility.replacement)[at].astype(np.int64) - int(here)

    def _to_leave(self, shape: Shape) -> Mask:
        if Occasion.TAINT not in self.state.spec.evacuate.when:
            return self._leaving
        if shape.placement not in self._by_placement:
            to_leave, tolerations = self._leaving.copy(), shape.sample.spec.tolerations
            for taints, nodes in self._table.taint_groups:
                if any(
                    each.hard and not each.passing and not each.tolerated_by(tolerations) for each in taints
                ):
                    to_leave[nodes] = True
            self._by_placement[shape.placement] = to_leave
        return self._by_placement[shape.placement]
