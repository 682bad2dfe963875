"""The facts about nodes that no pod changes, as arrays."""

from collections.abc import Iterable, Mapping
from functools import cached_property
from typing import NamedTuple

import numpy as np

from kube_rebalancer.model.base import fingerprint
from kube_rebalancer.model.kube.node import CORDON, Node, Taint
from kube_rebalancer.model.kube.podspec import PodSpec
from kube_rebalancer.model.kube.selectors import NodeSelector, NodeSelectorTerm, Selector, equalities
from kube_rebalancer.model.values.quantity import CPU, MEMORY, amounts
from kube_rebalancer.scheduler.arrays import LARGEST_ALLOCATABLE, Ints, Mask


class Topology(NamedTuple):
    """The domains of one label key. Nodes without the label share the last domain."""

    domain: Ints
    values: list[str]
    labelled: Mask

    def totals(self, by_node: Mapping[int, int], only: Mask | None = None) -> Ints:
        """Sums by domain."""
        nodes = np.fromiter(by_node, np.int64, len(by_node))
        counts = np.fromiter(by_node.values(), np.float64, len(by_node))
        if only is not None:
            counts *= only[nodes]
        return np.bincount(self.domain[nodes], counts, len(self.values) + 1).astype(np.int64)

    def neighbours(self, by_node: Mapping[int, int]) -> Ints:
        """For each node, the sum over its domain; zero for a node without the label."""
        totals = self.totals(by_node)
        totals[-1] = 0
        return totals[self.domain]

    def present(self, nodes: Mask) -> Mask:
        """By domain: whether it holds one of these nodes."""
        return np.bincount(self.domain, nodes, len(self.values) + 1) > 0


class NodeTable:
    def __init__(self, nodes: list[Node]) -> None:
        self.nodes = nodes
        self.names = [node.name for node in nodes]
        self.index = {name: position for position, name in enumerate(self.names)}
        self.size = len(nodes)
        self.all: Mask = np.ones(self.size, np.bool_)
        self._allocatable: dict[str, Ints] = {}
        self._divisors: dict[str, Ints] = {}
        self._topologies: dict[str, Topology] = {}
        self._placements: dict[bytes, Placement] = {}
        for position, node in enumerate(nodes):
            for resource, size in amounts(node.status.allocatable).items():
                self.allocatable(resource)[position] = min(size, LARGEST_ALLOCATABLE)

    def remark(self, nodes: Iterable[Node]) -> None:
        """Takes known nodes' new cordon, taints and conditions."""
        for node in nodes:
            self.nodes[self.index[node.name]] = node
        _forget(self, "cordoned", "not_ready", "taint_groups")
        for placement in self._placements.values():
            _forget(
                placement,
                "cordoned",
                "untolerated",
                "tolerated",
                "soft_taints",
                "lacking_features",
                "allowed",
            )

    def zeros(self) -> Ints:
        return np.zeros(self.size, np.int64)

    def allocatable(self, resource: str) -> Ints:
        if resource not in self._allocatable:
            self._allocatable[resource] = self.zeros()
        return self._allocatable[resource]

    def divisor(self, resource: str) -> Ints:
        """Allocatable, but never zero."""
        if resource not in self._divisors:
            self._divisors[resource] = np.maximum(self.allocatable(resource), 1)
        return self._divisors[resource]

    def topology(self, key: str) -> Topology:
        if key not in self._topologies:
            found = [node.metadata.labels.get(key) for node in self.nodes]
            values = sorted({value for value in found if value is not None})
            codes: dict[str | None, int] = {value: code for code, value in enumerate(values)}
            domain = np.array([codes.get(value, len(values)) for value in found], np.int64)
            self._topologies[key] = Topology(domain, values, domain < len(values))
        return self._topologies[key]

    def matching(self, selector: Selector) -> Mask:
        mask = self.all.copy()
        for requirement in selector:
            topology = self.topology(requirement.key)
            accepted = [requirement.accepts(value) for value in (*topology.values, None)]
            mask &= np.array(accepted)[topology.domain]
        return mask

    def matching_term(self, term: NodeSelectorTerm) -> Mask:
        if not (term.match_expressions or term.match_fields):
            return ~self.all
        mask = self.matching(tuple(expression.compile() for expression in term.match_expressions))
        for expression in term.match_fields:
            requirement = expression.compile()
            mask &= np.array([requirement.accepts(name) for name in self.names], np.bool_)
        return mask

    def matching_any(self, selector: NodeSelector) -> Mask:
        mask = ~self.all
        for term in selector.node_selector_terms:
            mask |= self.matching_term(term)
        return mask

    def placement(self, spec: PodSpec) -> "Placement":
        key = fingerprint(spec.node_selector, spec.node_affinity, spec.tolerations, spec.needed_features)
        if key not in self._placements:
            self._placements[key] = Placement(self, spec)
        return self._placements[key]

    @cached_property
    def has_cpu_and_memory(self) -> Ints:
        return ((self.allocatable(CPU) > 0) & (self.allocatable(MEMORY) > 0)).astype(np.int64)

    @cached_property
    def cordoned(self) -> Mask:
        return np.array([node.spec.unschedulable for node in self.nodes], np.bool_)

    @cached_property
    def not_ready(self) -> set[int]:
        return {position for position, node in enumerate(self.nodes) if not node.ready}

    @cached_property
    def taint_groups(self) -> list[tuple[tuple[Taint, ...], list[int]]]:
        groups: dict[bytes, tuple[tuple[Taint, ...], list[int]]] = {}
        for position, node in enumerate(self.nodes):
            if taints := node.spec.taints:
                groups.setdefault(fingerprint(taints), (taints, []))[1].append(position)
        return list(groups.values())

    @cached_property
    def images(self) -> dict[str, dict[int, int]]:
        """For each image name, its size on each node that has it."""
        images: dict[str, dict[int, int]] = {}
        for position, node in enumerate(self.nodes):
            for image in node.status.images:
                for name in image.names or ():
                    images.setdefault(name, {})[position] = image.size_bytes
        return images


class Placement:
    """What one combination of node selector, node affinity, tolerations and features makes of every node."""

    def __init__(self, table: NodeTable, spec: PodSpec) -> None:
        self._table = table
        self._spec = spec

    @cached_property
    def cordoned(self) -> Mask:
        return self._table.cordoned & (not CORDON.tolerated_by(self._spec.tolerations))

    @cached_property
    def untolerated(self) -> list[tuple[Taint, Mask]]:
        """Each node's first hard taint that the pod does not tolerate."""
        found = []
        for taints, nodes in self._table.taint_groups:
            blocking = (t for t in taints if t.hard and not t.tolerated_by(self._spec.tolerations))
            if taint := next(blocking, None):
                mask = ~self._table.all
                mask[nodes] = True
                found.append((taint, mask))
        return found

    @cached_property
    def tolerated(self) -> Mask:
        mask = self._table.all.copy()
        for _, nodes in self.untolerated:
            mask &= ~nodes
        return mask

    @cached_property
    def soft_taints(self) -> Ints | None:
        counts = self._table.zeros()
        for taints, nodes in self._table.taint_groups:
            counts[nodes] = sum(not t.hard and not t.tolerated_by(self._spec.tolerations) for t in taints)
        return counts if counts.any() else None

    @cached_property
    def restricted(self) -> bool:
        affinity = self._spec.node_affinity
        return bool(self._spec.node_selector or (affinity and affinity.required))

    @cached_property
    def matched(self) -> Mask:
        mask = self._table.matching(equalities(self._spec.node_selector))
        affinity = self._spec.node_affinity
        return mask & self._table.matching_any(affinity.required) if affinity and affinity.required else mask

    @cached_property
    def lacking_features(self) -> Mask:
        if not (needed := set(self._spec.needed_features)):
            return ~self._table.all
        return np.array(
            [not needed.issubset(n.status.declared_features) for n in self._table.nodes], np.bool_
        )

    @cached_property
    def allowed(self) -> Mask:
        return self.matched & self.tolerated & ~self.cordoned & ~self.lacking_features

    @cached_property
    def preference(self) -> Ints | None:
        """The summed weights of the preferred terms that each node matches."""
        affinity = self._spec.node_affinity
        if not (affinity and affinity.preferred):
            return None
        weights = self._table.zeros()
        for term in affinity.preferred:
            weights += term.weight * self._table.matching_term(term.preference)
        return weights

    @cached_property
    def named(self) -> set[str] | None:
        """The only nodes that the scheduler looks at, when every term pins `metadata.name`."""
        affinity = self._spec.node_affinity
        if not (affinity and affinity.required and affinity.required.node_selector_terms):
            return None
        named: set[str] = set()
        for term in affinity.required.node_selector_terms:
            pins = [set(field.values) for field in term.match_fields if field.operator == "In"]
            if not pins:
                return None
            named |= set.intersection(*pins)
        return named


def _forget(holder: object, *cached_properties: str) -> None:
    for name in cached_properties:
        vars(holder).pop(name, None)
