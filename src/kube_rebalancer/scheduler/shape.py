"""What the scheduler needs to know about a pod, worked out once for all its identical replicas."""

from copy import copy
from functools import cached_property

from msgspec.structs import replace

from kube_rebalancer.model.kube.pod import Pod, Resize
from kube_rebalancer.model.kube.podspec import Container, PodSpec
from kube_rebalancer.model.values.quantity import CPU, MEMORY, Amounts
from kube_rebalancer.scheduler.arrays import LARGEST_REQUEST
from kube_rebalancer.scheduler.census import Cohort
from kube_rebalancer.scheduler.nodes import NodeTable, Placement
from kube_rebalancer.scheduler.requests import (
    host_ports,
    pod_requests,
    scored_requests,
    scored_requests_without_sidecars,
)
from kube_rebalancer.scheduler.rules import RuleCompiler, Spread, Term

# In 1.34 the least-allocated score overlooks the incoming pod's pod-level requests.
_POD_LEVEL_SCORED_SINCE = 36
# A namespaceSelector that an unlabelled namespace would match is taken to match them all.
# Patch releases may have the cure, and the scheduler does not tell its version.
_NAMESPACE_SELECTOR_FAULT = range(34, 37)
_RESIZE_SINCE = 33
# Before, the least-allocated score left out the running sidecars of pods already on a node.
_SIDECARS_SCORED_SINCE = 32


class Shape:
    def __init__(
        self, pod: Pod, cohort: Cohort, *, table: NodeTable, compiler: RuleCompiler, minor_version: int
    ) -> None:
        resize = pod.resize if minor_version >= _RESIZE_SINCE else None
        self.sample = pod
        self.cohort = cohort
        self._spec = spec = pod.spec.starting
        self.requests = _requests(pod.spec, resize)
        """What it settles at, which is its load."""
        self.held = self.requests if spec is pod.spec else _requests(spec, resize)
        """What the scheduler counts, which is more during a startup boost."""
        if spec.init_containers and minor_version < _SIDECARS_SCORED_SINCE:
            self.scored = _capped(scored_requests_without_sidecars(spec))
        elif not (resize or spec.resources) and all(map(_asks_for_both, spec.all_containers)):
            self.scored = self.held.get(CPU, 0), self.held.get(MEMORY, 0)
        else:
            self.scored = _capped(scored_requests(spec, resize, incoming=False))
        self.ports = host_ports(pod.spec, minor_version)
        self.terms = compiler.terms(pod)
        self.incoming_terms = self.terms
        """Its terms as the scheduler reads them while it places the pod. Only a reading has others."""
        self.spreads = compiler.spreads(pod)
        self._minor_version = minor_version
        self._table = table
        self._compiler = compiler

    @cached_property
    def placement(self) -> Placement:
        return self._table.placement(self.sample.spec)

    @cached_property
    def scored_incoming(self) -> tuple[int, int]:
        spec = self._spec
        if not (spec.resources or spec.init_containers):
            return self.scored
        if self._minor_version < _POD_LEVEL_SCORED_SINCE:
            spec = replace(spec, resources=None)
        return _capped(scored_requests(spec, None, incoming=True))

    @cached_property
    def readings(self) -> tuple["Shape", ...]:
        """With the fault and without, if this version may have it and that changes the terms."""
        if not (self.terms and self._minor_version in _NAMESPACE_SELECTOR_FAULT):
            return ()
        faulty = self._compiler.terms(self.sample, blind_to_namespace_labels=True)
        return () if faulty == self.terms else (self._read_as(faulty), self._read_as(self.terms))

    def _read_as(self, terms: tuple[Term, ...]) -> "Shape":
        reading = copy(self)
        reading.incoming_terms, reading.readings = terms, ()
        return reading

    @cached_property
    def scored_spreads(self) -> tuple[Spread, ...]:
        if self.spreads:
            return tuple(spread for spread in self.spreads if not spread.required)
        return self._compiler.default_spreads(self.sample, self.placement)


def _requests(spec: PodSpec, resize: Resize | None) -> Amounts:
    return {name: min(size, LARGEST_REQUEST) for name, size in pod_requests(spec, resize).items()}


def _asks_for_both(container: Container) -> bool:
    """Then the score assumes nothing for it."""
    return CPU in container.resources.requests and MEMORY in container.resources.requests


def _capped(sizes: tuple[int, int]) -> tuple[int, int]:
    return min(sizes[0], LARGEST_REQUEST), min(sizes[1], LARGEST_REQUEST)
