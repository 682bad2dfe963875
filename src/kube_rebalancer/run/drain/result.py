"""What a drain did."""

from datetime import datetime

from kube_rebalancer.model.document import Document
from kube_rebalancer.model.words import counted
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.plan import Skipped
from kube_rebalancer.run.result import Ending, MoveResult


class DrainResult(Document, kw_only=True):
    start_time: datetime
    end_time: datetime
    nodes: list[str]
    result: Ending
    message: str
    moves: list[MoveResult]
    remaining: list[Skipped]
    """The pods that should have gone, and have not."""
    cordoned: list[str] = []
    """Those of the nodes that are cordoned at the end."""
    unready: list[str] = []
    in_flight: list[str] = []

    @property
    def succeeded(self) -> bool:
        return self.result in (Ending.COMPLETED, Ending.DECLINED)

    def summary(self) -> str:
        moved, evicted = (
            sum(each.outcome == wanted for each in self.moves) for wanted in (Outcome.MOVED, Outcome.EVICTED)
        )
        tallies = f"{moved} moved" + (f", {evicted} evicted" if evicted else "")
        left = f", {counted(len(self.remaining), 'pod')} left" if self.remaining else ""
        return f"{tallies}{left}. {self.result}: {self.message}."
