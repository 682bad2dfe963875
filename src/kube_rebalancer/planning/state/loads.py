"""Load, imbalance, and how much a move lowers the sum of requested² / allocatable."""

from collections.abc import Iterable, Iterator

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


class Loads:
    """Matrices have a row for each balanced resource and a column for each node."""

    def __init__(self, ledger: Ledger, pools: Pools, balance: Balance) -> None:
        self._ledger = ledger
        self._pools = pools
        self.resources = tuple(dict.fromkeys(balance.resources))
        self.tolerance = balance.tolerance_points / 100 + 1e-9
        allocatable = np.array([ledger.table.allocatable(each) for each in self.resources], np.float64)
        self._offered: Mask = allocatable > 0
        self.inverse: Floats = self._offered / np.maximum(allocatable, 1)
        # Dividing by the total makes millicores and bytes comparable. Pods may move within a family.
        self.weight: Floats = np.zeros_like(allocatable)
        for pool in pools.pools:
            self.weight[:, pool.nodes] = 1 / np.maximum(allocatable[:, pool.family].sum(1, keepdims=True), 1)
        self._sizes: dict[Shape, tuple[float, ...]] = {}
        self._emptiest: dict[str, Ints] = {}
        self.refresh()

    def refresh(self) -> None:
        self.load: Floats = np.array([self._ledger.staying[each] for each in self.resources]) * self.inverse
        # A node that does not offer a resource is never the emptiest in it.
        self._low: Floats = np.where(self._offered, self.load, np.inf)
        self._emptiest.clear()
        self._means: dict[str, Floats] = {}

    def gaps(self, pool: Pool) -> Floats:
        """Fullest minus emptiest, for each resource."""
        gaps: Floats = np.maximum(self.load[:, pool.nodes].max(1) - self._low[:, pool.nodes].min(1), 0)
        return gaps

    def overhang(self, pool: Pool) -> float:
        """The least load that would have to shift for the pool to be within the tolerance."""
        high, low = -np.sort(-self.load.take(pool.nodes, 1)), np.sort(self._low.take(pool.nodes, 1))
        return float(np.maximum(high - low - self.tolerance, 0).sum())

    def least_overhangs(self, pool: Pool, sources: Ints, leaving: Floats, arriving: Floats) -> Floats:
        """For each pod, the overhang if it went wherever suits best. Sizes come by resource and pod."""
        inverse, count = self.inverse.take(pool.nodes, 1)[:, None, None], len(pool.nodes)
        # By resource, pod, destination and node. The last destination is outside the pool.
        change = arriving[:, :, None, None] * np.eye(count + 1, count)
        change -= (leaving[:, :, None] * (sources[:, None] == pool.nodes))[:, :, None]
        load = self.load.take(pool.nodes, 1)[:, None, None] + change * inverse
        high, low = np.sort(load)[..., ::-1], np.sort(np.where(inverse > 0, load, np.inf))
        least: Floats = np.maximum(high - low - self.tolerance, 0).sum((0, 3)).min(1)
        return least

    def extremes(self, pool: Pool) -> list[int]:
        """The nodes at either end of each gap that is too wide, the widest gap first."""
        gaps = self.gaps(pool)
        found = []
        for row in np.argsort(-gaps, kind="stable")[: np.count_nonzero(gaps > self.tolerance)]:
            found += [self.load[row, pool.nodes].argmax(), self._low[row, pool.nodes].argmin()]
        return list(dict.fromkeys(pool.nodes[found].tolist()))

    def imbalance(self) -> float:
        return max((float(self.gaps(pool).max()) for pool in self._pools.pools), default=0.0)

    def excess(self) -> Floats:
        """How far each node is above the emptiest of its pool, on its worst resource."""
        excess = np.zeros(self._ledger.table.size)
        for pool in self._pools.pools:
            if len(pool.nodes) > 1:
                floor = self._low.take(pool.nodes, 1).min(1, keepdims=True)
                excess[pool.nodes] = (self.load.take(pool.nodes, 1) - floor).max(0)
        return excess

    def sources(self, ignoring: Mask) -> Iterator[int]:
        """The nodes that are more than the tolerance above another, fullest first."""
        excess = self.excess() * ~ignoring
        while len(excess) and excess[node := int(excess.argmax())] > self.tolerance:
            excess[node] = 0
            yield node

    def emptiest(self, pool: Pool) -> Ints:
        """A sample for ranking pods quickly. It is no ground for refusing one."""
        if pool.name not in self._emptiest:
            nodes = pool.nodes
            if len(nodes) > _EMPTIEST_KEPT * len(self.resources):
                lowest = np.argpartition(self._low.take(nodes, 1), _EMPTIEST_KEPT, axis=1)
                nodes = nodes[lowest[:, :_EMPTIEST_KEPT].ravel()]
            self._emptiest[pool.name] = nodes
        return self._emptiest[pool.name]

    def sizes(self, shape: Shape) -> tuple[float, ...]:
        if shape not in self._sizes:
            self._sizes[shape] = tuple(float(shape.requests.get(each, 0)) for each in self.resources)
        return self._sizes[shape]

    def size_matrix(self, shapes: Iterable[Shape]) -> Floats:
        """By resource and pod."""
        return np.array([self.sizes(shape) for shape in shapes]).T

    def bulk(self, shape: Shape, node: int) -> float:
        """The share of the node that a pod takes, summed over resources."""
        return float(self.inverse[:, node] @ self.sizes(shape))

    def fullness(self, shape: Shape, nodes: list[int]) -> dict[int, float]:
        """Each node's load in the resources that the pod would free."""
        freed = self.sizes(shape) @ (self.load.take(nodes, 1) * self.weight.take(nodes, 1))
        return dict(zip(nodes, freed.tolist(), strict=True))

    def effect(self, old: Shape, new: Shape, source: int, at: Ints) -> tuple[Floats, Mask]:
        """For each destination: the gain, and whether the move narrows a gap wider than the tolerance."""
        leaving, arriving = (np.array(self.sizes(shape))[:, None] for shape in (old, new))
        here = slice(source, source + 1)
        relief = (2 * self.load[:, here] - leaving * self.inverse[:, here]) * leaving
        burden = (2 * self.load.take(at, 1) + arriving * self.inverse.take(at, 1)) * arriving
        gains = (relief - burden) * self.weight[:, here]
        apart = self.load[:, here] - self._low.take(at, 1) > self.tolerance
        return gains.sum(0), (apart & (gains > EPSILON)).any(0)

    def is_apart(self, source: int, node: int) -> bool:
        gaps = [self.load.item(row, source) - self._low.item(row, node) for row in range(len(self.resources))]
        return max(gaps) > self.tolerance

    def appeal(self, old: Shape, new: Shape, source: int, at: Ints) -> Floats:
        """How good each destination looks. Gain decides whether a move is allowed, appeal which is made."""
        leaving, arriving = (np.array(self.sizes(shape))[:, None, None] for shape in (old, new))
        appeal: Floats = self._appeal(leaving, arriving, source, at)[0]
        return appeal

    def best_appeals(self, shapes: list[Shape], source: int, at: Ints) -> Floats:
        """For each pod, its appeal on the best of these nodes; -inf if it gains on none."""
        sizes = np.array([self.sizes(shape) for shape in shapes])
        appeals = self._appeal(sizes.T[:, :, None], sizes.T[:, :, None], source, at)
        here = slice(source, source + 1)
        gap = self.load[:, here] - self.load.take(at, 1)
        step = self.inverse[:, here] + self.inverse.take(at, 1)
        gains = sizes @ (2 * gap * self.weight[:, here]) - sizes**2 @ (step * self.weight[:, here])
        appeals[gains <= EPSILON] = -np.inf
        # Rounded, so that equal pods rank by name and not by the order of a sum.
        best: Floats = appeals.max(1).round(12)
        return best

    def best_appeals_in(self, pool: Pool, sizes: Floats, sources: Ints, at: Ints) -> Floats:
        """The same for pods on any of the pool's nodes, gainful or not. Sizes come by resource and pod."""
        deviation = self.load - self._mean(pool)
        here, there = deviation.take(sources, 1), deviation.take(at, 1)[:, None]
        relief = strain(here) - strain(here - sizes * self.inverse.take(sources, 1))
        burden = strain(there + sizes[:, :, None] * self.inverse.take(at, 1)[:, None]) - strain(there)
        best: Floats = (relief - burden.min(1)).round(12)
        return best

    def _mean(self, pool: Pool) -> Floats:
        if pool.name not in self._means:
            self._means[pool.name] = self.load.take(pool.nodes, 1).sum(1, keepdims=True) / len(pool.nodes)
        return self._means[pool.name]

    def _appeal(self, leaving: Floats, arriving: Floats, source: int, at: Ints) -> Floats:
        """Sizes come by resource and pod; the result is by pod and destination."""
        nodes = np.concatenate((at, (source,)))
        deviation = (self.load.take(nodes, 1) - self._mean(self._pools.of(source)))[:, None, :]
        inverse = self.inverse.take(nodes, 1)[:, None, :]
        change = arriving * inverse
        change[:, :, -1:] = -leaving * inverse[:, :, -1:]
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
