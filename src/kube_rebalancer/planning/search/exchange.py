"""Pairs of moves that improve the balance together, for when no single move does.

The pair as a whole must lower the sum of squares, as a single move must, so planning still ends.
"""

from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import compress, islice
from typing import NamedTuple

import numpy as np

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.planning.search.judge import Goal, Judge, Proposal
from kube_rebalancer.planning.state.loads import EPSILON
from kube_rebalancer.planning.state.pools import Pool, Pools
from kube_rebalancer.scheduler.arrays import Ints
from kube_rebalancer.scheduler.ledger import Ledger

_FIRST_MOVES_TRIED = 30
_SECOND_MOVES_TRIED = 10
_PARTNER_NODES = 30
_MOST_PAIRS = 50
# Trying every node by load alone is quicker than asking the judge, up to about here.
_SCREENED_UP_TO_NODES = 32
_WORK_TO_LIST_CLOSINGS = 1
_ROUNDING = 1e-9
# Two restarts must buy a whole point, or finish the job.
_LEAST_NARROWING = 0.01


class Opening(NamedTuple):
    first: Proposal
    arrived: Pod
    overhang: float
    """The pool's, before the first move."""


class Closing(NamedTuple):
    second: Proposal
    overhang: float

    @property
    def rank(self) -> tuple[bool, float]:
        return self.second.refills, round(self.overhang, 12)


class Exchanges:
    def __init__(
        self,
        ledger: Ledger,
        pools: Pools,
        judge: Judge,
        movable_on: Callable[[int], list[Candidate]],
        *,
        thorough: bool,
    ) -> None:
        self._ledger = ledger
        self._pools = pools
        self._judge = judge
        self._loads = judge.loads
        self._movable_on = movable_on
        self._thorough = thorough
        self._opened: Opening | None = None
        self._pairs = 0
        self._movable: dict[int, list[Candidate]] = {}
        """By node, for the length of one question."""

    def open(self) -> Proposal | None:
        """The first move of the best pair."""
        self._movable.clear()
        for pool in self._pools.pools if self._pairs < _MOST_PAIRS else ():
            pairs = self._pairs_in(pool)
            if best := min(
                islice(pairs, None if self._thorough else 1), key=lambda pair: pair[0], default=None
            ):
                return best[1]._replace(opens_exchange=True)
        return None

    def note_opened(self, first: Proposal, arrived: Pod) -> None:
        """To be called before the first move is booked."""
        self._opened = Opening(first, arrived, self._loads.overhang(self._pools.of(first.candidate.source)))
        self._pairs += 1

    def close(self) -> Proposal | None:
        """The second move of the pair that was just opened, sought anew from where the first one landed."""
        opening, self._opened = self._opened, None
        self._movable.clear()
        closing = self._best_closing(opening) if opening else None
        return closing.second if closing else None

    def _pairs_in(self, pool: Pool) -> Iterator[tuple[tuple[bool, float], Proposal]]:
        extremes = self._loads.extremes(pool)
        if not extremes:
            return
        overhang = self._loads.overhang(pool)
        leaving = self._appeals(pool, extremes, self._loads.emptiest(pool))
        joining = self._appeals(pool, self._partners(pool, extremes), np.array(extremes))
        for _, candidate in _best(leaving, 2 * _FIRST_MOVES_TRIED) + _best(joining, _FIRST_MOVES_TRIED):
            if first := self._propose(candidate):
                self._listed_on(first.destination)  # Before it holds a pod that is only supposed.
                with self._supposing(first) as arrived:
                    closing = self._best_closing(Opening(first, arrived, overhang))
                if closing:
                    refills, left = closing.rank
                    yield (refills or first.refills, left), first

    def _best_closing(self, opening: Opening) -> Closing | None:
        first = opening.first
        source, pool = first.candidate.source, self._pools.of(first.candidate.source)
        self._judge.charge(_WORK_TO_LIST_CLOSINGS)
        onward = self._appeals(
            self._pools.of(first.destination), [first.destination], self._loads.emptiest(pool)
        )
        refill = self._appeals(pool, self._partners(pool, [source, first.destination]), np.array([source]))
        appealing = [
            (appeal, candidate)
            for appeal, candidate in (*onward, *refill)
            if appeal + first.appeal > 0 and candidate.pod.uid != opening.arrived.uid
        ]
        best = None
        for candidate in self._screened(opening, [each for _, each in _best(appealing, _SECOND_MOVES_TRIED)]):
            second = self._propose(candidate)
            if second and first.gain + second.gain > EPSILON:
                with self._supposing(second):
                    left = self._loads.overhang(pool)
                worthwhile = left == 0 or opening.overhang - left > _LEAST_NARROWING
                closing = Closing(second, left)
                if worthwhile and (best is None or closing.rank < best.rank):
                    best = closing
        return best

    def _screened(self, opening: Opening, candidates: list[Candidate]) -> Iterable[Candidate]:
        """Without those that would not make the pair worthwhile, wherever they landed."""
        pool, loads = self._pools.of(opening.first.candidate.source), self._loads
        if not candidates or len(pool.nodes) > _SCREENED_UP_TO_NODES:
            return candidates
        least = loads.least_overhangs(
            pool,
            np.array([each.source for each in candidates]),
            leaving=loads.size_matrix(each.shape for each in candidates),
            arriving=loads.size_matrix(each.mobility.replacement for each in candidates),
        )
        return compress(candidates, least < max(opening.overhang - _LEAST_NARROWING, 0) + _ROUNDING)

    def _propose(self, candidate: Candidate) -> Proposal | None:
        result = self._judge.propose(candidate, Goal.EXCHANGE)
        return None if isinstance(result, Refusal) or not result.is_certain else result

    def _partners(self, pool: Pool, taken: list[int]) -> list[int]:
        fullest = pool.nodes[np.argsort(-self._loads.load.take(pool.nodes, 1).sum(0), kind="stable")]
        return [node for node in fullest[:_PARTNER_NODES].tolist() if node not in taken]

    def _appeals(self, pool: Pool, sources: list[int], at: Ints) -> Iterable[tuple[float, Candidate]]:
        found = [each for source in sources for each in self._listed_on(source)]
        if not found:
            return ()
        sizes = self._loads.size_matrix(each.shape for each in found)
        appeals = self._loads.best_appeals_in(pool, sizes, np.array([each.source for each in found]), at)
        return zip(appeals.tolist(), found, strict=True)

    def _listed_on(self, node: int) -> list[Candidate]:
        if node not in self._movable:
            self._movable[node] = self._movable_on(node)
        return self._movable[node]

    @contextmanager
    def _supposing(self, move: Proposal) -> Iterator[Pod]:
        arrived = move.replacement(self._ledger.table.names)
        with self._ledger.supposing(absent=[move.candidate.pod], present=[arrived]):
            self._judge.refresh()
            yield arrived
        self._judge.refresh()


def _best(appeals: Iterable[tuple[float, Candidate]], count: int) -> list[tuple[float, Candidate]]:
    return sorted(appeals, key=lambda each: (-each[0], each[1].pod.key))[:count]
