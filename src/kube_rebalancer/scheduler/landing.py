"""Where the scheduler will put a pod, and how sure that is."""

import math
from enum import StrEnum
from typing import NamedTuple

import numpy as np

from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask
from kube_rebalancer.scheduler.filters import feasible
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.scores import total_scores
from kube_rebalancer.scheduler.shape import Shape

_SMALLEST_SAMPLE = 100
_NEGLIGIBLE_CHANCE = 0.01


class Certainty(StrEnum):
    EXACT = "Exact"
    TIED = "Tied"
    SAMPLED = "Sampled"
    STEERED = "Steered"
    NEW_NODE = "NewNode"


class Forecast(NamedTuple):
    feasible: Mask
    """Where the scheduler may find that it fits. With two readings, under either."""
    nodes: Ints
    """The nodes that may win, likeliest first. Empty when the pod fits nowhere."""
    certainty: Certainty
    chances: Floats | None = None
    """For a sampled forecast, each node's chance of winning."""


class Ranking(NamedTuple):
    feasible: Mask
    scores: Ints
    """Negative where the pod does not fit."""


def rank(ledger: Ledger, shape: Shape) -> Ranking:
    fitting = feasible(ledger, shape)
    nominated = ledger.table.index.get(shape.sample.nominated)
    if nominated is not None and fitting[nominated]:  # It wins without being scored.
        fitting = np.arange(ledger.table.size) == nominated
    scores = total_scores(ledger, shape, fitting) if np.count_nonzero(fitting) > 1 else ledger.table.zeros()
    scores[~fitting] = -1
    return Ranking(fitting, scores)


def forecast(ledger: Ledger, shape: Shape) -> Forecast:
    if shape.readings:
        return _either(*(forecast(ledger, each) for each in shape.readings))
    return forecast_from(rank(ledger, shape))


def _either(one: Forecast, other: Forecast) -> Forecast:
    """Either reading's winners may win, so a move must be good on all of them."""
    agreed, possible = one.feasible & other.feasible, one.feasible | other.feasible
    if not agreed.any():
        return Forecast(agreed, np.flatnonzero(agreed), Certainty.EXACT)
    chances = np.zeros((2, len(agreed)))
    for row, each in zip(chances, (one, other), strict=True):
        row[each.nodes] = 1 / len(each.nodes) if each.chances is None else each.chances
    nodes = np.flatnonzero(chances.any(0))
    nodes = nodes[np.lexsort((-chances.sum(0)[nodes], ~agreed[nodes]))]
    if Certainty.SAMPLED in (one.certainty, other.certainty):
        # The least, so that the chance of a useful landing holds whichever reading is true.
        return Forecast(possible, nodes, Certainty.SAMPLED, chances.min(0)[nodes])
    return Forecast(possible, nodes, Certainty.TIED if len(nodes) > 1 else Certainty.EXACT)


def forecast_from(ranking: Ranking) -> Forecast:
    fitting, scores = ranking
    if is_sampled(fitting):
        return _sampled(fitting, scores, _sample_size(len(scores)) / np.count_nonzero(fitting))
    best = np.flatnonzero(scores == scores.max(initial=0))
    return Forecast(fitting, best, Certainty.TIED if len(best) > 1 else Certainty.EXACT)


def is_sampled(fitting: Mask) -> bool:
    return int(np.count_nonzero(fitting)) > _sample_size(len(fitting))


def _sample_size(node_count: int) -> int:
    """The scheduler stops looking once it has found this many feasible nodes."""
    return max(_SMALLEST_SAMPLE, node_count * max(5, 50 - node_count // 125) // 100)


def _sampled(fitting: Mask, scores: Ints, share: float) -> Forecast:
    """A node wins when it is in the sample and no better node is; ties split their chance."""
    contenders = math.ceil(math.log(_NEGLIGIBLE_CHANCE) / math.log(1 - share))
    nodes = (scores >= np.partition(scores, -contenders)[-contenders]).nonzero()[0]
    ranked = -scores.take(nodes)
    order = ranked.argsort(kind="stable")
    ranked = ranked.take(order)
    better, as_good = ranked.searchsorted(ranked, "left"), ranked.searchsorted(ranked, "right")
    chances = ((1 - share) ** better - (1 - share) ** as_good) / (as_good - better)
    return Forecast(fitting, nodes.take(order), Certainty.SAMPLED, chances)
