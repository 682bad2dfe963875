"""Proposes the moves of the best order that a sketch has found, for as long as they hold."""

from collections import deque
from collections.abc import Callable

from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.planning.search.judge import Goal, Judge, Proposal, Verdict
from kube_rebalancer.planning.search.sketch import MOST_PAIRS, Sketch, Suggestion
from kube_rebalancer.planning.state.loads import EPSILON
from kube_rebalancer.planning.state.pools import Pool, Pools
from kube_rebalancer.scheduler.ledger import Ledger

_MOST_SKETCHES = 8


class Lookahead:
    def __init__(
        self, ledger: Ledger, pools: Pools, judge: Judge, movable_on: Callable[[int], list[Candidate]]
    ) -> None:
        self._ledger = ledger
        self._pools = pools
        self._judge = judge
        self._movable_on = movable_on
        self._order: deque[Suggestion] = deque()
        self._sketches = 0
        self._credit = 0.0

    def applies_to(self, pool: Pool) -> list[Candidate]:
        """The pods to be ordered. A move that is no gain by itself must be one that can be undone."""
        if self._judge.loads.gaps(pool).max() <= self._judge.loads.tolerance:
            return []
        movable = (each for node in pool.nodes.tolist() for each in self._movable_on(node))
        surging = [each for each in movable if each.mobility.strategies[0] == Strategy.SURGE]
        return (
            sorted(surging, key=lambda each: each.pod.key)
            if len(surging) * len(pool.mask) <= MOST_PAIRS
            else []
        )

    def next_move(self) -> Proposal | None:
        if proposal := self._follow():
            return proposal
        for pool in self._pools.pools:
            if self._sketches < _MOST_SKETCHES and (candidates := self.applies_to(pool)):
                self._sketches += 1
                self._order = deque(
                    Sketch(self._ledger, self._judge, pool, candidates).best_order(self._credit)
                )
                if proposal := self._follow():
                    return proposal
        return None

    def note_booked(self, proposal: Proposal) -> None:
        if proposal.goal != Goal.REPAIR:
            self._credit += proposal.gain

    def _follow(self) -> Proposal | None:
        if not self._order:
            return None
        planned, node = self._order.popleft()
        candidate = next(
            (each for each in self._movable_on(planned.source) if each.pod.uid == planned.pod.uid), None
        )
        result = self._judge.propose_surge(candidate, node) if candidate else None
        if result and not isinstance(result, Refusal) and result.destination == node:
            if result.verdict <= Verdict.IMBALANCE:
                return result._replace(goal=Goal.BALANCE)
            if result.is_certain and self._credit + result.gain > EPSILON:
                return result
        self._order.clear()
        return None
