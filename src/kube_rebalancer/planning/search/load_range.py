"""Brings every node of a draft within a range of loads, with no more moves than it has.

It mends one node outside the range at a time, by the best change that helps that node, even if that harms
others. A change cannot be taken back at once, and a node that stays outside gains weight.
"""

import random
from typing import NamedTuple

import numpy as np

from kube_rebalancer.planning.search.draft import Draft, Slot
from kube_rebalancer.planning.search.pool_arrays import Moves, PoolArrays
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask

_PAIRS_COMPARED = 60
_TABU_TURNS = 10
_GROWTH = 1.3
_DECAY = 0.95
_HEAVIEST = 1e200  # A long search would overflow.
_EVERYWHERE = slice(None)
_ROUNDING = 1e-12


class _Change(NamedTuple):
    cost: float
    out: Moves
    into: Moves


_NO_CHANGE = _Change(np.inf, (), ())


class LoadRange:
    def __init__(self, arrays: PoolArrays, draft: Draft, points: int) -> None:
        self._arrays = arrays
        self._draft = draft
        self._half = points / 200 + 1e-10
        self._weights = 1.0 * arrays.offered
        self._centre = arrays.mean
        self._tabu = np.zeros(draft.effect.shape, np.int64)
        self._turn = 0
        self._dice = random.Random(0)

    def reach(self, turns: float) -> bool:
        arrays, draft = self._arrays, self._draft
        for _ in range(int(turns) + 1):
            load = arrays.load(draft.books)
            outside = self._fit(load)
            if not outside.any():
                return True
            if not (slots := draft.slots()):
                break
            self._turn += 1
            arrays.judge.meter.charge(4)
            focus = self._dice.choice(np.flatnonzero(outside.any(0)).tolist())
            fits, now = draft.fits() & (self._tabu < self._turn), self._cost(load, _EVERYWHERE)
            change = min(
                self._replacement(slots, load, now, focus, fits), self._swap(slots, load, now, focus, fits)
            )
            if change.cost >= 0:
                self._weights = arrays.offered + _DECAY * (self._weights - arrays.offered)
                self._weights[outside] = np.minimum(self._weights[outside] * _GROWTH, _HEAVIEST)
            draft.revise(change.out, change.into)
            for move in change.out:
                self._tabu[move] = self._turn + _TABU_TURNS
        return not self._fit(arrays.load(draft.books)).any()

    def drop_a_move(self) -> bool:
        """The optional one that is missed the least."""
        if not (slots := [each for each in self._draft.slots() if each.optional]):
            return False
        load = self._arrays.load(self._draft.books)
        self._fit(load)
        costs = self._cost(self._undone(slots, load), _EVERYWHERE).sum(1)
        self._draft.revise((slots[costs.round(12).argmin()].move,), ())
        return True

    def _fit(self, load: Floats) -> Mask:
        """Centres the range, and gives the loads outside it."""
        offered = self._arrays.offered
        high = load.max(1, keepdims=True)
        low = np.where(offered, load, high).min(1, keepdims=True)
        self._centre = (high + low) / 2
        outside: Mask = (np.abs(load - self._centre) > self._half) & offered
        return outside

    def _cost(self, load: Floats, nodes: Ints | int | slice) -> Floats:
        """By node, which is the last axis. The square keeps nodes off the edges, so that they have room."""
        shape = (len(load), *[1] * (load.ndim - 2), -1)
        off = np.abs(load - self._centre.reshape(shape))
        beyond = self._weights[:, nodes].reshape(shape) * np.maximum(off - self._half, 0)
        cost: Floats = (beyond + off * off).sum(0)
        return cost

    def _undone(self, slots: list[Slot], load: Floats) -> Floats:
        """The load without each of these moves: by resource, slot and node."""
        arrays, each = self._arrays, np.arange(len(slots))
        pod, to = np.array([slot.move for slot in slots]).T
        undone = np.repeat(load[:, None], len(slots), 1)
        undone[:, each, arrays.source[pod]] += arrays.relief[:, pod]
        undone[:, each, to] -= arrays.size_in[:, pod] * arrays.inverse[:, to]
        return undone

    def _replacement(self, slots: list[Slot], load: Floats, now: Floats, focus: int, fits: Mask) -> _Change:
        """The best way to put one move in the place of another."""
        arrays, undone = self._arrays, self._undone(slots, load)
        without = self._cost(undone, _EVERYWHERE)
        # Each row pairs a slot with a pod: first its own workload's, then any other for an optional slot.
        own, further = np.concatenate([slot.allowed for slot in slots]), self._draft.effect <= 0
        optional, free = np.flatnonzero([slot.optional for slot in slots]), np.flatnonzero(further.any(1))
        workloads = arrays.workload[[slots[each].move[0] for each in optional.tolist()]]
        rows, columns = np.nonzero(workloads[:, None] != arrays.workload[free])
        slot = np.concatenate(
            (np.repeat(np.arange(len(slots)), [len(one.pods) for one in slots]), optional[rows])
        )
        pod = np.concatenate((*(one.pods for one in slots), free[columns]))
        allowed, row = (
            np.concatenate((own, further)),
            np.concatenate((np.arange(len(own)), len(own) + free[columns])),
        )

        source, flat = arrays.source[pod], undone.reshape(len(load), -1)
        at_source, at_focus = slot * load.shape[1] + source, slot * load.shape[1] + focus
        left = self._cost(flat.take(at_source, 1) - arrays.relief.take(pod, 1), source)
        base = (without.sum(1) - now.sum())[slot] + left - without.take(at_source)
        # The node in focus must gain, either whatever the destination or by being the destination.
        was = without.take(at_focus)
        onto = self._cost(
            flat.take(at_focus, 1) + arrays.size_in.take(pod, 1) * arrays.inverse[:, [focus]], focus
        )
        gains_anyway = np.where(source == focus, left, was) < now[focus] - _ROUNDING
        gains_onto = (onto < now[focus] - _ROUNDING) & allowed[row, focus]
        if not len(useful := np.flatnonzero(gains_anyway | gains_onto)):
            return _NO_CHANGE
        guess = (base + (onto - was) * gains_onto).round(12)
        ours, others = useful[useful < len(own)], useful[useful >= len(own)]
        at = np.concatenate(
            [each[np.argsort(guess[each], kind="stable")[:_PAIRS_COMPARED]] for each in (ours, others)]
        )
        arrived = undone.take(slot[at], 1) + arrays.size_in[:, pod[at], None] * arrays.inverse[:, None]
        costs = base[at, None] + self._cost(arrived, _EVERYWHERE) - without[slot[at]]
        possible = allowed[row[at]] & gains_anyway[at, None]
        possible[:, focus] = gains_onto[at]
        costs = np.where(possible & fits[pod[at]], costs.round(12), np.inf)
        best, to = divmod(int(costs.argmin()), load.shape[1])
        change = _Change(costs[best, to], (slots[slot[at[best]]].move,), ((int(pod[at[best]]), to),))
        return change if np.isfinite(change.cost) else _NO_CHANGE

    def _swap(self, slots: list[Slot], load: Floats, now: Floats, focus: int, fits: Mask) -> _Change:
        """The best way for a pod that goes to the node in focus to trade destinations with another."""
        if not (here := [place for place, slot in enumerate(slots) if slot.move[1] == focus]):
            return _NO_CHANGE
        arrays = self._arrays
        pod, to = np.array([slot.move for slot in slots]).T
        allowed = np.array([slot.allowed[0] for slot in slots]) & fits[pod]
        shift = arrays.size_in[:, None, pod] - arrays.size_in[:, pod[here], None]
        relief = (
            self._cost(load[:, [focus], None] + shift * arrays.inverse[:, [focus], None], focus) - now[focus]
        )
        burden = self._cost(load[:, None, to] - shift * arrays.inverse[:, None, to], to) - now[to]
        possible = allowed[here][:, to] & allowed[:, focus] & (relief < -_ROUNDING) & (to != focus)
        possible &= arrays.workload[pod[here], None] != arrays.workload[pod]
        costs = np.where(possible, (relief + burden).round(12), np.inf)
        one, other = divmod(int(costs.argmin()), len(slots))
        first, second = slots[here[one]].move, slots[other].move
        change = _Change(costs[one, other], (first, second), ((first[0], second[1]), (second[0], first[1])))
        return change if np.isfinite(change.cost) else _NO_CHANGE
