"""What the scheduler needs to know about a pod, worked out once for all its identical replicas."""

from functools import cached_property

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.scheduler.arrays import LARGEST_REQUEST
from kube_rebalancer.scheduler.census import Cohort
from kube_rebalancer.scheduler.nodes import NodeTable, Placement
from kube_rebalancer.scheduler.requests import host_ports, pod_requests, scored_requests
from kube_rebalancer.scheduler.rules import RuleCompiler, Spread


class Shape:
    def __init__(
        self, pod: Pod, cohort: Cohort, *, table: NodeTable, compiler: RuleCompiler, minor_version: int
    ) -> None:
        self.sample = pod
        self.cohort = cohort
        self.requests = {
            name: min(size, LARGEST_REQUEST) for name, size in pod_requests(pod.spec, pod.resize).items()
        }
        self.scored = _capped(scored_requests(pod.spec, pod.resize, incoming=False))
        self.ports = host_ports(pod.spec, minor_version)
        self.terms = compiler.terms(pod)
        self.spreads = compiler.spreads(pod)
        self._table = table
        self._compiler = compiler

    @cached_property
    def placement(self) -> Placement:
        return self._table.placement(self.sample.spec)

    @cached_property
    def scored_incoming(self) -> tuple[int, int]:
        spec = self.sample.spec
        return _capped(scored_requests(spec, None, incoming=True)) if spec.resources else self.scored

    @cached_property
    def scored_spreads(self) -> tuple[Spread, ...]:
        if self.spreads:
            return tuple(spread for spread in self.spreads if not spread.required)
        return self._compiler.default_spreads(self.sample, self.placement)


def _capped(sizes: tuple[int, int]) -> tuple[int, int]:
    return min(sizes[0], LARGEST_REQUEST), min(sizes[1], LARGEST_REQUEST)
