"""Where the scheduler picks the node, only the choice and order of pods is ours: a beam search over those."""

from collections.abc import Collection
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from kube_rebalancer.planning.search.pool_arrays import OUT_OF_THE_QUESTION, Moves, PoolArrays, Scores
from kube_rebalancer.planning.search.shortest_plans import ShortestPlans, rungs_of
from kube_rebalancer.planning.state.loads import EPSILON, strain
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask

_MOST_ORDERS = 96
_CELLS_PER_STEP = 100_000
_CELLS_PER_PROPOSAL = 20_000
_SHORTLISTED_PER_ORDER = 4
_WEIGHT_OF_THE_GAP = 2
_TOLL_FOR_A_TIE = 0.001


class _Orders(NamedTuple):
    moves: list[Moves]
    books: Floats
    """By quantity, order and node."""
    verdicts: NDArray[np.int8]
    """This and the next are by order, pod and node."""
    scores: Scores
    due: Mask
    """By order and pod: those to move before any other."""
    toll: Floats
    """For its evictions, and for the ties that it counts on."""


class _Options(NamedTuple):
    order: Ints
    pod: Ints
    to: Ints

    def at(self, chosen: Ints) -> "_Options":
        return _Options(self.order[chosen], self.pod[chosen], self.to[chosen])


def climb_by_orders(arrays: PoolArrays, shortest: ShortestPlans, first: Collection[int] = ()) -> None:
    """Moves the pods of `first`, in the best order that it finds, and then whichever help the most."""
    count, outlook = len(arrays.pods), arrays.first_outlook()
    width = max(
        1,
        min(
            _MOST_ORDERS,
            2 * count,
            int(arrays.effort * _CELLS_PER_STEP * (2 if first else 1) // outlook.scores.size),
        ),
    )
    due = np.isin(np.arange(count), list(first))
    orders = _Orders(
        [()], arrays.books[:, None], outlook.verdicts[None], outlook.scores[None], due[None], np.zeros(1)
    )
    while orders.moves:
        scores = orders.scores + arrays.load_scores(orders.books).take(arrays.size_of, 1)
        arrays.judge.meter.charge(scores.size / _CELLS_PER_PROPOSAL + 4)
        landing = scores.argmax(2)[:, :, None]
        wins = np.take_along_axis(scores, landing, 2) > 0
        verdicts = np.where(wins, np.take_along_axis(orders.verdicts, landing, 2), OUT_OF_THE_QUESTION)[
            :, :, 0
        ]
        # Repairs come before other moves, since they must be made anyway and can carry load with them.
        # A pod that is due for a repair waits until its landing would be one.
        serves = (verdicts < arrays.neutral) | (verdicts == orders.verdicts.min(2)) if first else False
        urgency = np.where(orders.due & serves & (verdicts <= arrays.neutral), -1, verdicts)
        most_urgent = urgency.min(1, keepdims=True)
        _offer(arrays, shortest, orders, most_urgent[:, 0] >= arrays.neutral)
        if not shortest.wants(
            len(orders.moves[0]) + 1, unfinished=bool(first) and bool((most_urgent < 0).all())
        ):
            return
        order, pod = np.nonzero((urgency == most_urgent) & (urgency <= arrays.neutral))
        orders = _extend(arrays, orders, _Options(order, pod, landing[order, pod, 0]), scores, width)


def _offer(arrays: PoolArrays, shortest: ShortestPlans, orders: _Orders, complete: Mask) -> None:
    load = arrays.load(orders.books)
    gaps = arrays.gap(load).round(12)
    if len(at := np.flatnonzero(complete & (rungs_of(gaps) >= shortest.floor))):
        best = at[np.lexsort((gaps[at], orders.toll[at], rungs_of(gaps[at])))[0]]
        shortest.offer(orders.moves[best], load[:, best])


def _extend(arrays: PoolArrays, orders: _Orders, options: _Options, scores: Scores, width: int) -> _Orders:
    """Each order by each of its options, keeping the most promising."""
    load, (order, pod, to) = arrays.load(orders.books), options
    # A pod that is due counts as gone already, since only where it lands is still open.
    deviation = load - arrays.mean[:, None] - (orders.due * arrays.relief[:, None]) @ arrays.homes
    strains, here = strain(deviation), deviation[:, order, arrays.source[pod]]
    change = (strain(here - arrays.relief[:, pod]) - strain(here)) * ~orders.due[order, pod]
    change += (
        strain(deviation[:, order, to] + arrays.size_in[:, pod] * arrays.inverse[:, to]) - strains[order, to]
    )
    # A move that costs a replica for a while must look twice as good as a Surge.
    toll = orders.toll[order] + arrays.evicted[pod] * (np.maximum(-change / 2, 0) + 1e-9)
    promise = (strains.sum(1)[order] + change + toll).round(12)
    # Orders that look exactly alike are the same moves in another sequence.
    short = np.unique(promise, return_index=True)[1][: _SHORTLISTED_PER_ORDER * width]
    order, pod, to = options = options.at(short)
    books, each = orders.books[:, order], np.arange(len(short))
    books[:, each, arrays.source[pod]] -= arrays.leaving[:, pod]
    books[:, each, to] += arrays.arriving[:, pod]
    due = orders.due[order] & (np.arange(len(arrays.pods)) != pod[:, None])
    promise = (
        promise[short]
        + _WEIGHT_OF_THE_GAP
        * arrays.gap(arrays.load(books) - (due * arrays.relief[:, None]) @ arrays.homes) ** 2
    )
    tied = scores[order, pod] == scores[order, pod, to][:, None]
    sure = tied.sum(1) == 1
    toll, promise = toll[short] + _TOLL_FOR_A_TIE * ~sure, promise + _TOLL_FOR_A_TIE * ~sure
    viable = np.flatnonzero(sure | ~(tied & ~_helps_alone(arrays, orders, load, options)).any(1))
    kept = viable[np.argsort(promise[viable].round(12), kind="stable")[:width]]
    return _after(arrays, orders, options.at(kept), books[:, kept], toll[kept])


def _helps_alone(arrays: PoolArrays, orders: _Orders, load: Floats, options: _Options) -> Mask:
    """By option and node. The judge asks that of every node in a tie."""
    order, pod, _ = options
    verdicts, before = orders.verdicts[order, pod], load[:, order]
    out, into = arrays.size_out[:, pod, None], arrays.size_in[:, pod, None]
    here = before[:, np.arange(len(pod)), arrays.source[pod], None]
    left, arrived = here - arrays.relief[:, pod, None], before + into * arrays.inverse[:, None]
    gain = (((here + left) * out - (before + arrived) * into) * arrays.weight[:, None]).sum(0)
    low = np.where(arrays.offered[:, None], before, np.inf).min(2, keepdims=True)
    gap = (np.maximum(before.max(2, keepdims=True), arrived) - np.minimum(low, left)).max(0)
    evens_out = (gain > EPSILON) & (gap <= arrays.gap(before)[:, None] + EPSILON)
    helps: Mask = (verdicts < arrays.neutral) | ((verdicts == arrays.neutral) & evens_out)
    return helps


def _after(arrays: PoolArrays, orders: _Orders, chosen: _Options, books: Floats, toll: Floats) -> _Orders:
    parents, workloads = chosen.order, arrays.workload.tolist()
    after = _Orders([], books, orders.verdicts[parents], orders.scores[parents], orders.due[parents], toll)
    for row, (parent, pod, to) in enumerate(zip(*(each.tolist() for each in chosen), strict=True)):
        after.moves.append((*orders.moves[parent], (pod, to)))
        workload = workloads[pod]
        outlook = arrays.outlook(workload, tuple(m for m in after.moves[row] if workloads[m[0]] == workload))
        span = arrays.spans[workload]
        after.verdicts[row, span], after.scores[row, span] = outlook.verdicts, outlook.scores
        after.due[row, pod] = False
    return after
