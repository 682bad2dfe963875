"""Each node's movable pods as arrays, with those that are alike numbered alike."""

from collections.abc import Hashable
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.scheduler.arrays import Floats
from kube_rebalancer.scheduler.rules import Rule
from kube_rebalancer.scheduler.shape import Shape


class OnNode(NamedTuple):
    """In the order of their names."""

    candidates: list[Candidate]
    kinds: list[int]
    sizes: Floats
    surges: Floats


class Residents:
    """A pod that it lists may since have left or been held back. It does not see one that was freed."""

    def __init__(self, judge: Judge, movable: Movable) -> None:
        self._judge = judge
        self._movable = movable
        self._on: dict[int, tuple[set[Pod], OnNode]] = {}
        self._kinds: dict[Shape, int] = {}
        self._numbers: dict[Hashable, int] = {}

    def on(self, node: int) -> OnNode:
        state = self._judge.state
        present = state.ledger.pods_on[node].values()
        if (known := self._on.get(node)) and known[0].issuperset(present):
            return known[1]
        found = sorted(self._movable.on(node), key=attrgetter("pod.namespace", "pod.name"))
        kinds = [self._kinds.get(e.mobility.replacement) or self._kind_of(e) for e in found]
        if usage := state.loads.usage:
            used = (map(int.bit_length, usage.sizes(each.pod)) for each in found)
            kinds = [self._number(kind, *each) for kind, each in zip(kinds, used, strict=True)]
        surges = np.array([each.mobility.strategies[0] == Strategy.SURGE for each in found], float)
        residents = OnNode(found, kinds, state.loads.size_matrix([each.pod for each in found]), surges)
        self._on[node] = set(present), residents
        return residents

    def _kind_of(self, candidate: Candidate) -> int:
        shape, state = candidate.mobility.replacement, self._judge.state
        rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads)
        claims = shape.sample.spec.volumes and state.ledger.volumes.claims(shape.sample)
        kind = self._kinds[shape] = self._number(
            *shape.requests.items(),
            *shape.held.items(),
            shape.placement,
            shape.ports,
            tuple((each.required, each.key) for each in rules),
            shape if claims or state.penalties.ties_to_others(shape) else None,
            candidate.mobility.strategies,
            self._judge.is_steered(candidate, Strategy.SURGE),
        )
        return kind

    def _number(self, *traits: Hashable) -> int:
        return self._numbers.setdefault(traits, len(self._numbers) + 1)
