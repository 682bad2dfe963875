"""What a drain did."""

from collections.abc import Iterable
from datetime import datetime

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.drain.forecast import LostVolume
from kube_rebalancer.planning.output.findings import Savings
from kube_rebalancer.planning.output.plan import Skipped
from kube_rebalancer.run.chronicle import WorkloadAccount
from kube_rebalancer.run.result import Ending, MoveResult, Stop


class Measurement(Record):
    """How a workload that the drain touched has come out of it."""

    namespace: str
    kind: str
    name: str
    ready_before: int
    ready_after: int
    expected: int
    """As before, less what the forecast left Pending, and at most its count as it is now."""

    @property
    def is_short(self) -> bool:
        return self.ready_after < self.expected

    def summary(self) -> str:
        title = f"{self.kind} {self.namespace}/{self.name}"
        return f"{title} has {self.ready_after} of {self.expected} replicas Ready"


class LetThrough(Record):
    """An eviction that the guard did not hold, or held no longer. A budget may still have refused it."""

    namespace: str
    pod: str
    node: str
    decision: str
    message: str


class DrainResult(Document, kw_only=True):
    start_time: datetime
    end_time: datetime
    nodes: list[str]
    result: Ending
    message: str
    moves: list[MoveResult]
    remaining: list[Skipped]
    """The pods that should have gone, and have not."""
    workloads: list[Measurement] = []
    lost_volumes: list[LostVolume] = []
    cordoned: list[str] = []
    """Those of the nodes that are cordoned at the end."""
    unready: list[str] = []
    in_flight: list[str] = []
    account: list[WorkloadAccount] = []
    """Only from the command, as is `restartedJobs`."""
    restarted_jobs: list[str] = []
    savings: Savings | None = None
    """With `--spare`, if every node was emptied."""
    let_through: list[LetThrough] = []
    """Only in a policy's `lastDrain`."""

    @property
    def succeeded(self) -> bool:
        return self.result in (Ending.COMPLETED, Ending.DECLINED)

    def complaint(self) -> str:
        return self.message + (f"; still cordoned: {', '.join(self.cordoned)}" if self.cordoned else "")

    def summary(self) -> str:
        moved, evicted = (
            sum(each.outcome == wanted for each in self.moves) for wanted in (Outcome.MOVED, Outcome.EVICTED)
        )
        tallies = f"{moved} moved" + (f", {evicted} evicted" if evicted else "")
        left = f", {counted(len(self.remaining), 'pod')} left" if self.remaining else ""
        return f"{tallies}{left}. {self.result}: {self.message}."


def unstarted(
    now: datetime, nodes: Iterable[str], stop: Stop, *, cordoned: Iterable[str] = ()
) -> DrainResult:
    now = now.replace(microsecond=0)
    return DrainResult(
        start_time=now,
        end_time=now,
        nodes=sorted(nodes),
        result=stop.ending,
        message=stop.message,
        moves=[],
        remaining=[],
        cordoned=sorted(cordoned),
    )
