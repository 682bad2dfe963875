"""Each node's load, each pool's imbalance, and how promising a move looks."""

from collections.abc import Sequence
from datetime import datetime

import numpy as np

from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node
from kube_rebalancer.model.policy.spec import Load, Mode, PolicySpec
from kube_rebalancer.model.usage import MEASURED
from kube_rebalancer.model.values.quantity import PODS
from kube_rebalancer.planning.state.pools import Pool, Pools
from kube_rebalancer.planning.state.usage_book import UsageBook
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.shape import Shape

# Far above rounding error, and far below the effect of the smallest real pod.
EPSILON = 1e-13
_NOISE = 0.1
# Of a node. Idle pods are many, and moving them all would gain next to nothing.
_LEAST_USAGE_MOVED = 0.01
_EMPTIEST_KEPT = 16
_LOPSIDEDNESS_WEIGHT = 4
_WEIGHT_OF_FULLNESS = 0.4


def as_tolerance(points: int) -> float:
    return points / 100 + 1e-9


class Loads:
    """Matrices have a row for each balanced resource and a column for each node."""

    def __init__(self, ledger: Ledger, pools: Pools, spec: PolicySpec, now: datetime) -> None:
        self._ledger = ledger
        self._pools = pools
        balance, min_age = spec.balance, spec.protect.min_pod_age
        wanted = tuple(dict.fromkeys(balance.resources))
        used = tuple(each for each in wanted if each in MEASURED and spec.needs_usage)
        self._requested = tuple(each for each in wanted if each not in used or balance.load == Load.BOTH)
        self.resources = (*self._requested, *(f"{each}-usage" for each in used))
        self.usage = UsageBook(ledger, used, now - min_age if min_age else None) if used else None
        self.tolerance = as_tolerance(balance.tolerance_points)
        self.ceiling = as_tolerance(balance.pack_points) if balance.mode == Mode.PACK else None
        self.noise: Floats = np.array([[0.0]] * len(self._requested) + [[_NOISE]] * len(used))
        """By how much of itself a figure may be off."""
        allocatable = np.array(
            [ledger.table.allocatable(each) for each in (*self._requested, *used)], np.float64
        )
        self._offered: Mask = allocatable > 0
        if self.usage:
            self._offered[len(self._requested) :] &= self.usage.measured
        self.inverse: Floats = self._offered / np.maximum(allocatable, 1)
        # Dividing by the total makes millicores and bytes comparable. Pods may move within a family.
        self.weight: Floats = np.zeros_like(allocatable)
        for pool in pools.pools:
            self.weight[:, pool.nodes] = 1 / np.maximum(allocatable[:, pool.family].sum(1, keepdims=True), 1)
        self._sizes: dict[Shape, Floats] = {}
        self._fixtures = np.array(
            [sum(map(belongs_to_its_node, pods.values())) for pods in ledger.pods_on] if self.ceiling else 0
        )
        self.refresh()
        self.pressing: Mask = np.ones_like(self._offered)
        """Whether a row is reason to move pods. For usage that is decided once, so that a plan goes on to the
        tolerance, but only a gap that noise cannot explain starts one."""
        for pool in pools.pools if used else ():
            high, low = self.extremes(pool)
            beyond_noise = high * (1 - self.noise) - low * (1 + self.noise) > self.tolerance
            self.pressing[:, pool.nodes] = beyond_noise | (self.noise == 0)
        self._least_relief: Floats = np.where(self.noise == 0, 0, _LEAST_USAGE_MOVED)
        self._least_weight: Floats = self.weight * (1 - self.noise) * self.pressing
        self._most_weight: Floats = self.weight * (1 + self.noise)

    def refresh(self) -> None:
        rows = [
            *(self._ledger.staying[each] for each in self._requested),
            *(self.usage.totals if self.usage else ()),
        ]
        self.load: Floats = np.array(rows) * self.inverse
        self.low: Floats = np.where(self._offered, self.load, np.inf)
        """The same, but a node that does not offer a resource is never the emptiest in it."""
        self._emptiest: dict[str, Ints] = {}
        self._extremes: dict[str, tuple[Floats, Floats]] = {}
        self._means: dict[str, Floats] = {}

    @property
    def occupied(self) -> Mask:
        """In Pack: the nodes that an autoscaler could not remove without moving a pod."""
        occupied: Mask = self._ledger.staying[PODS] > self._fixtures
        return occupied

    def is_uneven(self, pool: Pool) -> bool:
        return not self.ceiling and bool(self.excess_in(pool).max() > self.tolerance)

    def unmeasured(self, pool: Pool) -> Ints:
        return pool.nodes[~self.usage.measured[pool.nodes]] if self.usage else pool.nodes[:0]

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
        above = self.load.take(pool.nodes, 1) - self.extremes(pool)[1]
        excess: Floats = (above * self.pressing.take(pool.nodes, 1) if self.usage else above).max(0)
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

    def sizes(self, shape: Shape, pod: Pod | None = None) -> Floats:
        """As a column. Usage is that of the pod, and nothing without one."""
        if shape not in self._sizes:
            sizes = self._sizes[shape] = np.zeros_like(self.noise)
            sizes[: len(self._requested), 0] = [shape.requests.get(each, 0) for each in self._requested]
        if not (self.usage and pod):
            return self._sizes[shape]
        sizes = self._sizes[shape].copy()
        sizes[len(self._requested) :, 0] = self.usage.sizes(pod)
        return sizes

    def size_matrix(self, pods: Sequence[Pod]) -> Floats:
        """By resource and pod."""
        requests = [each.requests for each in map(self._ledger.shape, pods)]
        rows = [[each.get(name, 0) for each in requests] for name in self._requested]
        if self.usage:
            rows += map(list, zip(*map(self.usage.sizes, pods), strict=True))
        return np.array(rows, float).reshape(len(self.resources), len(pods))

    def bulk(self, shape: Shape, node: int) -> float:
        """The share of the node that a pod takes, summed over resources."""
        return float(self.inverse[:, node] @ self.sizes(shape)[:, 0])

    def fullness(self, shape: Shape, nodes: list[int]) -> dict[int, float]:
        """Each node's load in the resources that the pod would free."""
        freed = self.sizes(shape)[:, 0] @ (self.load.take(nodes, 1) * self.weight.take(nodes, 1))
        return dict(zip(nodes, freed.tolist(), strict=True))

    def appeal(self, sizes: Floats, source: int, at: Ints) -> Floats:
        """How good each destination looks. The goals decide which moves are allowed."""
        if self.ceiling:
            # Best is a full node whose room has the pod's proportions, so that no resource is left over.
            load, share = self.load.take(at, 1), sizes * self.inverse.take(at, 1)
            room = np.maximum(self.ceiling - load, 0)
            alike = (share * room).sum(0) / np.sqrt(
                (share * share).sum(0) * (room * room).sum(0) + EPSILON**2
            )
            snug = alike + _WEIGHT_OF_FULLNESS * load.mean(0)
            appeal: Floats = (snug - (share > room).any(0) * 2).round(12)
        else:
            appeal = self._appeal(sizes, source, at)[0].round(12)
        return appeal

    def best_appeals(self, sizes: Floats, source: int, at: Ints) -> Floats:
        """For each pod, its appeal on the best of these nodes; -inf if it gains on none."""
        appeals, here = self._appeal(sizes, source, at), slice(source, source + 1)
        gap, weighted = self.load[:, here] - self.load.take(at, 1), (sizes * self.weight[:, here]).T
        step = self.inverse[:, here] + self.inverse.take(at, 1)
        appeals[weighted @ (gap + gap) - (weighted * sizes.T) @ step <= EPSILON] = -np.inf
        if self.usage:
            appeals[~self._is_beyond_noise(sizes, source, at)] = -np.inf
        # Rounded, so that equal pods rank by name and not by the order of a sum.
        best: Floats = appeals.max(1).round(12)
        return best

    def beyond_noise(self, leaving: Floats, arriving: Floats, source: int, at: Ints) -> Mask:
        """Whether a move gains even if the figures are off. By resource, pod and destination."""
        here = slice(source, source + 1)
        relief = leaving * self.inverse[:, here]
        out = (2 * self.load[:, here] - relief) * leaving * self._least_weight[:, here]
        out *= relief >= self._least_relief
        into = arriving * self._most_weight[:, here]
        # The rise in the squares there, as a product of matrices, so that only one array has all three axes.
        by_pod = np.array((into + into, into * arriving)).transpose(1, 2, 0)
        by_node = np.array((self.load.take(at, 1), self.inverse.take(at, 1))).transpose(1, 0, 2)
        found: Mask = by_pod @ by_node < (out - EPSILON)[:, :, None]
        return found

    def _is_beyond_noise(self, sizes: Floats, source: int, at: Ints) -> Mask:
        apart = self.load[:, source, None] - self.low.take(at, 1) > self.tolerance
        found: Mask = np.any(self.beyond_noise(sizes, sizes, source, at) & apart[:, None], 0)
        return found

    def _mean(self, pool: Pool) -> Floats:
        if pool.name not in self._means:
            self._means[pool.name] = self.load.take(pool.nodes, 1).sum(1, keepdims=True) / len(pool.nodes)
        return self._means[pool.name]

    def _appeal(self, sizes: Floats, source: int, at: Ints) -> Floats:
        """Sizes come by resource and pod; the result is by pod and destination."""
        nodes = np.concatenate((at, (source,)))
        deviation = self.load.take(nodes, 1) - self._mean(self._pools.of(source))
        step, share = self.inverse.take(nodes, 1), _LOPSIDEDNESS_WEIGHT / len(sizes)
        step[:, -1] *= -1
        # The fall in `strain`, multiplied out so that no array has an axis for resources, pods and nodes.
        slope = 2 * ((1 + _LOPSIDEDNESS_WEIGHT) * deviation - share * deviation.sum(0))
        rise = sizes.T @ (slope * step) + (1 + _LOPSIDEDNESS_WEIGHT) * ((sizes * sizes).T @ (step * step))
        relief = share * (sizes.T @ step) ** 2 - rise
        appeal: Floats = relief[:, :-1] + relief[:, -1:]
        return appeal


def strain(deviation: Floats) -> Floats:
    """A node's squared distance from its pool's mean, plus a surcharge for being lopsided.

    A node that is full in everything can shed any pod later. One that is full in CPU and empty in
    memory needs two moves, and that is where a search by gain alone stalls.
    """
    squares, total = (deviation * deviation).sum(0), deviation.sum(0)
    strained: Floats = squares + _LOPSIDEDNESS_WEIGHT * (squares - total * total / len(deviation))
    return strained
