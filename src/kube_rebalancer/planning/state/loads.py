"""Each node's load, each pool's imbalance, and how promising a move looks."""

from collections.abc import Iterable

import numpy as np

from kube_rebalancer.model.policy import Balance
from kube_rebalancer.planning.state.pools import Pool, Pools
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.shape import Shape

# Far above rounding error, and far below the effect of the smallest real pod.
EPSILON = 1e-13
_EMPTIEST_KEPT = 16
_LOPSIDEDNESS_WEIGHT = 4


def as_tolerance(points: int) -> float:
    return points / 100 + 1e-9


class Loads:
    """Matrices have a row for each balanced resource and a column for each node."""

    def __init__(self, ledger: Ledger, pools: Pools, balance: Balance) -> None:
        self._ledger = ledger
        self._pools = pools
        self.resources = tuple(dict.fromkeys(balance.resources))
        self.tolerance = as_tolerance(balance.tolerance_points)
        allocatable = np.array([ledger.table.allocatable(each) for each in self.resources], np.float64)
        self._offered: Mask = allocatable > 0
        self.inverse: Floats = self._offered / np.maximum(allocatable, 1)
        # Dividing by the total makes millicores and bytes comparable. Pods may move within a family.
        self.weight: Floats = np.zeros_like(allocatable)
        for pool in pools.pools:
            self.weight[:, pool.nodes] = 1 / np.maximum(allocatable[:, pool.family].sum(1, keepdims=True), 1)
        self._sizes: dict[Shape, Floats] = {}
        self.refresh()

    def refresh(self) -> None:
        self.load: Floats = np.array([self._ledger.staying[each] for each in self.resources]) * self.inverse
        self.low: Floats = np.where(self._offered, self.load, np.inf)
        """The same, but a node that does not offer a resource is never the emptiest in it."""
        self._emptiest: dict[str, Ints] = {}
        self._extremes: dict[str, tuple[Floats, Floats]] = {}
        self._means: dict[str, Floats] = {}

    def extremes(self, pool: Pool) -> tuple[Floats, Floats]:
        """The highest and the lowest load in each resource, as columns."""
        if pool.name not in self._extremes:
            high = self.load.take(pool.nodes, 1).max(1, keepdims=True)
            self._extremes[pool.name] = (
                high,
                np.minimum(self.low.take(pool.nodes, 1).min(1, keepdims=True), high),
            )
        return self._extremes[pool.name]

    def gaps(self, pool: Pool) -> Floats:
        """Fullest minus emptiest, for each resource."""
        high, low = self.extremes(pool)
        return (high - low)[:, 0]

    def imbalance(self) -> float:
        return max((float(self.gaps(pool).max()) for pool in self._pools.pools), default=0.0)

    def excess_in(self, pool: Pool) -> Floats:
        """How far each of its nodes is above the emptiest, on its worst resource."""
        excess: Floats = (self.load.take(pool.nodes, 1) - self.extremes(pool)[1]).max(0)
        return excess

    def excess(self) -> Floats:
        excess = np.zeros(self._ledger.table.size)
        for pool in self._pools.pools:
            excess[pool.nodes] = self.excess_in(pool)
        return excess

    def emptiest(self, pool: Pool) -> Ints:
        """A sample for ranking pods quickly. It is no ground for refusing one."""
        if pool.name not in self._emptiest:
            nodes = pool.nodes
            if len(nodes) > _EMPTIEST_KEPT * len(self.resources):
                lowest = np.argpartition(self.low.take(nodes, 1), _EMPTIEST_KEPT, axis=1)
                nodes = nodes[lowest[:, :_EMPTIEST_KEPT].ravel()]
            self._emptiest[pool.name] = nodes
        return self._emptiest[pool.name]

    def sizes(self, shape: Shape) -> Floats:
        """As a column."""
        if shape not in self._sizes:
            self._sizes[shape] = np.array([[shape.requests.get(each, 0)] for each in self.resources], float)
        return self._sizes[shape]

    def size_matrix(self, shapes: Iterable[Shape]) -> Floats:
        """By resource and pod."""
        return np.concatenate([self.sizes(shape) for shape in shapes], 1)

    def bulk(self, shape: Shape, node: int) -> float:
        """The share of the node that a pod takes, summed over resources."""
        return float(self.inverse[:, node] @ self.sizes(shape)[:, 0])

    def fullness(self, shape: Shape, nodes: list[int]) -> dict[int, float]:
        """Each node's load in the resources that the pod would free."""
        freed = self.sizes(shape)[:, 0] @ (self.load.take(nodes, 1) * self.weight.take(nodes, 1))
        return dict(zip(nodes, freed.tolist(), strict=True))

    def appeal(self, shape: Shape, source: int, at: Ints) -> Floats:
        """How good each destination looks. The goals decide which moves are allowed."""
        appeal: Floats = self._appeal(self.sizes(shape), source, at)[0].round(12)
        return appeal

    def best_appeals(self, shapes: list[Shape], source: int, at: Ints) -> Floats:
        """For each pod, its appeal on the best of these nodes; -inf if it gains on none."""
        sizes = self.size_matrix(shapes)
        appeals = self._appeal(sizes, source, at)
        here = slice(source, source + 1)
        gap = self.load[:, here] - self.load.take(at, 1)
        step = self.inverse[:, here] + self.inverse.take(at, 1)
        gains = sizes.T @ (2 * gap * self.weight[:, here]) - sizes.T**2 @ (step * self.weight[:, here])
        appeals[gains <= EPSILON] = -np.inf
        # Rounded, so that equal pods rank by name and not by the order of a sum.
        best: Floats = appeals.max(1).round(12)
        return best

    def _mean(self, pool: Pool) -> Floats:
        if pool.name not in self._means:
            self._means[pool.name] = self.load.take(pool.nodes, 1).sum(1, keepdims=True) / len(pool.nodes)
        return self._means[pool.name]

    def _appeal(self, sizes: Floats, source: int, at: Ints) -> Floats:
        """Sizes come by resource and pod; the result is by pod and destination."""
        nodes = np.concatenate((at, (source,)))
        deviation = (self.load.take(nodes, 1) - self._mean(self._pools.of(source)))[:, None, :]
        inverse = self.inverse.take(nodes, 1)[:, None, :]
        change = sizes[:, :, None] * inverse
        change[:, :, -1] *= -1
        relief = strain(deviation) - strain(deviation + change)
        return relief[:, :-1] + relief[:, -1:]


def strain(deviation: Floats) -> Floats:
    """A node's squared distance from its pool's mean, plus a surcharge for being lopsided.

    A node that is full in everything can shed any pod later. One that is full in CPU and empty in
    memory needs two moves, and that is where a search by gain alone stalls.
    """
    squares, total = (deviation * deviation).sum(0), deviation.sum(0)
    strained: Floats = squares + _LOPSIDEDNESS_WEIGHT * (squares - total * total / len(deviation))
    return strained
