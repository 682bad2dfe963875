"""The best plan in a sketch: first how low the imbalance can go, and then in how few moves."""

from collections.abc import Collection, Iterator

from kube_rebalancer.planning.search.beam_search import climb_by_orders
from kube_rebalancer.planning.search.draft import in_order
from kube_rebalancer.planning.search.end_state import end_states, is_complete_on, shorter_drafts
from kube_rebalancer.planning.search.pool_arrays import Moves, Sketch
from kube_rebalancer.planning.search.shortest_plans import Ladder

_GUIDES_TRIED = 3
_EFFORT_FOR_A_GUIDE = 0.3
_FAR_FROM_THE_END = 30


def steered_plan(sketch: Sketch, tolerance: int) -> Moves:
    ladder = Ladder(sketch, tolerance)
    plans = list(end_states(sketch, ladder))
    for rung in ladder.rungs_to_shorten_on():
        drafts = shorter_drafts(sketch, ladder.best, rung)
        if shorter := [each.moves() for each in drafts if is_complete_on(rung, sketch, each)]:
            plans += shorter
            break
    return next(filter(None, (in_order(sketch, each) for each in reversed(plans))), ())


def unsteered_plan(sketch: Sketch, tolerance: int, earlier: Collection[int]) -> Moves:
    """`earlier` has the pods that were left of a plan when a landing went another way."""
    again = Ladder(sketch, tolerance)
    if earlier:
        climb_by_orders(sketch, again, earlier)
        if len(earlier) > _FAR_FROM_THE_END or (again.is_at_goal and len(again.best) <= len(earlier)):
            return again.best
    rung, moves = _from_nothing(sketch, tolerance)
    no_better = (max(again.rung, tolerance), len(again.best)) < (max(rung, tolerance), len(moves))
    return again.best if no_better else moves


def _from_nothing(sketch: Sketch, tolerance: int) -> tuple[int, Moves]:
    """An end state that steering could reach serves as a guide.

    The scheduler evens out the nodes that take pods by itself, so what matters most is which pods leave.
    """
    ladder = Ladder(sketch, tolerance)
    climb_by_orders(sketch, ladder)
    if not ladder.is_at_goal:
        _climb_with_guides(sketch, ladder)
    for rung in ladder.rungs_to_shorten_on():
        for guide in _short_guides(sketch, ladder.best, rung):
            guided = Ladder(sketch, rung, most_moves=len(ladder.best) - 1, floor=rung)
            climb_by_orders(sketch, guided, [pod for pod, _ in guide])
            if guided.rung == rung:
                return rung, guided.best
    return ladder.rung, ladder.best


def _climb_with_guides(sketch: Sketch, ladder: Ladder) -> None:
    ideal, fruitless = Ladder(sketch, 0), 0
    for guide in end_states(sketch, ideal):
        if ideal.rung < (before := ladder.rung):
            climb_by_orders(sketch, ladder, [pod for pod, _ in guide])
            fruitless = 0 if ladder.rung < before else fruitless + 1
        if ladder.is_at_goal or fruitless == _GUIDES_TRIED:
            return


def _short_guides(sketch: Sketch, moves: Moves, rung: int) -> Iterator[Moves]:
    """The shortest first. The scheduler is less exact than we would be, so others leave it a margin."""
    for points in range(rung, max(rung - _GUIDES_TRIED, -1), -1):
        guides = [each.moves() for each in shorter_drafts(sketch, moves, points, _EFFORT_FOR_A_GUIDE)]
        if not guides:
            return
        yield guides[-1]
