"""Keeps a run's score: results, cooldowns, and the signs that it should stop."""

import time
from collections import Counter, deque
from datetime import UTC, datetime

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.cluster.cooldown_store import load_cooldowns, save_cooldowns
from kube_rebalancer.model.cooldowns import after_move
from kube_rebalancer.model.policy import Limits
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.run.result import Ending, MoveResult, Stop

_FAILURES_IN_A_ROW = 3
_CONTRADICTIONS = 3
_PREDICTIONS_REMEMBERED = 5
_MISSES_PER_WORKLOAD = 2
_SAVE_EVERY_SECONDS = 2


class Scorecard:
    def __init__(self, api: Api, limits: Limits) -> None:
        self.cooldowns = load_cooldowns(api)
        self.results: list[MoveResult] = []
        self.started = 0
        self.finished_workloads: set[str] = set()
        """Not to be tried again in this run."""
        self.replacements: set[str] = set()
        self._api = api
        self._limits = limits
        self._misses: Counter[str] = Counter()
        self._failures: list[MoveResult] = []
        self._contradicted: deque[bool] = deque(maxlen=_PREDICTIONS_REMEMBERED)
        self.stop: Stop | None = None
        self._unsaved = False
        self._saved_at = 0.0

    def note_prediction(self, *, held: bool) -> None:
        self._contradicted.append(not held)
        if sum(self._contradicted) >= _CONTRADICTIONS:
            self.stop = Stop(
                Ending.SCHEDULER_DISAGREES,
                f"the scheduler contradicted {_CONTRADICTIONS} of the last {len(self._contradicted)} "
                "predictions; it may use a bin-packing or other custom profile, which steering overcomes",
            )

    def note_result(self, workload: str, result: MoveResult) -> None:
        self.results.append(result)
        outcome = result.outcome
        self._misses[workload] += outcome == Outcome.MISSED
        retry = outcome == Outcome.MISSED and self._misses[workload] < _MISSES_PER_WORKLOAD
        if outcome != Outcome.MOVED and not retry:
            self.finished_workloads.add(workload)
        if outcome.failed:
            self._failures.append(result)
        elif outcome == Outcome.MOVED:
            self._failures.clear()
        if len(self._failures) >= _FAILURES_IN_A_ROW and not self.stop:
            last = f"the last with {result.outcome}: {result.message}"
            self.stop = Stop(Ending.TOO_MANY_FAILURES, f"{len(self._failures)} moves in a row failed, {last}")
        if outcome.failed or outcome in (Outcome.MOVED, Outcome.MISSED):
            self.cooldowns[workload] = after_move(
                self.cooldowns.get(workload),
                failed=outcome.failed,
                base=self._limits.cooldown,
                now=datetime.now(UTC),
            )
            self._unsaved = True
            self._saved_at = 0 if outcome.failed else self._saved_at

    def save(self, *, now: bool = False) -> None:
        if self._unsaved and (now or time.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS):
            save_cooldowns(self._api, self.cooldowns)
            self._unsaved, self._saved_at = False, time.monotonic()
