"""The plan, as the command line and the policy's status show it."""

from enum import StrEnum
from functools import lru_cache
from typing import Any

from msgspec import field

from kube_rebalancer.model.document import Document, Record
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.planning.reasons import REMEDIES, Purpose, Reason, Refusal
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.scheduler.forecast import Certainty


class State(StrEnum):
    WITHIN_TOLERANCE = "WithinTolerance"
    FIXABLE = "Fixable"
    BLOCKED = "Blocked"
    NO_POOLS = "NoPools"


class Imbalance(Record):
    before: float
    after: float


class WorkloadName(Record):
    kind: str
    name: str


class Move(Record, kw_only=True):
    namespace: str
    pod: str
    workload: WorkloadName
    source: str = field(name="from")
    to: str
    strategy: Strategy
    reason: Purpose
    certainty: Certainty
    candidates: list[str] = []


class Blocker(Record):
    reason: Reason
    message: str
    remedy: str


class Skipped(Record):
    namespace: str
    pod: str
    node: str
    reason: Reason
    message: str
    temporary: bool = False
    blockers: tuple[Blocker, ...] = ()
    """All that stands in its way, starting with `reason`. Nothing, if there is no call to move it."""


class PoolChange(Record):
    name: str
    nodes: int
    before: dict[str, float]
    after: dict[str, float]
    state: State

    @property
    def imbalance(self) -> Imbalance:
        return Imbalance(max(self.before.values()), max(self.after.values()))


class NodeChange(Record):
    name: str
    pool: str
    before: dict[str, float]
    after: dict[str, float]


class Advice(Record):
    summary: str
    risk: str
    patch: dict[str, Any]
    """A merge patch for the policy. The figures are those of the plan made with it."""
    imbalance: float
    move_count: int
    steering: bool = False
    """Whether that plan is steered as well, which is a setting of the operator and not of the policy."""


class Plan(Document):
    state: State
    tolerance_points: int
    imbalance: Imbalance
    move_count: int
    more_later: bool
    """Whether moves remain that must wait, or that exceed `maxMoves`."""
    advice: list[Advice]
    pools: list[PoolChange]
    nodes: list[NodeChange]
    moves: list[Move]
    skipped: list[Skipped]
    notes: list[str]


def to_points(fraction: float) -> float:
    return round(100 * fraction, 1)


def describe_move(proposal: Proposal) -> Move:
    pod, workload = proposal.candidate.pod, proposal.candidate.mobility.workload
    return Move(
        namespace=pod.namespace,
        pod=pod.name,
        workload=WorkloadName(workload.kind, workload.name),
        source=pod.node,
        to=proposal.to,
        strategy=proposal.strategy,
        reason=proposal.purpose,
        certainty=proposal.certainty,
        candidates=list(proposal.possible) if proposal.certainty == Certainty.TIED else [],
    )


def describe_skipped(pod: Pod, why: Refusal) -> Skipped:
    return Skipped(pod.namespace, pod.name, pod.node, why.reason, why.message, why.temporary, _blockers(why))


@lru_cache(maxsize=4096)  # Replicas share theirs.
def _blockers(refusal: Refusal) -> tuple[Blocker, ...]:
    if refusal.reason == Reason.WITHIN_TOLERANCE:
        return ()
    return tuple(
        Blocker(each.reason, each.message, each.remedy or REMEDIES[each.reason]) for each in refusal.blockers
    )
