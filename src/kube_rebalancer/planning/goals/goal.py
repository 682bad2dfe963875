"""What the search needs to know about a reason to move pods."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import Any, ClassVar, NamedTuple

import numpy as np
from numpy.typing import NDArray

from kube_rebalancer.planning.output.findings import Findings
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.scheduler.arrays import Ints
from kube_rebalancer.scheduler.shape import Shape

Effect = NDArray[np.signedinteger[Any]] | None
"""By destination: negative where the cost falls, positive where it rises. None if it cannot change."""

Cost = tuple[float, ...]


class Objection(NamedTuple):
    reason: Reason
    consequence: str
    """Words that follow the destination's name."""
    remedy: str = ""


class Project(NamedTuple):
    """Pods of one node that are to move together, or not at all."""

    node: int
    pods: list[Candidate]
    along_with: Sequence[int] = ()
    """The nodes of later projects, which are to take no pod."""
    destinations: Mapping[str, int] = {}
    """Where the pods had best go, by UID."""


class Goal(ABC):
    """A cost that the plan lowers. No step may raise it, unless that lowers a goal above it."""

    purpose: ClassVar[Purpose]
    """What the plan calls a move that lowers it."""
    objection: ClassVar[Objection | None]
    """What the plan says of a move that would raise it. None lets it rise and fall again within a step."""
    inviolable: ClassVar[bool] = False
    """Not even a goal above may raise it."""
    crosses_pools: ClassVar[bool] = False
    """A move that lowers it may end in any pool."""
    evens_out: ClassVar[bool] = False
    """It is served by the searches that take pods from full nodes to empty ones."""
    urgent: ClassVar[bool] = False
    """Its projects come before any other move, which might use up what they need."""
    before_spreading: ClassVar[bool] = False
    """Its projects go before replicas are spread, which would put pods on the very nodes that it empties."""
    yields_to_illness: ClassVar[bool] = False
    """It has no say in where a pod that keeps restarting is recycled to: that pod serves nobody."""
    in_place: ClassVar[bool] = False
    """A replacement on the same node serves it too."""

    def __init__(self, state: ClusterState) -> None:
        self.state = state

    @classmethod
    def is_on(cls, state: ClusterState) -> bool:
        """One that is off is never made or asked, and so costs nothing."""
        return True

    def offenders(self, shape: Shape, nodes: list[int]) -> Collection[int]:
        """Of the nodes that run pods of this shape, those from which one could leave to lower the cost."""
        return ()

    def projects(self, movable: Movable) -> Iterator[Project]:
        """Where single offenders do not say it. Each is tried in turn, with the state's `focus` on it."""
        return iter(())

    def note_refusal(self, project: Project, candidate: Candidate, why: Refusal) -> None:  # noqa: B027
        """The project has failed at this pod."""

    def report(self, findings: Findings, movable: Movable) -> None:  # noqa: B027
        """When the plan is complete."""

    @property
    def has_projects(self) -> bool:
        return type(self).projects is not Goal.projects

    @property
    def is_in_focus(self) -> bool:
        return self.state.focus is not None and self.state.focus.purpose == self.purpose and self.has_projects

    @abstractmethod
    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        """Of moving the pod to each of these nodes. Loads within `tolerance` count as even."""

    def cost(self, pool: Pool) -> Cost:
        """For a goal with no objection: what a step of several moves must lower."""
        return ()
