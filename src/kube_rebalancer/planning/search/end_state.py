"""Where we pick the nodes, only the end state matters, and the order can be found afterwards."""

from collections.abc import Iterator

import numpy as np

from kube_rebalancer.planning.search.draft import Draft
from kube_rebalancer.planning.search.load_range import LoadRange
from kube_rebalancer.planning.search.pool_arrays import Moves, PoolArrays
from kube_rebalancer.planning.search.shortest_plans import ShortestPlans, rungs_of
from kube_rebalancer.planning.state.loads import strain
from kube_rebalancer.scheduler.arrays import Mask

_TURNS_TO_CLIMB = 1
_TURNS_TO_SHORTEN = 15
"""Both for each move of the plan."""


def end_states(arrays: PoolArrays, shortest: ShortestPlans) -> Iterator[Moves]:
    """One for each rung. After the repairs, it adds a move only when revising the others is not enough."""
    draft = Draft(arrays)
    while True:
        while draft.effect.min() < 0 and _add(arrays, draft, _best_repairs(arrays, draft)):
            pass
        before = shortest.rung
        shortest.offer(draft.moves(), arrays.load(draft.books))
        if shortest.rung < before:
            yield shortest.best
        if not shortest.wants(draft.size):
            return
        # Far from balance, another move is needed anyway.
        turns = _TURNS_TO_CLIMB * arrays.effort * min(draft.size + 5, 40) * min(1, (10 / shortest.rung) ** 3)
        turns *= 1 + (draft.size - len(shortest.best)) * (shortest.rung <= 10)
        rung = min(shortest.rung, _rung(arrays, draft))
        if rung and LoadRange(arrays, draft, rung - 1).reach(turns):
            continue
        if not (shortest.wants(draft.size + 1) and _add(arrays, draft, draft.effect <= 0)):
            return


def shorter_drafts(arrays: PoolArrays, moves: Moves, points: int, effort: float = 1) -> Iterator[Draft]:
    """One draft, each time that it has lost a move and is back within so many points."""
    draft = Draft(arrays, moves)
    load_range = LoadRange(arrays, draft, points)
    turns = _TURNS_TO_SHORTEN * effort * arrays.effort * min(2 * len(moves), 50)
    while load_range.drop_a_move() and load_range.reach(turns):
        yield draft


def is_complete_on(rung: int, arrays: PoolArrays, draft: Draft) -> bool:
    return _rung(arrays, draft) == rung and not _best_repairs(arrays, draft).any()


def _rung(arrays: PoolArrays, draft: Draft) -> int:
    return int(rungs_of(arrays.gap(arrays.load(draft.books))))


def _best_repairs(arrays: PoolArrays, draft: Draft) -> Mask:
    """Of each workload, those that mend the most at once."""
    effect = np.where(draft.fits(), draft.effect, np.inf)
    best: Mask = (effect < 0) & (effect == arrays.least_by_workload(effect.min(1))[:, None])
    return best


def _add(arrays: PoolArrays, draft: Draft, allowed: Mask) -> bool:
    arrays.judge.meter.charge(2)
    deviation, source = arrays.load(draft.books) - arrays.mean, arrays.source
    before = strain(deviation)
    out = strain(deviation[:, source] - arrays.relief) - before[source]
    into = strain(deviation[:, None] + arrays.size_in[:, :, None] * arrays.inverse[:, None]) - before
    costs = np.where(allowed & draft.fits(), (out[:, None] + into).round(12), np.inf)
    pod, to = divmod(int(costs.argmin()), len(arrays.nodes))
    if found := bool(np.isfinite(costs[pod, to])):
        draft.revise((), ((pod, to),))
    return found
