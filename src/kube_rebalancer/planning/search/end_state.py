"""Where we pick the nodes, only the end state matters, and the order can be found afterwards."""

from collections.abc import Iterator

import numpy as np

from kube_rebalancer.planning.search.draft import Draft
from kube_rebalancer.planning.search.load_range import Band
from kube_rebalancer.planning.search.pool_arrays import Moves, Sketch
from kube_rebalancer.planning.search.shortest_plans import Ladder, rungs_of
from kube_rebalancer.planning.state.loads import strain
from kube_rebalancer.scheduler.arrays import Mask

_TURNS_TO_CLIMB = 1
_TURNS_TO_SHORTEN = 15
"""Both for each move of the plan."""


def end_states(sketch: Sketch, ladder: Ladder) -> Iterator[Moves]:
    """One for each rung. After the repairs, it adds a move only when revising the others is not enough."""
    draft = Draft(sketch)
    while True:
        while draft.effect.min() < 0 and _add(sketch, draft, _best_repairs(sketch, draft)):
            pass
        before = ladder.rung
        ladder.offer(draft.moves(), sketch.load(draft.books))
        if ladder.rung < before:
            yield ladder.best
        if not ladder.wants(draft.size):
            return
        # Far from balance, another move is needed anyway.
        turns = _TURNS_TO_CLIMB * sketch.effort * min(draft.size + 5, 40) * min(1, (10 / ladder.rung) ** 3)
        turns *= 1 + (draft.size - len(ladder.best)) * (ladder.rung <= 10)
        rung = min(ladder.rung, _rung(sketch, draft))
        if rung and Band(sketch, draft, rung - 1).reach(turns):
            continue
        if not (ladder.wants(draft.size + 1) and _add(sketch, draft, draft.effect <= 0)):
            return


def shorter_drafts(sketch: Sketch, moves: Moves, points: int, effort: float = 1) -> Iterator[Draft]:
    """One draft, each time that it has lost a move and is back within so many points."""
    draft = Draft(sketch, moves)
    band = Band(sketch, draft, points)
    turns = _TURNS_TO_SHORTEN * effort * sketch.effort * min(2 * len(moves), 50)
    while band.drop_a_move() and band.reach(turns):
        yield draft


def is_complete_on(rung: int, sketch: Sketch, draft: Draft) -> bool:
    return _rung(sketch, draft) == rung and not _best_repairs(sketch, draft).any()


def _rung(sketch: Sketch, draft: Draft) -> int:
    return int(rungs_of(sketch.gap(sketch.load(draft.books))))


def _best_repairs(sketch: Sketch, draft: Draft) -> Mask:
    """Of each workload, those that mend the most at once."""
    effect = np.where(draft.fits(), draft.effect, np.inf)
    best: Mask = (effect < 0) & (effect == sketch.least_by_workload(effect.min(1))[:, None])
    return best


def _add(sketch: Sketch, draft: Draft, allowed: Mask) -> bool:
    sketch.judge.meter.charge(2)
    deviation, source = sketch.load(draft.books) - sketch.mean, sketch.source
    before = strain(deviation)
    out = strain(deviation[:, source] - sketch.relief) - before[source]
    into = strain(deviation[:, None] + sketch.size_in[:, :, None] * sketch.inverse[:, None]) - before
    costs = np.where(allowed & draft.fits(), (out[:, None] + into).round(12), np.inf)
    pod, to = divmod(int(costs.argmin()), len(sketch.nodes))
    if found := bool(np.isfinite(costs[pod, to])):
        draft.revise((), ((pod, to),))
    return found
