"""A plan under revision: any move can be taken out or put in, and each workload's moves stay possible."""

from typing import NamedTuple

import numpy as np

from kube_rebalancer.planning.search.pool_arrays import Move, Moves, PoolArrays
from kube_rebalancer.planning.state.loads import strain
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask


class Slot(NamedTuple):
    """A move of the plan, and what could stand in its place."""

    move: Move
    pods: Ints
    """Of its own workload, starting with its own."""
    allowed: Mask
    """For each of those, the destinations that serve the goals as well."""
    optional: bool
    """It repairs nothing, so a pod of any workload could, or none."""


class Draft:
    def __init__(self, arrays: PoolArrays, moves: Moves = ()) -> None:
        self._arrays = arrays
        self.routes: dict[int, Moves] = {}
        """Each workload's moves, in an order in which they can be made."""
        self._slots: dict[Moves, list[Slot]] = {(): []}
        self.books = arrays.books.copy()
        self._totals: dict[Moves, float] = {(): 0}
        self._effect = arrays.first_outlook().effect
        self._rerouted = set[int]()
        self.size = 0
        self.revise((), moves)

    @property
    def effect(self) -> Floats:
        """Of each further move."""
        arrays = self._arrays
        while self._rerouted:
            workload = self._rerouted.pop()
            self._effect[arrays.spans[workload]] = arrays.outlook(workload, self.routes[workload]).effect
        return self._effect

    def effect_of(self, route: Moves) -> float:
        """Of a workload's moves together. It is infinite if any of them would be refused."""
        if route not in self._totals:
            before = self.effect_of(route[:-1])
            last = self._arrays.effect_of(route[-1], route[:-1]) if before <= 0 else np.inf
            self._totals[route] = before + last if last <= 0 else np.inf
        return self._totals[route]

    def revise(self, out: Moves, into: Moves) -> None:
        for is_new, moves in ((False, out), (True, into)):
            for move in moves:
                route = self.routes.get(workload := int(self._arrays.workload[move[0]]), ())
                self.reroute(workload, (*route, move) if is_new else _without(route, move))

    def reroute(self, workload: int, route: Moves) -> None:
        arrays, old, new = self._arrays, set(self.routes.get(workload, ())), set(route)
        for pod, to in old - new:
            self.books[:, arrays.source[pod]] += arrays.leaving[:, pod]
            self.books[:, to] -= arrays.arriving[:, pod]
        for pod, to in new - old:
            self.books[:, arrays.source[pod]] -= arrays.leaving[:, pod]
            self.books[:, to] += arrays.arriving[:, pod]
        self.routes[workload] = route
        self.size += len(new) - len(old)
        self._rerouted.add(workload)

    def slots(self) -> list[Slot]:
        """Without the moves on which others depend."""
        for workload, route in self.routes.items():
            if route not in self._slots:
                self._slots[route] = [slot for move in route if (slot := self._slot(workload, route, move))]
        return [slot for route in self.routes.values() for slot in self._slots[route]]

    def fits(self) -> Mask:
        """By pod and node."""
        fitting: Mask = self._arrays.fits(self.books)[self._arrays.size_of]
        return fitting

    def moves(self) -> Moves:
        return tuple(move for route in self.routes.values() for move in route)

    def _slot(self, workload: int, route: Moves, move: Move) -> Slot | None:
        arrays, rest = self._arrays, _without(route, move)
        *before, own = (arrays.effect_of(each, rest[:place]) for place, each in enumerate((*rest, move)))
        if max((own, *before)) > 0:
            return None
        allowed, start = arrays.outlook(workload, rest).effect <= own, arrays.spans[workload].start
        rows = np.array(
            sorted(np.flatnonzero(allowed.any(1)).tolist(), key=lambda row: row + start != move[0])
        )
        return Slot(move, rows + start, allowed[rows], optional=own == 0)


def in_order(arrays: PoolArrays, moves: Moves) -> Moves | None:
    """So that each fits while its old pod lives: repairs first, then what does the most good.

    None if there is no such order. Each workload's moves keep theirs.
    """
    waiting, goals, routes = np.zeros(len(moves), np.int64), [], dict[int, list[int]]()
    for place, (pod, node) in enumerate(moves):
        workload = int(arrays.workload[pod])
        route = routes.setdefault(workload, [])
        outlook = arrays.outlook(workload, tuple(moves[each] for each in route))
        goals.append(outlook.verdicts[pod - arrays.spans[workload].start, node])
        waiting[place] = len(route)
        route.append(place)
    pods, to = np.array(moves, np.int64).reshape(-1, 2).T
    source, books, ordered = arrays.source[pods], arrays.books.copy(), []
    out, into = (
        arrays.size_out[:, pods] * arrays.inverse[:, source],
        arrays.size_in[:, pods] * arrays.inverse[:, to],
    )
    arrays.judge.meter.charge(len(moves) / 2)
    for _ in moves:
        deviation = arrays.load(books) - arrays.mean
        before: Floats = strain(deviation)
        change = (
            strain(deviation[:, source] - out) + strain(deviation[:, to] + into) - before[source] - before[to]
        )
        ready = (waiting == 0) & arrays.fits(books)[arrays.size_of[pods], to]
        best = np.lexsort((pods, change.round(12), np.array(goals), ~ready))[0]
        if not ready[best]:
            return None
        ordered.append(moves[best])
        waiting[routes[int(arrays.workload[pods[best]])]] -= 1
        books[:, source[best]] -= arrays.leaving[:, pods[best]]
        books[:, to[best]] += arrays.arriving[:, pods[best]]
    return tuple(ordered)


def _without(route: Moves, move: Move) -> Moves:
    return tuple(each for each in route if each != move)
