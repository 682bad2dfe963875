"""The nodes of each pool carry the same share of requests."""

from collections.abc import Collection

import numpy as np

from kube_rebalancer.planning.goals.goal import Effect, Goal
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose
from kube_rebalancer.planning.state.loads import EPSILON
from kube_rebalancer.scheduler.arrays import Ints
from kube_rebalancer.scheduler.shape import Shape


class Balance(Goal):
    purpose = Purpose.IMBALANCE
    objection = None

    def offenders(self, shape: Shape, nodes: list[int]) -> Collection[int]:
        """No pod is at fault: any on a full node would serve."""
        return ()

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        gains, narrows = self.state.loads.effect(
            candidate.shape, candidate.mobility.replacement, candidate.source, at
        )
        return np.where(narrows & (gains > EPSILON), -1, gains < -EPSILON)
