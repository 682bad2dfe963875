"""The nodes of each pool carry the same share of requests."""

from collections.abc import Collection

import numpy as np

from kube_rebalancer.planning.goals.goal import Effect, Goal
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose
from kube_rebalancer.planning.state.loads import EPSILON
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.scheduler.arrays import Ints
from kube_rebalancer.scheduler.shape import Shape


class Balance(Goal):
    purpose = Purpose.IMBALANCE
    objection = None

    def offenders(self, shape: Shape, nodes: list[int]) -> Collection[int]:
        """No pod is at fault: any on a full node would serve."""
        return ()

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        """A move helps if it lowers the squares, across a gap beyond the tolerance, and widens no gap."""
        loads, source = self.state.loads, candidate.source
        leaving, arriving = loads.sizes(candidate.shape), loads.sizes(candidate.mobility.replacement)
        here, there = loads.load[:, source, None], loads.load.take(at, 1)
        left, arrived = (
            here - leaving * loads.inverse[:, source, None],
            there + arriving * loads.inverse.take(at, 1),
        )
        gains = ((here + left) * leaving - (there + arrived) * arriving) * loads.weight[:, source, None]
        apart = here - loads.low.take(at, 1) > tolerance
        high, low = loads.extremes(self.state.pools.of(source))
        widens = (np.maximum(high, arrived) - np.minimum(low, left)).max(0) > (high - low).max() + EPSILON
        gain = gains.sum(0)
        helps = (apart & (gains > EPSILON)).any(0) & (gain > EPSILON)
        return np.where(widens | (gain < -EPSILON), 1, -1 * helps)

    def cost(self, pool: Pool) -> tuple[float, ...]:
        """The imbalance, and then the sum of requested² / allocatable."""
        loads = self.state.loads
        load, inverse = loads.load[:, pool.nodes], loads.inverse[:, pool.nodes]
        squares = load * load * loads.weight[:, pool.nodes] / np.where(inverse > 0, inverse, 1)
        return round(float(loads.gaps(pool).max()), 12), round(float(squares.sum()), 12)
