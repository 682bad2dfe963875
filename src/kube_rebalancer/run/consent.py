"""What a person agreed to, which a run treats as a ceiling."""

from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.output.plan import Plan
from kube_rebalancer.planning.steps import Step
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.result import Ending, Stop


class Consent(NamedTuple):
    moves: int
    disruptions: int
    """Of the moves, those that cost a replica for a while."""
    as_of: datetime
    """A pod that had to wait then is not moved, even if its time has come since."""

    @classmethod
    def to(cls, plan: Plan, as_of: datetime) -> "Consent":
        return cls(plan.move_count, sum(move.strategy != Strategy.SURGE for move in plan.moves), as_of)

    def stop_before(self, step: Step, started: Collection[Flight]) -> Stop | None:
        if len(started) + len(step) > self.moves:
            return Stop(Ending.INCOMPLETE, f"more moves would help than the {self.moves} confirmed")
        disruptions = sum(not flight.move.reversible for flight in started)
        if (
            more := sum(move.strategy != Strategy.SURGE for move in step)
        ) and disruptions + more > self.disruptions:
            return Stop(Ending.INCOMPLETE, "the next move would cost a replica, which was not confirmed")
        return None
