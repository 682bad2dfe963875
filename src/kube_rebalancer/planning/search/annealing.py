"""Simulated annealing for the fewest moves that bring every node within a range of loads.

Where pods are as large as the range is wide, a short plan is seldom one change away from a longer one, so
this wanders further than `LoadRange` does. A change gives one pod another node, or has two trade nodes.
Each move costs 1, and load outside the range costs more and more as a round goes on.
"""

import math
from collections.abc import Iterator

import numpy as np

from kube_rebalancer.planning.search.draft import Draft
from kube_rebalancer.planning.search.pool_arrays import Moves, PoolArrays
from kube_rebalancer.scheduler.arrays import Floats, Ints

_LONGEST_PLAN = 45
"""With more moves, a round ends before it has settled."""
_BATCHES_PER_MOVE = 75
_MOST_BATCHES = 1500
_FEWEST_BATCHES = 50
_CHANGES_PER_NODE = 40
"""In one batch, which numpy weighs at once."""
_SHARE_ALONE = 0.3
_NEEDLESS = 55, 10
"""How many of all needless moves would be accepted, at a round's start and at its end."""
_LEAST_ODDS = 20
_PENALTY = 0.3, 9
"""In moves, for lying outside the range by the size of a pod: at a round's start and at its end."""
_DRIFT = 0.003
"""How far a node outside the range pulls it in each batch, in sizes of a pod."""
_NODES_PER_PROPOSAL = 12
_ROUNDING = 1e-10


def annealed(
    arrays: PoolArrays, moves: Moves, points: int, *, most_moves: float, patience: int
) -> Iterator[Moves]:
    """Ever shorter plans within so many points, until `patience` rounds in a row have found none."""
    hardness = min(100 * float(arrays.relief.mean()) / max(points, 1), 1) ** 2
    batches = int(
        arrays.effort * hardness * min(_BATCHES_PER_MOVE * len(moves), arrays.homes.size, _MOST_BATCHES)
    )
    if batches < _FEWEST_BATCHES or len(moves) > _LONGEST_PLAN:
        return
    annealing, fruitless = _Annealing(arrays, moves, points), 0
    while fruitless < patience * math.sqrt(hardness):
        fruitless += 1
        for draft in annealing.round(batches):
            if draft.size <= most_moves and annealing.is_in_range():
                most_moves, fruitless = draft.size - 1, 0
                yield draft.moves()


class _Annealing:
    """It keeps all that the given moves repair, though it may repair it by other moves."""

    def __init__(self, arrays: PoolArrays, moves: Moves, points: int) -> None:
        self._arrays = arrays
        self._half = points / 200 + _ROUNDING
        self._draft = draft = Draft(arrays, moves)
        self._owed = {workload: draft.effect_of(route) for workload, route in draft.routes.items()}
        self._dice = np.random.default_rng(0)
        self._workloads: list[int] = arrays.workload.tolist()
        pods, nodes = np.arange(len(arrays.pods)), len(arrays.nodes)
        # After the pods comes a blank one for each node. To trade with it is to move alone.
        self._node_of = np.concatenate((arrays.source, np.arange(nodes)))
        self._shares = np.zeros((len(arrays.inverse), len(self._node_of), nodes))
        """Of a node's load, by resource, pod and node."""
        self._shares[:, pods] = arrays.size_in[:, :, None] * arrays.inverse[:, None]
        self._shares[:, pods, arrays.source] = arrays.relief
        self._away = np.vstack((1 - arrays.homes, np.zeros((nodes, nodes))))
        self._prices = self._away.copy()
        """In moves. It is infinite where a workload's present moves have proved to rule the node out."""
        for workload in draft.routes:
            self._follow(workload)

    def round(self, batches: int) -> Iterator[Draft]:
        """The draft, after each batch of changes."""
        arrays, centre, size = self._arrays, self._arrays.mean.copy(), self._arrays.relief.mean()
        first, last = (1 / math.log(max(arrays.homes.size / each, _LEAST_ODDS)) for each in _NEEDLESS)
        penalties = np.geomspace(*_PENALTY, batches) / size
        for heat, penalty in zip(np.geomspace(first, last, batches), penalties, strict=True):
            arrays.judge.meter.charge(len(arrays.nodes) / _NODES_PER_PROPOSAL)
            off = (arrays.load(self._draft.books) - centre) * arrays.offered
            centre += _DRIFT * size * (np.sign(off) * (np.abs(off) > self._half)).sum(1, keepdims=True)
            self._make(self._accepted(self._pairs(), off, penalty, heat))
            yield self._draft

    def is_in_range(self) -> bool:
        return bool(self._arrays.gap(self._arrays.load(self._draft.books)) <= 2 * self._half)

    def _pairs(self) -> Ints:
        """One to a column. Most pods are to stay, so those that have moved are drawn more often."""
        pods, nodes = self._arrays.homes.shape
        chance = self._dice.random((2, _CHANGES_PER_NODE * nodes))
        pairs: Ints = (chance * pods).astype(np.int64)
        alone = int(chance.shape[1] * _SHARE_ALONE)
        pairs[1, :alone] = pods + chance[1, :alone] * nodes
        if len(moved := np.flatnonzero(self._node_of[:pods] != self._arrays.source)):
            pairs[0, ::2] = moved[(chance[0, ::2] * len(moved)).astype(np.int64)]
        return pairs

    def _accepted(self, pairs: Ints, off: Floats, penalty: float, heat: float) -> Ints:
        """`off` is each node's load less the middle of the range."""
        nodes, rows, shares = self._node_of[pairs], pairs * off.shape[1], self._shares.reshape(len(off), -1)
        out, into = rows + nodes, rows[::-1] + nodes
        after = off.take(nodes, 1) - shares.take(out, 1) + shares.take(into, 1)
        now, then = (np.maximum(np.abs(each), self._half).sum(0) for each in (off, after))
        cost = (penalty * (then - now[nodes]) + self._prices.take(into) - self._away.take(out)).sum(0)
        at = np.flatnonzero((cost < self._dice.exponential(heat, len(cost))) & (nodes[0] != nodes[1]))
        self._dice.shuffle(at)
        return pairs[:, at]

    def _make(self, pairs: Ints) -> None:
        """Each was weighed against the books as they were, so a node or a workload changes once at most."""
        arrays, workloads = self._arrays, self._workloads
        changed, revised, fits = set[int](), set[int](), arrays.fits(self._draft.books)
        for one, other, here, there in zip(*pairs.tolist(), *self._node_of[pairs].tolist(), strict=True):
            if here in changed or there in changed:
                continue
            moves = [(one, there), (other, here)] if other < len(workloads) else [(one, there)]
            fresh = {workloads[pod] for pod, _ in moves} - revised
            if len(fresh) == len(moves) and all(
                fits[arrays.size_of[pod], to] and self._keeps_the_rules(pod, to) for pod, to in moves
            ):
                for pod, to in moves:
                    self._draft.reroute(workloads[pod], self._route_with(pod, to))
                    self._follow(workloads[pod])
                changed.update((here, there))
                revised |= fresh

    def _route_with(self, pod: int, to: int) -> Moves:
        """Of its workload. A pod that would take a sibling's place makes the sibling's move instead."""
        source = self._arrays.source
        rest = [each for each in self._draft.routes.get(self._workloads[pod], ()) if each[0] != pod]
        if to == source[pod]:
            return tuple(rest)
        for place, (sibling, there) in enumerate(rest):
            if to == source[sibling]:
                return *rest[:place], (pod, there), *rest[place + 1 :]
        return *rest, (pod, to)

    def _keeps_the_rules(self, pod: int, to: int) -> bool:
        effect, owed = (
            self._draft.effect_of(self._route_with(pod, to)),
            self._owed.get(self._workloads[pod], 0),
        )
        if not (keeps := effect <= owed or math.isclose(effect, owed, rel_tol=1e-14)):
            self._prices[pod, to] = math.inf
        return keeps

    def _follow(self, workload: int) -> None:
        """Brings its nodes and prices up to date with the draft."""
        span, source = self._arrays.spans[workload], self._arrays.source
        self._node_of[span], self._prices[span] = source[span], self._away[span]
        for pod, to in self._draft.routes[workload]:
            self._node_of[pod], self._prices[span, source[pod]] = to, 0
