"""A plan under revision: any move can be taken out or put in, and each workload's moves stay possible."""

from typing import NamedTuple

import numpy as np

from kube_rebalancer.planning.search.pool_arrays import Move, Moves, Sketch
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
    def __init__(self, sketch: Sketch, moves: Moves = ()) -> None:
        self._sketch = sketch
        self._routes: dict[int, Moves] = {}
        """Each workload's moves, in an order in which they can be made."""
        self._slots: dict[Moves, list[Slot]] = {(): []}
        self.books = sketch.books.copy()
        self.effect = sketch.first_outlook().effect
        """Of each further move."""
        self.size = 0
        self.revise((), moves)

    def revise(self, out: Moves, into: Moves) -> None:
        sketch, touched = self._sketch, set[int]()
        for sign, moves in ((-1, out), (1, into)):
            for move in moves:
                (pod, to), workload = move, int(sketch.workload[move[0]])
                route = self._routes.get(workload, ())
                self._routes[workload] = (*route, move) if sign > 0 else _without(route, move)
                self.books[:, sketch.source[pod]] -= sign * sketch.leaving[:, pod]
                self.books[:, to] += sign * sketch.arriving[:, pod]
                self.size += sign
                touched.add(workload)
        for workload in touched:
            self.effect[sketch.spans[workload]] = sketch.outlook(workload, self._routes[workload]).effect

    def slots(self) -> list[Slot]:
        """Without the moves on which others depend."""
        for workload, route in self._routes.items():
            if route not in self._slots:
                self._slots[route] = [slot for move in route if (slot := self._slot(workload, route, move))]
        return [slot for route in self._routes.values() for slot in self._slots[route]]

    def fits(self) -> Mask:
        """By pod and node."""
        fitting: Mask = self._sketch.fits(self.books)[self._sketch.size_of]
        return fitting

    def moves(self) -> Moves:
        return tuple(move for route in self._routes.values() for move in route)

    def _slot(self, workload: int, route: Moves, move: Move) -> Slot | None:
        sketch, rest = self._sketch, _without(route, move)
        *before, own = (sketch.effect_of(each, rest[:place]) for place, each in enumerate((*rest, move)))
        if max((own, *before)) > 0:
            return None
        allowed, start = sketch.outlook(workload, rest).effect <= own, sketch.spans[workload].start
        rows = np.array(
            sorted(np.flatnonzero(allowed.any(1)).tolist(), key=lambda row: row + start != move[0])
        )
        return Slot(move, rows + start, allowed[rows], optional=own == 0)


def in_order(sketch: Sketch, moves: Moves) -> Moves | None:
    """So that each fits while its old pod lives: repairs first, then what does the most good.

    None if there is no such order. Each workload's moves keep theirs.
    """
    waiting, goals, routes = np.zeros(len(moves), np.int64), [], dict[int, list[int]]()
    for place, (pod, node) in enumerate(moves):
        workload = int(sketch.workload[pod])
        route = routes.setdefault(workload, [])
        outlook = sketch.outlook(workload, tuple(moves[each] for each in route))
        goals.append(outlook.verdicts[pod - sketch.spans[workload].start, node])
        waiting[place] = len(route)
        route.append(place)
    pods, to = np.array(moves, np.int64).reshape(-1, 2).T
    source, books, ordered = sketch.source[pods], sketch.books.copy(), []
    out, into = (
        sketch.size_out[:, pods] * sketch.inverse[:, source],
        sketch.size_in[:, pods] * sketch.inverse[:, to],
    )
    sketch.judge.meter.charge(len(moves) / 2)
    for _ in moves:
        deviation = sketch.load(books) - sketch.mean
        before: Floats = strain(deviation)
        change = (
            strain(deviation[:, source] - out) + strain(deviation[:, to] + into) - before[source] - before[to]
        )
        ready = (waiting == 0) & sketch.fits(books)[sketch.size_of[pods], to]
        best = np.lexsort((pods, change.round(12), np.array(goals), ~ready))[0]
        if not ready[best]:
            return None
        ordered.append(moves[best])
        waiting[routes[int(sketch.workload[pods[best]])]] -= 1
        books[:, source[best]] -= sketch.leaving[:, pods[best]]
        books[:, to[best]] += sketch.arriving[:, pods[best]]
    return tuple(ordered)


def _without(route: Moves, move: Move) -> Moves:
    return tuple(each for each in route if each != move)
