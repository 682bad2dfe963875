"""The best plan for a pool: first how low the imbalance can go, and then in how few moves."""

from collections.abc import Collection, Iterator

from kube_rebalancer.planning.search.annealing import annealed
from kube_rebalancer.planning.search.beam_search import climb_by_orders
from kube_rebalancer.planning.search.draft import Draft, in_order
from kube_rebalancer.planning.search.end_state import end_states, is_complete_on, shorter_drafts
from kube_rebalancer.planning.search.pool_arrays import Moves, PoolArrays
from kube_rebalancer.planning.search.shortest_plans import ShortestPlans

_ROUNDS_TO_CLIMB = 3
_ROUNDS_TO_SHORTEN = 5
_GUIDES_TRIED = 3
_EFFORT_FOR_A_GUIDE = 0.3
_FAR_FROM_THE_END = 30


def steered_plan(arrays: PoolArrays, tolerance: int) -> Moves:
    shortest = ShortestPlans(arrays, tolerance)
    plans = [*end_states(arrays, shortest), *_climb_by_annealing(arrays, shortest)]
    for rung in shortest.rungs_to_shorten_on():
        drafts = shorter_drafts(arrays, shortest.best, rung)
        shorter = [each.moves() for each in drafts if is_complete_on(rung, arrays, each)]
        start = shorter[-1] if shorter else shortest.best
        found = annealed(arrays, start, rung, most_moves=len(start) - 1, patience=_ROUNDS_TO_SHORTEN)
        if shorter := shorter + [each for each in found if is_complete_on(rung, arrays, Draft(arrays, each))]:
            plans += shorter
            break
    return next(filter(None, (in_order(arrays, each) for each in reversed(plans))), ())


def _climb_by_annealing(arrays: PoolArrays, shortest: ShortestPlans) -> Iterator[Moves]:
    """On from the rung at which the quicker search gave up."""
    while shortest.wants(len(shortest.best)):
        rung, most = shortest.rung, shortest.worth_a_point
        for moves in annealed(arrays, shortest.best, rung - 1, most_moves=most, patience=_ROUNDS_TO_CLIMB):
            if is_complete_on(rung - 1, arrays, draft := Draft(arrays, moves)):
                shortest.offer(moves, arrays.load(draft.books))
                yield moves
                break
        else:
            return


def unsteered_plan(arrays: PoolArrays, tolerance: int, earlier: Collection[int]) -> Moves:
    """`earlier` has the pods that were left of a plan when a landing went another way."""
    again = ShortestPlans(arrays, tolerance)
    if earlier:
        climb_by_orders(arrays, again, earlier)
        if len(earlier) > _FAR_FROM_THE_END or (again.is_at_goal and len(again.best) <= len(earlier)):
            return again.best
    rung, moves = _from_nothing(arrays, tolerance)
    no_better = (max(again.rung, tolerance), len(again.best)) < (max(rung, tolerance), len(moves))
    return again.best if no_better else moves


def _from_nothing(arrays: PoolArrays, tolerance: int) -> tuple[int, Moves]:
    """An end state that steering could reach serves as a guide.

    The scheduler evens out the nodes that take pods by itself, so what matters most is which pods leave.
    """
    shortest = ShortestPlans(arrays, tolerance)
    climb_by_orders(arrays, shortest)
    if not shortest.is_at_goal:
        _climb_with_guides(arrays, shortest)
    for rung in shortest.rungs_to_shorten_on():
        for guide in _short_guides(arrays, shortest.best, rung):
            guided = ShortestPlans(arrays, rung, most_moves=len(shortest.best) - 1, floor=rung)
            climb_by_orders(arrays, guided, [pod for pod, _ in guide])
            if guided.rung == rung:
                return rung, guided.best
    return shortest.rung, shortest.best


def _climb_with_guides(arrays: PoolArrays, shortest: ShortestPlans) -> None:
    ideal, fruitless = ShortestPlans(arrays, 0), 0
    for guide in end_states(arrays, ideal):
        if ideal.rung < (before := shortest.rung):
            climb_by_orders(arrays, shortest, [pod for pod, _ in guide])
            fruitless = 0 if shortest.rung < before else fruitless + 1
        if shortest.is_at_goal or fruitless == _GUIDES_TRIED:
            return


def _short_guides(arrays: PoolArrays, moves: Moves, rung: int) -> Iterator[Moves]:
    """The shortest first. The scheduler is less exact than we would be, so others leave it a margin."""
    for points in range(rung, max(rung - _GUIDES_TRIED, -1), -1):
        guides = [each.moves() for each in shorter_drafts(arrays, moves, points, _EFFORT_FOR_A_GUIDE)]
        if not guides:
            return
        yield guides[-1]
