"""Keeps, of ever longer plans, the first to reach each whole point of imbalance.

The tolerance only says at which rung to stop. So a tighter one passes the plan of every looser one on
its way down, and cannot end above it.
"""

import math

import numpy as np

from kube_rebalancer.planning.search.pool_arrays import Moves, PoolArrays
from kube_rebalancer.scheduler.arrays import Floats

_MOVES_FOR_A_POINT = 3
_NEAR = 0.03
_UNREACHED = 10**9


def rungs_of(gaps: Floats) -> Floats:
    return np.ceil(100 * gaps - 1e-7)


class ShortestPlans:
    def __init__(
        self, arrays: PoolArrays, goal: int, *, most_moves: float = math.inf, floor: int = 0
    ) -> None:
        self.floor = floor
        self.plans: list[Moves] = []
        self.rung = _UNREACHED
        self._arrays = arrays
        self._goal = goal
        self._most_moves = most_moves
        self._price = math.inf
        """The moves that one more point is worth."""

    @property
    def best(self) -> Moves:
        return self.plans[-1] if self.plans else ()

    @property
    def is_at_goal(self) -> bool:
        return self.rung <= self._goal

    @property
    def worth_a_point(self) -> float:
        """The longest plan that would be taken for standing one rung lower."""
        return len(self.best) + self._price

    def offer(self, moves: Moves, load: Floats) -> None:
        """For a plan that leaves nothing to repair."""
        gap = self._arrays.gap(load)
        points = self.rung - int(rungs_of(gap))
        if points > 0 and len(moves) - len(self.best) <= points * self._price:
            self.plans.append(moves)
            self.rung -= points
            # Where many nodes are about as full or as empty as the extremes, each needs a move first.
            high, low = -np.sort(-load), np.sort(np.where(self._arrays.offered, load, np.inf))
            self._price = _MOVES_FOR_A_POINT + (high - low > gap - _NEAR).sum(1).max()

    def wants(self, move_count: int, *, unfinished: bool = False) -> bool:
        """Whether a plan this long is worth looking for."""
        in_reach = unfinished or move_count <= len(self.best) + self._price + _MOVES_FOR_A_POINT
        return (
            self.rung > max(self._goal, int(rungs_of(self._arrays.least_gap)))
            and in_reach
            and move_count <= self._most_moves
        )

    def rungs_to_shorten_on(self) -> range:
        """A shorter plan must stand on one of these, or it could outdo that of a tighter tolerance."""
        highest = self.rung + (self.rung < self._goal)
        return range(highest, self.rung - 1, -1) if len(self.best) > 1 else range(0)
