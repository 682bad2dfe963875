"""One pool as arrays, in which thousands of plans can be tried.

It is exact for loads, and for what each workload's own moves do to the goals and the scheduler. It takes
the other workloads to stay where they are, so the judge still rules on every move.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.values.quantity import CPU, MEMORY
from kube_rebalancer.planning.judge import Judge, old_pod_at_scheduling
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.planning.steps import replacement_for
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask
from kube_rebalancer.scheduler.landing import is_sampled, rank
from kube_rebalancer.scheduler.scores import load_scores
from kube_rebalancer.scheduler.shape import Shape

Move = tuple[int, int]
"""A pod and its destination, by their places in the arrays."""
Moves = tuple[Move, ...]
Scores = NDArray[np.int16]

OUT_OF_THE_QUESTION = 127
_UNFIT = -10_000
_PRECEDENCE = 1e5
"""No goal's effect comes near it, so that one number can rank the effects on all of them."""


class NextMoves(NamedTuple):
    """What could come next for one workload, by pod and destination."""

    effect: Floats
    """On the goals that may object: negative for a repair, and infinite for a move that is ruled out."""
    verdicts: NDArray[np.int8]
    scores: Scores
    """The scheduler's, less those that depend on load, and less the best outside the pool."""


class PoolArrays:
    """`books` has a row for each quantity that a move changes, and its last axis is the node."""

    def __init__(self, judge: Judge, pool: Pool, pods: list[Candidate], effort: float) -> None:
        state, ledger, nodes = judge.state, judge.state.ledger, pool.nodes
        self.judge, self.nodes, self.effort = judge, nodes, effort
        self.pods = sorted(pods, key=lambda each: (each.mobility.workload.key, each.pod.name))
        self.source = np.searchsorted(nodes, [each.source for each in self.pods])
        _, starts, self.workload = np.unique(
            [each.mobility.workload.key for each in self.pods], return_index=True, return_inverse=True
        )
        self.homes: Floats = np.eye(len(nodes))[self.source]
        self.neutral = judge.verdicts.neutral
        self._starts = starts
        self.spans = list(map(slice, starts.tolist(), [*starts[1:].tolist(), len(pods)]))
        self.evicted = np.array([each.mobility.strategies[0] != Strategy.SURGE for each in self.pods])

        asked = {name for each in self.pods for name in each.mobility.replacement.held}
        held, balanced = [CPU, MEMORY, *sorted(asked - {CPU, MEMORY})], state.loads.resources
        rows = (*ledger.scored, *(ledger.requested[n] for n in held), *(ledger.staying[n] for n in balanced))
        self.books: Floats = np.array(rows, np.float64)[:, nodes]
        self._held, self._balanced = slice(2, 2 + len(held)), slice(2 + len(held), None)
        self._room = np.array([ledger.table.allocatable(name)[nodes] for name in held], np.float64)
        self.inverse, self.weight = state.loads.inverse[:, nodes], state.loads.weight[:, nodes[:1]]
        self.offered: Mask = self.inverse > 0

        def sizes(shape: Shape) -> tuple[int, ...]:
            settled = (shape.requests.get(name, 0) for name in balanced)
            return *shape.scored, *(shape.held.get(name, 0) for name in held), *settled

        old, new = [each.shape for each in self.pods], [each.mobility.replacement for each in self.pods]
        self.leaving, self.arriving = (np.array(list(map(sizes, each)), float).T for each in (old, new))
        self.size_out, self.size_in = self.leaving[self._balanced], self.arriving[self._balanced]
        self.relief = self.size_out * self.inverse[:, self.source]
        allocatable = (self.offered / np.where(self.offered, self.inverse, 1)).sum(1, keepdims=True)
        self.mean: Floats = self.books[self._balanced].sum(1, keepdims=True) / np.maximum(allocatable, 1)
        pinned = self.load(self.books) - self.relief @ self.homes
        self.least_gap: Floats = np.maximum((pinned - self.mean).max(), 0)
        """No plan can do better, since the other pods stay."""
        # Many pods are of one size, and what depends on size alone is worked out once for them.
        incoming = np.vstack((np.array([each.scored_incoming for each in new]).T, self.arriving[self._held]))
        self._sizes, kinds = np.unique(incoming, axis=1, return_inverse=True)
        self.size_of: Ints = kinds.ravel()
        self._outlooks: dict[tuple[int, Moves], NextMoves] = {}

    def load(self, books: Floats) -> Floats:
        loads: Floats = books[self._balanced] * _beside(self.inverse, books)
        return loads

    def gap(self, load: Floats) -> Floats:
        low = np.where(_beside(self.offered, load), load, np.inf)
        gap: Floats = np.maximum((load.max(-1) - low.min(-1)).max(0), 0)
        return gap

    def least_by_workload(self, values: Floats) -> Floats:
        """For each pod of the last axis, the least value in its workload."""
        least: Floats = np.minimum.reduceat(values, self._starts, -1)[..., self.workload]
        return least

    def fits(self, books: Floats) -> Mask:
        """By the plans of `books`, if it has several, then by size and node."""
        held, wanted = books[self._held][..., None, :], self._sizes[2:]
        sizes = _beside(wanted, books)[..., None]
        fitting: Mask = ((held + sizes <= _beside(self._room, held)) | (sizes == 0)).all(0)
        return fitting

    def load_scores(self, books: Floats) -> Scores:
        """By plan, size and node."""
        sizes, used = self._sizes[:, None, :, None], books[:4, :, None]
        scores = load_scores(self.judge.state.ledger, self.nodes, used=used, wanted=sizes[:4])
        return np.where(self.fits(books), scores, _UNFIT).astype(np.int16)

    def outlook(self, workload: int, moves: Moves = ()) -> NextMoves:
        """After these moves of its own."""
        key = workload, tuple(sorted(moves))
        if key not in self._outlooks:
            ledger, pods = self.judge.state.ledger, self.pods
            arrived = [replacement_for(pods[pod], ledger.table.names[self.nodes[to]]) for pod, to in moves]
            with ledger.supposing(absent=[pods[pod].pod for pod, _ in moves], present=arrived):
                self._outlooks[key] = self._look(self.spans[workload], moves)
        return self._outlooks[key]

    def first_outlook(self) -> NextMoves:
        """Of all workloads."""
        return NextMoves(*map(np.concatenate, zip(*map(self.outlook, range(len(self.spans))), strict=True)))

    def effect_of(self, move: Move, before: Moves) -> float:
        """After these other moves of its workload."""
        workload = int(self.workload[move[0]])
        return float(self.outlook(workload, before).effect[move[0] - self.spans[workload].start, move[1]])

    def _look(self, span: slice, moves: Moves) -> NextMoves:
        verdicts, size = self.judge.verdicts, (span.stop - span.start, len(self.nodes))
        outlook = NextMoves(
            np.full(size, np.inf),
            np.full(size, OUT_OF_THE_QUESTION, np.int8),
            np.full(size, _UNFIT, np.int16),
        )
        moved, filled = {pod for pod, _ in moves}, {to for _, to in moves}
        state = self.judge.state
        left = [state.ledger.table.index[name] for name in state.vacated_by(self.pods[span.start].pod)]
        closed = (self.nodes[:, None] == [*left, *(self.pods[pod].source for pod in moved)]).any(1)
        asked, scores = set(), {}
        for row, pod in enumerate(range(span.start, span.stop)):
            candidate = self.pods[pod]
            twin = id(candidate.mobility), candidate.source
            # No replica takes a sibling's place, since one move could have done for both.
            if pod in moved or self.source[pod] in filled or twin in asked:
                continue
            asked.add(twin)
            seen_as = twin if self.evicted[pod] else id(candidate.mobility)
            if seen_as not in scores:
                scores[seen_as] = self._scores(candidate)
            effects = [each.objection and each.effect(candidate, self.nodes, 0) for each in verdicts.goals]
            goal = verdicts.from_effects(candidate, self.nodes, effects)
            allowed = (goal <= verdicts.neutral) & (scores[seen_as] > _UNFIT)
            allowed &= ~closed & ~state.destinations.barred(candidate.mobility.strategies[0])[self.nodes]
            total = sum(each / _PRECEDENCE**at for at, each in enumerate(effects) if each is not None)
            outlook.effect[row] = np.where(allowed, total, np.inf)
            outlook.verdicts[row] = np.where(allowed, goal, OUT_OF_THE_QUESTION)
            outlook.scores[row] = scores[seen_as]
        self.judge.meter.charge(0.5 * (len(asked) + len(scores)))
        return outlook

    def _scores(self, candidate: Candidate) -> Ints:
        ledger, shape = self.judge.state.ledger, candidate.mobility.replacement
        strategy = candidate.mobility.strategies[0]
        if self.judge.is_steered(candidate, strategy):
            return np.where(filters.feasible(ledger, shape)[self.nodes], 0, _UNFIT)
        used = np.array((*ledger.scored, ledger.requested[CPU], ledger.requested[MEMORY]), float)[
            :, self.nodes
        ]
        wanted = np.array((*shape.scored_incoming, *(shape.held.get(n, 0) for n in (CPU, MEMORY))))
        by_load = load_scores(ledger, self.nodes, used=used, wanted=wanted[:, None])
        with ledger.supposing(**old_pod_at_scheduling(candidate, strategy)):
            fitting, scores = rank(ledger, shape)
        inside = scores[self.nodes] - by_load
        scores[self.nodes] = -1
        return np.where(fitting[self.nodes] & (not is_sampled(fitting)), inside - scores.max(), _UNFIT)


def _beside(matrix: NDArray[np.generic], other: Floats) -> Floats:
    """With axes put in the middle, so that it broadcasts against the other."""
    return matrix.reshape(len(matrix), *[1] * (other.ndim - 2), -1)  # type: ignore[return-value]
