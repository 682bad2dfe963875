"""The plan, as the command line and the policy's status show it."""

import hashlib
from collections.abc import Iterable
from enum import StrEnum
from functools import lru_cache
from typing import Any

from msgspec import field, json

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.output.findings import Packing, PendingPod
from kube_rebalancer.planning.reasons import REMEDIES, Purpose, Reason, Refusal
from kube_rebalancer.planning.steps import Proposal, Step
from kube_rebalancer.scheduler.landing import Certainty

PLAN_FORMAT = 1


class State(StrEnum):
    WITHIN_TOLERANCE = "WithinTolerance"
    FIXABLE = "Fixable"
    BLOCKED = "Blocked"
    UNMEASURED = "Unmeasured"
    NO_POOLS = "NoPools"
    NOT_BALANCING = "NotBalancing"


class Imbalance(Record):
    before: float
    after: float


class WorkloadName(Record):
    kind: str
    name: str


class PlannedMove(Record, kw_only=True):
    namespace: str
    pod: str
    uid: str
    workload: WorkloadName
    source: str = field(name="from")
    to: str
    strategy: Strategy
    reason: Purpose
    certainty: Certainty
    candidates: list[str] = []
    unsteered: str = ""
    """Why it is not steered, in a plan that is."""
    same_step: bool = False
    """Whether it and the move before it make sense only together."""
    together: bool = False
    """Whether the old pods of its step all stay until all their replacements serve."""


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


class Severity(StrEnum):
    """The gravest first."""

    STUCK = "Stuck"
    LOSS = "Loss"
    OUTAGE = "Outage"


class Problem(Record):
    namespace: str
    pod: str
    node: str
    workload: WorkloadName
    reason: Reason
    message: str
    remedy: str
    certain: bool
    """Whether it happens whoever drains, in whatever order: to this pod, or to a sibling in its place."""
    severity: Severity | None = None
    """`Stuck`, `Loss` or `Outage`. A warning has none."""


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
    """Whether that plan is steered as well, which is not a setting of the policy."""
    nodes_freed: int | None = None


class Plan(Document, kw_only=True):
    id: str
    format_version: int
    cluster: str
    steering: bool
    state: State
    tolerance_points: int
    imbalance: Imbalance
    move_count: int
    more_later: bool
    """Whether moves remain that must wait, or that exceed `maxMoves`."""
    advice: list[Advice]
    pools: list[PoolChange]
    nodes: list[NodeChange]
    moves: list[PlannedMove]
    skipped: list[Skipped]
    notes: list[str]
    warnings: list[Problem] = []
    """What its moves may cost, such as failed requests."""
    packing: Packing | None = None
    pending: list[PendingPod] = []
    unknown_usage: str = ""
    """Why the usage of some node is unknown."""


def to_points(fraction: float) -> float:
    return round(100 * fraction, 1)


def plan_id(moves: Iterable[PlannedMove]) -> str:
    """The same for the same moves, in any order. It ends in a letter, so YAML never takes it for a number."""
    essentials = sorted(
        (
            each.namespace,
            each.pod,
            each.uid,
            each.source,
            each.to,
            each.strategy,
            each.certainty == Certainty.STEERED,
        )
        for each in moves
    )
    digest = hashlib.sha256(json.encode(essentials)).digest()
    return digest.hex()[:7] + "abcdef"[digest[-1] % 6]


def describe_steps(steps: Iterable[Step]) -> list[PlannedMove]:
    return [describe_move(move, same_step=place > 0) for step in steps for place, move in enumerate(step)]


def describe_move(proposal: Proposal, *, same_step: bool = False) -> PlannedMove:
    pod, workload = proposal.candidate.pod, proposal.candidate.mobility.workload
    return PlannedMove(
        namespace=pod.namespace,
        pod=pod.name,
        uid=pod.uid,
        workload=WorkloadName(workload.kind, workload.name),
        source=pod.node,
        to=proposal.to,
        strategy=proposal.strategy,
        reason=proposal.purpose,
        certainty=proposal.certainty,
        candidates=list(proposal.possible) if proposal.certainty == Certainty.TIED else [],
        unsteered=proposal.unsteered,
        same_step=same_step,
        together=bool(proposal.affinity_group),
    )


def describe_dropped(move: PlannedMove, why: Refusal) -> Skipped:
    """A move of a reviewed plan that is not made."""
    return Skipped(
        move.namespace, move.pod, move.source, why.reason, why.message, why.temporary, _blockers(why)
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
