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


class Forecast(NamedTuple):
    feasible: Mask
    nodes: Ints
    """The nodes that may win, likeliest first. Empty when the pod fits nowhere."""
    certainty: Certainty
    chances: Floats | None = None
    """For a sampled forecast, each node's chance of winning."""


def forecast(ledger: Ledger, shape: Shape) -> Forecast:
    fitting = feasible(ledger, shape)
    fitting_count = int(np.count_nonzero(fitting))
    if fitting_count <= 1:
        return Forecast(fitting, np.flatnonzero(fitting), Certainty.EXACT)
    nominated = ledger.table.index.get(shape.sample.nominated)
    if nominated is not None and fitting[nominated]:
        return Forecast(fitting, np.array([nominated]), Certainty.EXACT)
    scores = np.where(fitting, total_scores(ledger, shape, fitting), -1)
    sample = _sample_size(ledger.table.size)
    if fitting_count > sample:
        return _sampled(fitting, scores, sample / fitting_count)
    best = np.flatnonzero(scores == scores.max())
    return Forecast(fitting, best, Certainty.EXACT if len(best) == 1 else Certainty.TIED)


def _sample_size(node_count: int) -> int:
    """The scheduler stops looking once it has found this many feasible nodes."""
    return max(_SMALLEST_SAMPLE, node_count * max(5, 50 - node_count // 125) // 100)


def _sampled(fitting: Mask, scores: Ints, share: float) -> Forecast:
    """A node wins when it is in the sample and no better node is; ties split their chance."""
    contenders = math.ceil(math.log(_NEGLIGIBLE_CHANCE) / math.log(1 - share))
    nodes = np.flatnonzero(scores >= np.partition(scores, -contenders)[-contenders])
    nodes = nodes[np.argsort(-scores[nodes], kind="stable")]
    ranked = -scores[nodes]
    better, as_good = ranked.searchsorted(ranked, "left"), ranked.searchsorted(ranked, "right")
    chances = ((1 - share) ** better - (1 - share) ** as_good) / (as_good - better)
    return Forecast(fitting, nodes, Certainty.SAMPLED, chances)
