"""Moves and steps as values, and what a run and the planner tell each other."""

from collections.abc import Collection, Mapping
from enum import Enum, auto
from typing import NamedTuple

from msgspec.structs import replace

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose
from kube_rebalancer.planning.state.destinations import Bar
from kube_rebalancer.scheduler.landing import Certainty


class Proposal(NamedTuple):
    """One move."""

    candidate: Candidate
    strategy: Strategy
    purpose: Purpose
    to: str
    possible: tuple[str, ...]
    """Every node on which the replacement is expected to land."""
    certainty: Certainty
    tolerance: float | None
    """The one under which it helps by itself. None if it is worth making only with the rest of its step."""
    unsteered: str = ""
    """Why it is not steered, although steering is on."""
    affinity_group: tuple[str, ...] = ()
    """The UIDs of the pods, its own among them, of which none goes before all their replacements serve."""

    @property
    def is_certain(self) -> bool:
        return self.certainty in (Certainty.EXACT, Certainty.STEERED)

    def replacement(self) -> Pod:
        """The pod that will exist if all goes as predicted."""
        return replacement_for(self.candidate, self.to)


Step = tuple[Proposal, ...]
"""One move, or several in order that make sense only together. It lowers a goal and raises none above it."""


def replacement_for(candidate: Candidate, node: str) -> Pod:
    pod, sample = candidate.pod, candidate.mobility.replacement.sample
    return replace(sample, uid=f"replaces/{pod.uid}", name=pod.name, node=node, owner=pod.owner)


class Hold(Enum):
    FOR_FLIGHT = auto()
    """Until a move in flight ends."""
    FOR_OLD_PODS = auto()
    """Until the old pods of earlier moves are gone, since they change where this one would land."""
    FOR_STATUS = auto()
    """Until a status catches up, if that is all it is."""
    FOR_NEW_STEP = auto()
    """The pod may still move, but not in this way."""
    FOR_GOOD = auto()


class Traffic(NamedTuple):
    """What earlier moves have yet to finish. The books count it all as done."""

    in_flight: Collection[Proposal] = ()
    going: Collection[Pod] = ()
    """Old pods that the scheduler still sees, and that may go at any moment."""
    stalled: Collection[Pod] = ()
    """Old pods whose moves are slow."""


class Restrictions(NamedTuple):
    """What a run has ruled out so far."""

    pods: frozenset[str] = frozenset()
    workloads: frozenset[str] = frozenset()
    nodes: Mapping[str, Bar] = {}
    steering: bool = False
    unsteerable: Mapping[str, str] = {}
