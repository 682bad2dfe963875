"""What a run did, as `apply` and the policy's status show it."""

from datetime import datetime
from enum import StrEnum
from typing import NamedTuple

from msgspec.structs import asdict, replace

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.output.plan import Imbalance, PlannedMove, Skipped, State


class Ending(StrEnum):
    COMPLETED = "Completed"
    INCOMPLETE = "Incomplete"
    MOVE_LIMIT = "MoveLimit"
    TOO_MANY_FAILURES = "TooManyFailures"
    SCHEDULER_DISAGREES = "SchedulerDisagrees"
    MAINTENANCE = "Maintenance"
    WINDOW_CLOSED = "WindowClosed"
    SUSPENDED = "Suspended"
    DRY_RUN = "DryRun"
    POLICY_CHANGED = "PolicyChanged"
    INTERRUPTED = "Interrupted"
    DECLINED = "Declined"
    ERROR = "Error"


class Stop(NamedTuple):
    ending: Ending
    message: str


class MoveResult(PlannedMove, kw_only=True):
    outcome: Outcome
    landed_on: str = ""
    replacement: str = ""
    mispredicted: bool = False
    message: str = ""

    def summary(self) -> str:
        route = " -> ".join(filter(None, (self.source, self.landed_on or self.to)))
        detail = f": {self.message}" if self.message else ""
        return f"{self.namespace}/{self.pod} {route} by {self.strategy}: {self.outcome}{detail}"


class Counts(Record):
    moved: int
    failed: int
    abandoned: int
    """Given up through no fault: deferred, overtaken by a change, interrupted, or missed by sampling."""
    mispredicted: int


class RunResult(Document):
    start_time: datetime
    end_time: datetime
    trigger: str
    result: Ending
    message: str
    imbalance: Imbalance
    counts: Counts
    moves: list[MoveResult]
    measured: bool
    """False if the cluster could not be read afterwards. `imbalance.after` then only repeats `before`."""
    state: State | None = None
    """That of a plan made afterwards."""
    unready: list[str] = []
    """The pods that should have taken an old one's place, and do not serve."""
    in_flight: list[str] = []
    """The moves that are neither finished nor undone."""
    plan: str = ""
    """The id of the reviewed plan that was carried out."""
    skipped: list[Skipped] = []
    """Its moves that were not started."""

    @property
    def succeeded(self) -> bool:
        troubled = (Ending.TOO_MANY_FAILURES, Ending.SCHEDULER_DISAGREES, Ending.INTERRUPTED, Ending.ERROR)
        return not (self.counts.failed or self.unready) and self.result not in troubled

    def summary(self) -> str:
        tallies = (
            f"{count} {name}" for name, count in asdict(self.counts).items() if count or name == "moved"
        )
        change = f"imbalance {self.imbalance.before:g} -> {self.imbalance.after:g} points"
        if not self.measured:
            change = f"imbalance {self.imbalance.before:g} points before, and not measured afterwards"
        return f"{', '.join(tallies)}; {change}. {self.result}: {self.message}."

    def after(self, earlier: "RunResult") -> "RunResult":
        """Two runs as one."""
        moves = earlier.moves + self.moves
        imbalance = Imbalance(earlier.imbalance.before, self.imbalance.after)
        return replace(
            self,
            start_time=earlier.start_time,
            imbalance=imbalance,
            counts=count_outcomes(moves),
            moves=moves,
        )


def idle_result(now: datetime, trigger: str, stop: Stop, imbalance: float, state: State | None) -> RunResult:
    """Of a run that never began."""
    now, unchanged = now.replace(microsecond=0), Imbalance(imbalance, imbalance)
    return RunResult(now, now, trigger, *stop, unchanged, count_outcomes([]), [], True, state)


def count_outcomes(moves: list[MoveResult]) -> Counts:
    moved = sum(move.outcome == Outcome.MOVED for move in moves)
    failed = sum(move.outcome.failed for move in moves)
    return Counts(moved, failed, len(moves) - moved - failed, sum(move.mispredicted for move in moves))
