"""The order of nodes that go one at a time, found by playing whole nights on paper.

Which node is cheapest now says little of the end. If the last one's pods are tied to their zone, for
instance, the node before it stays empty too, and the rebalance has two to fill.
"""

import random
from typing import NamedTuple

import numpy as np

from kube_rebalancer.planning.maintenance.waves import Waves
from kube_rebalancer.planning.step_supply import StepSupply

_MOST_NODES = 20
_DRAINS_PLAYED = 500
# In moves, for each point by which pods that cannot move hold a node above the rest.
_PRICE_OF_A_POINT = 0.3
_LEAST_GAIN = 0.3


class _Cost(NamedTuple):
    troubled_waves: int
    moves: float
    """Those beyond one for each pod."""


def best_order(waves: Waves) -> list[str]:
    """Nothing for many nodes, where the first and the last count for little."""
    if len(waves.waiting) > _MOST_NODES:
        return []
    order, places, night = list[str](), list[int](), waves.fork()
    while night.waiting:
        trial = night.next_wave(1)
        if not (trial.troubled or night.goes_late(trial.nodes[0])):
            places.append(len(order))
        order += trial.nodes
        night.carry_out(trial)
    if len(places) < 2:
        return order
    best, tried, dice = _cost_of(order, waves.fork()), {tuple(order)}, random.Random(0)
    for _ in range(min(_DRAINS_PLAYED // len(order), len(places) ** 2)):
        names, other = [order[place] for place in places], list(order)
        names.insert(dice.randrange(len(names)), names.pop(dice.randrange(len(names))))
        for place, name in zip(places, names, strict=True):
            other[place] = name
        if tuple(other) not in tried:
            tried.add(tuple(other))
            if (cost := _cost_of(other, waves.fork())) < (best.troubled_waves, best.moves - _LEAST_GAIN):
                best, order = cost, other
    return order


def _cost_of(order: list[str], waves: Waves) -> _Cost:
    troubled = moves = 0
    for name in order:
        trial = waves.try_out([name])
        troubled += bool(trial.troubled)
        moves += waves.cost_of_moving_again(trial)
        waves.carry_out(trial)
    return _Cost(troubled, moves + _cost_of_rebalancing(waves.last_rebalance()))


def _cost_of_rebalancing(supply: StepSupply) -> float:
    """An estimate, since the plan itself would take longer than all the drains."""
    loads, cost = supply.state.loads, 0.0
    for pool in filter(loads.is_uneven, supply.state.pools.pools):
        load = loads.load[:, pool.nodes]
        shares = [
            loads.size_matrix([each.pod for each in supply.movable.on(node)]) * loads.inverse[:, [node]]
            for node in pool.nodes.tolist()
        ]
        mean, margin = load.mean(1, keepdims=True), loads.tolerance / 2
        pinned = load - np.array([each.sum(1) for each in shares]).T
        cost += 100 * _PRICE_OF_A_POINT * max((pinned - mean).max() - margin, 0)
        if (sizes := np.hstack(shares).max(0)).any():
            lacking = np.maximum((mean - loads.low[:, pool.nodes]).max(0) - margin, 0)
            cost += lacking.sum() / sizes.mean()
    return cost
