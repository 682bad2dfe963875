"""Carries a search through on paper, and once more with a look ahead if it ends above the tolerance."""

import math
from collections.abc import Collection
from typing import NamedTuple

from kube_rebalancer.model.policy import PolicySpec
from kube_rebalancer.planning.search.judge import Proposal
from kube_rebalancer.planning.search.search import Search
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.ledger import Ledger

# Looking ahead may add moves, so it has to buy something.
_LEAST_NARROWING = 0.005


class Rehearsal(NamedTuple):
    search: Search
    """Its moves are booked in the ledger, until they are taken back."""
    moves: list[Proposal]
    at_limit: bool
    work: int

    @property
    def excess(self) -> float:
        loads = self.search.judge.loads
        return sum(
            max(float(loads.gaps(pool).max()) - loads.tolerance, 0) for pool in self.search.pools.pools
        )


def rehearse(
    ledger: Ledger,
    spec: PolicySpec,
    situation: Situation,
    *,
    most_work: float = math.inf,
    settled_pods: Collection[str] = (),
) -> Rehearsal:
    def attempt(search: Search, spent: int) -> Rehearsal:
        moves, at_limit = search.book_all(most_work=most_work - spent)
        return Rehearsal(search, moves, at_limit, spent + search.judge.work)

    def new_search(*, look_ahead: bool) -> Search:
        search = Search(ledger, spec, situation, look_ahead=look_ahead)
        search.settled_pods.update(settled_pods)
        return search

    search = new_search(look_ahead=False)
    worth_another = search.could_look_ahead
    plain = attempt(search, 0)
    if not (worth_another and (excess := plain.excess)) or plain.at_limit:
        return plain
    plain.search.take_back()
    search = new_search(look_ahead=True)
    search.share_assessments_of(plain.search)
    farsighted = attempt(search, plain.work)
    if not farsighted.at_limit and (not farsighted.excess or farsighted.excess < excess - _LEAST_NARROWING):
        return farsighted
    farsighted.search.take_back()
    plain.search.book_again()
    return plain._replace(work=farsighted.work)
