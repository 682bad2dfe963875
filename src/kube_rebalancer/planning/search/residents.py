"""Each node's movable pods as arrays, with those that are alike numbered alike."""

from collections.abc import Hashable
from dataclasses import dataclass, field
from operator import attrgetter
from typing import NamedTuple

import numpy as np

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.scheduler.arrays import Floats
from kube_rebalancer.scheduler.rules import Rule

_NAME = attrgetter("pod.namespace", "pod.name")


class OnNode(NamedTuple):
    """In the order of their names."""

    candidates: list[Candidate]
    uids: list[str]
    kinds: list[int]
    sizes: Floats
    surges: Floats


@dataclass
class KnownResidents:
    on: dict[int, tuple[set[Pod], OnNode]] = field(default_factory=dict)
    traits: dict[tuple[int, bool], tuple[int, ...]] = field(default_factory=dict)
    """By mobility and illness: the kind, whether it surges, and the requests."""
    numbers: dict[Hashable, int] = field(default_factory=dict)


class Residents:
    """A pod that it lists may since have left or been held back. It does not see one that was freed."""

    def __init__(self, judge: Judge, movable: Movable, known: KnownResidents) -> None:
        self._judge = judge
        self._movable = movable
        self._on, self._traits, self._numbers = known.on, known.traits, known.numbers

    def on(self, node: int) -> OnNode:
        state = self._judge.state
        present, settled = set(state.ledger.pods_on[node].values()), self._movable.settled_pods
        if (known := self._on.get(node)) and all(pod.uid in settled for pod in present - known[0]):
            return known[1]
        found, traits = sorted(self._movable.on(node), key=_NAME), self._traits
        rows = [traits.get((id(each.mobility), each.ailing)) or self._traits_of(each) for each in found]
        columns = np.array(rows, float).reshape(len(rows), 2 + len(state.loads.resources)).T
        kinds, sizes = [row[0] for row in rows], columns[2:]
        if (usage := state.loads.usage) and found:
            used = [usage.sizes(each.pod) for each in found]
            kinds = [self._number(kind, *map(int.bit_length, e)) for kind, e in zip(kinds, used, strict=True)]
            sizes[-len(used[0]) :] = np.transpose(used)
        residents = OnNode(found, [each.pod.uid for each in found], kinds, sizes, columns[1])
        self._on[node] = present, residents
        return residents

    def _traits_of(self, candidate: Candidate) -> tuple[int, ...]:
        mobility, sizes = candidate.mobility, self._judge.state.loads.sizes(candidate.shape)
        traits = self._kind_of(candidate), mobility.strategies[0] == Strategy.SURGE, *sizes[:, 0].tolist()
        self._traits[id(mobility), candidate.ailing] = traits
        return traits

    def _kind_of(self, candidate: Candidate) -> int:
        shape, state = candidate.mobility.replacement, self._judge.state
        rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads)
        claims = shape.sample.spec.volumes and state.ledger.volumes.claims(shape.sample)
        return self._number(
            *shape.requests.items(),
            *shape.held.items(),
            shape.placement,
            shape.ports,
            tuple((each.required, each.key) for each in rules),
            shape if claims or state.penalties.ties_to_others(shape) else None,
            candidate.mobility.strategies,
            self._judge.is_steerable(candidate),
        )

    def _number(self, *traits: Hashable) -> int:
        return self._numbers.setdefault(traits, len(self._numbers) + 1)
