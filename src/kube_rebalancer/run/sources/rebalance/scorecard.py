"""Keeps a rebalance's score: which workloads to leave alone, and the signs that it should stop."""

from collections import Counter, deque
from collections.abc import Collection
from datetime import datetime
from typing import NamedTuple

from kube_rebalancer.model.cooldowns import after_abort, after_move
from kube_rebalancer.model.policy.spec import Limits, Strategy
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.output.plan import Plan
from kube_rebalancer.planning.steps import Step
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.result import Ending, MoveResult, Stop
from kube_rebalancer.run.state import RunState

_FAILURES_IN_A_ROW = 3
_CONTRADICTIONS = 3
_PREDICTIONS_REMEMBERED = 5
_MISSES_PER_WORKLOAD = 2


class Consent(NamedTuple):
    """What a person agreed to, which a run treats as a ceiling."""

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


class Scorecard:
    def __init__(self, state: RunState, limits: Limits) -> None:
        self.finished_workloads: set[str] = set()
        """Not to be tried again in this run."""
        self.replacements: set[str] = set()
        self.stop: Stop | None = None
        self._state = state
        self._limits = limits
        self._misses: Counter[str] = Counter()
        self._failures: list[MoveResult] = []
        self._contradicted: deque[bool] = deque(maxlen=_PREDICTIONS_REMEMBERED)

    @property
    def failing(self) -> Stop | None:
        if len(self._failures) < _FAILURES_IN_A_ROW:
            return None
        last = self._failures[-1]
        streak = f"{len(self._failures)} moves in a row failed, the last with {last.outcome}: {last.message}"
        return Stop(Ending.TOO_MANY_FAILURES, streak)

    def note_prediction(self, *, held: bool, steered: bool) -> None:
        self._contradicted.append(not held)
        if sum(self._contradicted) >= _CONTRADICTIONS:
            cause = (
                "it does not seem to honour nominated nodes"
                if steered
                else "it may use a bin-packing or other custom profile, which steering overcomes"
            )
            self.stop = Stop(
                Ending.SCHEDULER_DISAGREES,
                f"the scheduler contradicted {_CONTRADICTIONS} of the last {len(self._contradicted)} "
                f"predictions; {cause}",
            )

    def note_result(self, flight: Flight, result: MoveResult) -> None:
        workload, outcome = flight.workload_key, result.outcome
        self._misses[workload] += outcome == Outcome.MISSED
        retry = outcome == Outcome.MISSED and self._misses[workload] < _MISSES_PER_WORKLOAD
        if outcome != Outcome.MOVED and not (retry or flight.move.port_stayed_shut):
            self.finished_workloads.add(workload)
        self._cool_workload(flight, outcome)
        if outcome.failed:
            self._failures.append(result)
        elif outcome == Outcome.MOVED:
            self._failures.clear()
        if self._causes_of_failure() >= _FAILURES_IN_A_ROW:
            self.stop = self.stop or self.failing

    def _cool_workload(self, flight: Flight, outcome: Outcome) -> None:
        key, base, now = flight.workload_key, self._limits.cooldown, self._state.clock.now()
        previous = self._state.cooldowns.get(key)
        if outcome.failed or outcome in (Outcome.MOVED, Outcome.MISSED):
            self._state.cooldowns[key] = after_move(previous, failed=outcome.failed, base=base, now=now)
        elif outcome.overtaken and flight.move.begun:
            # Our own move may have been what changed the workload, and would do so again.
            self._state.cooldowns[key] = after_abort(previous, base=base, now=now)

    def _causes_of_failure(self) -> int:
        """A bad node is one cause, however many moves fail there, so that the good ones are still filled."""
        nodes = [
            each.landed_on
            for each in self._failures
            if each.outcome == Outcome.NOT_READY and each.landed_on in self._state.trust.blamed
        ]
        return len(self._failures) - len(nodes) + len(set(nodes))
