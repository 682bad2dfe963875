"""Which pod is where, in two sets of books.

The scheduler still sees a terminating pod: it holds its room, its ports and its affinity. Balance is
judged on the pods that stay. Both sets are kept here, so that they cannot drift apart.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

import numpy as np

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.scheduler.arrays import Ints
from kube_rebalancer.scheduler.census import Census, Cohort, MatcherIndex, Tally, adjust
from kube_rebalancer.scheduler.nodes import NodeTable
from kube_rebalancer.scheduler.requests import HostPort
from kube_rebalancer.scheduler.rules import Rule, RuleCompiler, Term
from kube_rebalancer.scheduler.shape import Shape
from kube_rebalancer.scheduler.volumes import VolumeBook, claim_names

T = TypeVar("T")

_MOST_MEMOS = 256


class Ledger:
    def __init__(self, snapshot: Snapshot) -> None:
        self.snapshot = snapshot
        self.minor_version = snapshot.minor_version()
        self.table = table = NodeTable(snapshot.all(kinds.NODE))
        self.compiler = RuleCompiler(snapshot, table)
        self.census = Census()
        self.volumes = VolumeBook(snapshot, table, self.minor_version)
        self.requested: dict[str, Ints] = defaultdict(table.zeros)
        self.staying: dict[str, Ints] = defaultdict(table.zeros)
        self.scored = table.zeros(), table.zeros()
        self.ports: dict[HostPort, dict[int, int]] = defaultdict(dict)
        self.pods: dict[str, Pod] = {}
        self.pods_on: list[dict[str, Pod]] = [{} for _ in range(table.size)]
        self.replicas: dict[str, dict[int, int]] = defaultdict(dict)
        """For each controller's UID, its staying pods by node."""
        self.pods_of: dict[str, dict[str, Pod]] = defaultdict(dict)
        """The same pods, by their own UIDs."""
        self.nominees: dict[str, Pod] = {}
        self._shapes: dict[tuple[object, ...], Shape] = {}
        self._shapes_at_start: dict[Pod, Shape] = {}
        """Each is asked for many times, and its key is slow to build."""
        self._holders: dict[Rule, Tally] = {}
        self._rule_index: MatcherIndex[tuple[Rule, Tally]] = MatcherIndex()
        self._rules_about: dict[Cohort, list[tuple[Rule, Tally]]] = {}
        self._tallies: dict[Shape, list[Tally]] = {}
        self._memos: dict[object, Any] = {}
        self._fill(snapshot.pods[key] for key in sorted(snapshot.pods))

    def shape(self, pod: Pod) -> Shape:
        return self._shapes_at_start.get(pod) or self._find_shape(pod)

    def _find_shape(self, pod: Pod) -> Shape:
        # Only a nomination and an ephemeral volume make the scheduler treat one replica unlike another.
        singular = (pod.nominated and not pod.node) or (pod.spec.volumes and pod.spec.has_ephemeral_volume)
        name = pod.name if singular else ""
        # The shape keeps its sample alive, so the id of the sample's labels is never reused.
        key = pod.spec, id(pod.labels), pod.namespace, pod.resize, pod.owner and pod.owner.uid, name
        shape = self._shapes.get(key)
        if shape is None:
            # Nothing else that is true of this pod may rub off on the siblings that share the shape.
            sample = Pod(
                namespace=pod.namespace,
                name=name,
                uid="",
                node="",
                labels=pod.labels,
                annotations={},
                owner=pod.owner,
                spec=pod.spec,
                nominated="" if pod.node else pod.nominated,
                resize=pod.resize,
            )
            cohort = self.census.cohort(pod.namespace, pod.labels)
            shape = self._shapes[key] = Shape(
                sample, cohort, table=self.table, compiler=self.compiler, minor_version=self.minor_version
            )
        return shape

    def put(self, pod: Pod) -> None:
        """Records a pod's current state, in place of any earlier one."""
        self.drop(pod.uid)
        if self._admit(pod):
            self._count(pod, 1)

    def drop(self, uid: str) -> None:
        if pod := self.pods.pop(uid, None):
            self._count(pod, -1)
        elif self.nominees:
            self.nominees.pop(uid, None)

    def remark(self, *nodes: Node) -> None:
        """Takes known nodes' new cordon, taints and conditions. Any other change needs new books."""
        self.table.remark(nodes)
        self.compiler.forget_taints()
        self._memos.clear()

    @contextmanager
    def supposing(self, *, present: Iterable[Pod] = (), absent: Iterable[Pod] = ()) -> Iterator[None]:
        """Changes the books for the length of a block."""
        changes = [*((pod.uid, pod) for pod in present), *((pod.uid, None) for pod in absent)]
        before = [(uid, self.pods.get(uid) or self.nominees.get(uid)) for uid, _ in changes]
        self._apply(changes)
        try:
            yield
        finally:
            self._apply(before)

    def memo(self, key: object, compute: Callable[[], T]) -> T:
        """Remembers a result until the books next change. Many workloads have pods of one size."""
        if key not in self._memos:
            if len(self._memos) >= _MOST_MEMOS:
                self._memos.clear()
            self._memos[key] = compute()
        result: T = self._memos[key]
        return result

    def rules(self) -> Iterator[Rule]:
        """Those that any pod holds."""
        return (rule for rule, holders in self._holders.items() if holders.seen)

    def rules_about(self, cohort: Cohort) -> list[tuple[Rule, Tally]]:
        """The rules of any pod that select this cohort, each with the pods that hold it."""
        rules = self._rules_about.get(cohort)
        if rules is None:
            rules = self._rules_about[cohort] = self._rule_index.matching(cohort.namespace, cohort.labels)
        return rules

    def demands_of(self, shape: Shape) -> object:
        """Equal for pods that the filters can tell apart only by their sizes."""
        sample, about = shape.sample, (term for term, _ in self.terms_about(shape.cohort))
        rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads, *about)
        has_disk = any(claim_names(sample)) or any(each.is_inline_disk for each in sample.spec.volumes)
        if sample.nominated or has_disk or any(each.required for each in rules):
            return shape
        return shape.placement, shape.ports, sample.spec.priority if self.nominees else 0

    def _apply(self, changes: list[tuple[str, Pod | None]]) -> None:
        for uid, pod in changes:
            if pod:
                self.put(pod)
            else:
                self.drop(uid)

    def _admit(self, pod: Pod) -> bool:
        """Whether it takes room on a node."""
        if pod.node in self.table.index and not pod.finished:
            self.pods[pod.uid] = pod
            return True
        if not pod.node and pod.active and pod.nominated in self.table.index:
            self.nominees[pod.uid] = pod
        return False

    def _fill(self, pods: Iterable[Pod]) -> None:
        """As `put` for each, but the sizes are summed at once, since NumPy is slow one element at a time."""
        shapes: dict[Shape, int] = {}
        rows: list[int] = []
        # In a file, two pods may have one UID.
        for pod in {pod.uid: pod for pod in pods}.values():
            if self._admit(pod):
                shape = self._shapes_at_start[pod] = self._find_shape(pod)
                node = self.table.index[pod.node]
                self._register(pod, shape, node, 1)
                rows += shapes.setdefault(shape, len(shapes)), node, pod.deleted is None
        shape_of, nodes, staying = np.array(rows, np.int64).reshape(-1, 3).T
        for resource in {name: None for shape in shapes for name in shape.held}:
            held = np.array([shape.held.get(resource, 0) for shape in shapes], np.int64)[shape_of]
            sizes = np.array([shape.requests.get(resource, 0) for shape in shapes], np.int64)[shape_of]
            np.add.at(self.requested[resource], nodes, held)
            np.add.at(self.staying[resource], nodes, sizes * staying)
        for side, scored in enumerate(self.scored):
            np.add.at(scored, nodes, np.array([shape.scored[side] for shape in shapes], np.int64)[shape_of])

    def _count(self, pod: Pod, sign: int) -> None:
        shape, node, stays = self.shape(pod), self.table.index[pod.node], pod.deleted is None
        self._memos.clear()
        for resource, size in shape.held.items():
            self.requested[resource][node] += sign * size
            if stays:
                self.staying[resource][node] += sign * shape.requests.get(resource, 0)
        self.scored[0][node] += sign * shape.scored[0]
        self.scored[1][node] += sign * shape.scored[1]
        self._register(pod, shape, node, sign)

    def _register(self, pod: Pod, shape: Shape, node: int, sign: int) -> None:
        stays = pod.deleted is None
        for tally in shape.cohort.tallies:
            tally.count(node, sign, stays)
        if shape.terms or shape.spreads:
            for tally in self._held_by(shape):
                tally.count(node, sign, stays)
        for port in shape.ports:
            adjust(self.ports[port], node, sign)
        if pod.spec.volumes:
            self.volumes.count(pod, node, sign)
        if stays and sign > 0:
            self.pods_on[node][pod.uid] = pod
        elif stays:
            del self.pods_on[node][pod.uid]
        if stays and pod.owner:
            adjust(self.replicas[pod.owner.uid], node, sign)
            if sign > 0:
                self.pods_of[pod.owner.uid][pod.uid] = pod
            else:
                del self.pods_of[pod.owner.uid][pod.uid]

    def _held_by(self, shape: Shape) -> list[Tally]:
        if shape not in self._tallies:
            rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads)
            for rule in rules:
                if rule not in self._holders:
                    self._holders[rule] = Tally()
                    self._rule_index.add(rule.matcher, (rule, self._holders[rule]))
                    self._rules_about.clear()
            self._tallies[shape] = [self._holders[rule] for rule in rules]
        return self._tallies[shape]

    def terms_about(self, cohort: Cohort) -> Iterator[tuple[Term, Tally]]:
        return ((rule, holders) for rule, holders in self.rules_about(cohort) if isinstance(rule, Term))
