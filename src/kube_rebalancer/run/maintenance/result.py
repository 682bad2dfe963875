"""What a maintenance did."""

from datetime import datetime

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.drain.forecast import LostVolume
from kube_rebalancer.run.chronicle import WorkloadAccount
from kube_rebalancer.run.result import Ending, MoveResult, RunResult


class WaveResult(Record):
    nodes: list[str]
    start_time: datetime
    end_time: datetime
    moves: list[MoveResult]


class MaintenanceResult(Document, kw_only=True):
    start_time: datetime
    end_time: datetime
    result: Ending
    message: str
    waves: list[WaveResult]
    """Since it was started or last resumed, as is the rest."""
    workloads: list[WorkloadAccount]
    rebalance: RunResult | None = None
    restarted_jobs: list[str] = []
    lost_volumes: list[LostVolume] = []
    remaining: list[str] = []
    """The nodes that are not done."""
    cordoned: list[str] = []

    @property
    def succeeded(self) -> bool:
        return self.result in (Ending.COMPLETED, Ending.DECLINED)

    def summary(self) -> str:
        done = {name for wave in self.waves for name in wave.nodes}.difference(self.remaining)
        replaced = counted(sum(each.pods_replaced for each in self.workloads), "pod")
        balance = f"; imbalance {self.rebalance.imbalance.after:g} points" if self.rebalance else ""
        tallies = f"{counted(len(done), 'node')} in {counted(len(self.waves), 'wave')}, {replaced} replaced"
        return f"{tallies}{balance}. {self.result}: {self.message}."
