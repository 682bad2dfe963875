"""The nodes of each pool carry the same share of requests, of usage, or of both."""

import numpy as np

from kube_rebalancer.model.policy.spec import Mode
from kube_rebalancer.planning.goals.goal import Effect, Goal
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.loads import EPSILON
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.scheduler.arrays import Ints


class Balance(Goal):
    purpose = Purpose.IMBALANCE
    objection = None
    evens_out = yields_to_illness = True

    @classmethod
    def is_on(cls, state: ClusterState) -> bool:
        return state.spec.balance.mode == Mode.SPREAD

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        """A move helps if it lowers the squares, across a gap beyond the tolerance, and widens no gap."""
        loads, source = self.state.loads, candidate.source
        leaving = arriving = loads.sizes(candidate.shape, candidate.pod)
        if candidate.mobility.replacement is not candidate.shape:
            arriving = loads.sizes(candidate.mobility.replacement, candidate.pod)
        here, there = loads.load[:, source, None], loads.load.take(at, 1)
        left, arrived = (
            here - leaving * loads.inverse[:, source, None],
            there + arriving * loads.inverse.take(at, 1),
        )
        high, low = loads.extremes(self.state.pools.of(source))
        gaps, widest = (np.maximum(high, arrived) - np.minimum(low, left)).max(0), (high - low).max()
        if (focus := self.state.focus) and focus.is_minor:
            return np.where(gaps > max(widest, loads.tolerance) + EPSILON, 1, 0)
        out, into = (here + left) * leaving, (there + arrived) * arriving
        gains = (out - into) * loads.weight[:, source, None]
        gain = gains.sum(0)
        harms = (gaps > widest + EPSILON) | (gain < -EPSILON)
        sure = gains > EPSILON
        if loads.usage and not harms.all():
            sure = loads.beyond_noise(leaving, arriving, source, at)[:, 0]
        helps = ((here - loads.low.take(at, 1) > tolerance) & sure).any(0) & (gain > EPSILON)
        return np.where(harms, 1, -1 * helps)

    def cost(self, pool: Pool) -> tuple[float, ...]:
        """The imbalance, and then the sum of requested² / allocatable."""
        loads = self.state.loads
        load, inverse = loads.load[:, pool.nodes], loads.inverse[:, pool.nodes]
        squares = load * load * loads.weight[:, pool.nodes] / np.where(inverse > 0, inverse, 1)
        return round(float(loads.gaps(pool).max()), 12), round(float(squares.sum()), 12)
