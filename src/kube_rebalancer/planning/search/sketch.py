"""Finds the order of moves that ends with the narrowest gap, in a sketch of one pool.

The best next move can lead to a poor end: where pinned pods hold one node high in memory, the empty
nodes need the pods that are heavy in memory, and each pod moves only once. The sketch knows loads and
the scores that depend on them, takes everything else as fixed, and moves one pod of each workload.
That makes it quick enough to follow many orders at once. The judge still rules on every move.
"""

from typing import NamedTuple

import numpy as np

from kube_rebalancer.model.quantity import CPU, MEMORY
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.search.judge import Judge, Verdict
from kube_rebalancer.planning.state.loads import EPSILON, strain
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask
from kube_rebalancer.scheduler.forecast import rank
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.scores import resource_scores
from kube_rebalancer.scheduler.shape import Shape

MOST_PAIRS = 4000
"""Of a pod and a node. Beyond this, too few orders could be followed for it to be worth the time."""
_MOST_ORDERS = 64
_CELLS_PER_STEP = 32_000
_CELLS_PER_PROPOSAL = 6000
# A restart must narrow the gap by this much.
_PRICE_OF_A_MOVE = 0.002

Suggestion = tuple[Candidate, int]


class _Orders(NamedTuple):
    """The orders that are still followed. Matrices are by resource, order and node."""

    moves: list[tuple[tuple[int, int], ...]]
    requested: Floats
    load: Floats
    unmoved: Mask
    gain: Floats


class Sketch:
    def __init__(self, ledger: Ledger, judge: Judge, pool: Pool, candidates: list[Candidate]) -> None:
        self._judge, self._pool, self._candidates = judge, pool, candidates
        table, loads = ledger.table, judge.loads
        self._allocatable = np.array([table.divisor(CPU), table.divisor(MEMORY)], np.float64)
        self._requested = np.array([ledger.requested[CPU], ledger.requested[MEMORY]], np.float64)
        self._assumed = np.array(ledger.scored) - self._requested
        self._requests = np.array([_requests(each.shape) for each in candidates]).T
        self._sizes = np.array([loads.sizes(each.shape) for each in candidates]).T
        self._sources = np.array([each.source for each in candidates])
        workloads = [each.mobility.workload.key for each in candidates]
        self._workloads = np.unique(workloads, return_inverse=True)[1]
        # Many pods are of one size, and what depends on size alone is worked out once for them.
        _, self._samples, self._sample_of = np.unique(
            np.vstack((self._requests, self._sizes)), axis=1, return_index=True, return_inverse=True
        )
        self._mean = loads.load[:, pool.nodes].mean(1)[:, None, None]
        shapes = [each.mobility.replacement for each in candidates]
        by_shape = {shape: self._other_scores(ledger, shape) for shape in dict.fromkeys(shapes)}
        self._fixed_scores = np.array([by_shape[shape] for shape in shapes])
        everywhere = np.arange(table.size)
        harmless = np.array([judge.weigh(each, everywhere)[0] <= Verdict.NO_GAIN for each in candidates])
        self._welcome = (
            harmless & pool.mask & ~judge.destinations.barred(candidates[0].mobility.strategies[0])
        )
        self._width = min(_MOST_ORDERS, _CELLS_PER_STEP // self._welcome.size)
        if judge.steering:
            self._fixed_scores = np.where(self._welcome & np.isfinite(self._fixed_scores), 0, -np.inf)
        judge.charge((len(candidates) + len(by_shape)) // 2)

    def best_order(self, credit: float) -> list[Suggestion]:
        """`credit` is the gain so far. No move may spend it all, so that stopping anywhere is no loss."""
        loads, unmoved = self._judge.loads, np.ones((1, len(self._candidates)), np.bool_)
        orders = _Orders([()], self._requested[:, None], loads.load[:, None], unmoved, np.array([credit]))
        best, lowest = orders.moves[0], np.inf
        while orders.moves and (least := len(orders.moves[0]) * _PRICE_OF_A_MOVE) + loads.tolerance < lowest:
            costs = np.maximum(self._gaps(orders.load), loads.tolerance) + least
            if costs.min() < lowest:
                best, lowest = orders.moves[costs.argmin()], costs.min()
            orders = self._extend(orders)
        return [(self._candidates[pod], node) for pod, node in best]

    def _other_scores(self, ledger: Ledger, shape: Shape) -> Floats:
        ranking, after = rank(ledger, shape), self._requested + _requests(shape)[:, None]
        by_load = resource_scores(after + self._assumed, after, self._allocatable)
        return np.where(ranking.feasible, ranking.scores - by_load, -np.inf)

    def _gaps(self, load: Floats) -> Floats:
        gaps: Floats = np.ptp(load[:, :, self._pool.nodes], axis=2).max(0)
        return gaps

    def _landings(self, orders: _Orders) -> tuple[Ints, Mask]:
        """By order and pod: where its replacement would land, and whether that is sure and harmless."""
        after = orders.requested[:, :, None] + self._requests[:, None, self._samples, None]
        allocatable = self._allocatable[:, None, None]
        if self._judge.steering:
            deviation = (orders.load - self._mean)[:, :, None]
            added = self._sizes[:, None, self._samples, None] * self._judge.loads.inverse[:, None, None]
            by_size = strain(deviation) - strain(deviation + added)
        else:
            by_size = resource_scores(after + self._assumed[:, None, None], after, allocatable)
        by_size[(after > allocatable).any(0)] = -np.inf
        scores = self._fixed_scores + by_size.take(self._sample_of.ravel(), 1)
        self._judge.charge(scores.size // _CELLS_PER_PROPOSAL + 1)
        landings = scores.argmax(2)
        top = np.take_along_axis(scores, landings[:, :, None], 2)[:, :, 0]
        # In a tie, the first best node is not the last.
        sure = self._judge.steering or landings + scores[:, :, ::-1].argmax(2) == scores.shape[2] - 1
        return landings, sure & np.isfinite(top) & self._welcome[np.arange(len(self._candidates)), landings]

    def _extend(self, orders: _Orders) -> _Orders:
        """Each order by each move, keeping the most promising."""
        loads = self._judge.loads
        landings, possible = self._landings(orders)
        order, pod = np.nonzero(possible & orders.unmoved)
        source, destination, each = self._sources[pod], landings[order, pod], np.arange(len(pod))
        load, size = orders.load[:, order], self._sizes[:, pod]
        leaving, arriving = size * loads.inverse[:, source], size * loads.inverse[:, destination]
        slope = 2 * (load[:, each, source] - load[:, each, destination]) - leaving - arriving
        gain = orders.gain[order] + (slope * size * loads.weight[:, source]).sum(0)
        load[:, each, source] -= leaving
        load[:, each, destination] += arriving
        promise = strain(load[:, :, self._pool.nodes] - self._mean).sum(1) + self._gaps(load) ** 2
        # Orders that look exactly alike are the same moves in another sequence.
        viable = np.flatnonzero(gain > EPSILON)
        kept = viable[np.unique(promise[viable].round(12), return_index=True)[1][: self._width]]
        order, pod, source, destination = order[kept], pod[kept], source[kept], destination[kept]
        requested, each = orders.requested[:, order], np.arange(len(kept))
        requested[:, each, source] -= self._requests[:, pod]
        requested[:, each, destination] += self._requests[:, pod]
        steps = zip(order.tolist(), pod.tolist(), destination.tolist(), strict=True)
        return _Orders(
            [(*orders.moves[before], (moved, to)) for before, moved, to in steps],
            requested,
            load[:, kept],
            orders.unmoved[order] & (self._workloads != self._workloads[pod, None]),
            gain[kept],
        )


def _requests(shape: Shape) -> Floats:
    return np.array([shape.requests.get(CPU, 0), shape.requests.get(MEMORY, 0)], np.float64)
