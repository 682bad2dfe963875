"""Keeps a run's score: results, cooldowns, and the signs that it should stop."""

from collections import Counter, deque

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.cluster.cooldown_store import load_cooldowns, save_cooldowns
from kube_rebalancer.model.cooldowns import after_abort, after_bad_start, after_move, node_key
from kube_rebalancer.model.policy import Limits
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.proving import Proving
from kube_rebalancer.run.result import Ending, MoveResult, Stop

_FAILURES_IN_A_ROW = 3
_CONTRADICTIONS = 3
_PREDICTIONS_REMEMBERED = 5
_MISSES_PER_WORKLOAD = 2
_SAVE_EVERY_SECONDS = 2


class Scorecard:
    def __init__(self, api: Api, limits: Limits) -> None:
        self.cooldowns = load_cooldowns(api)
        self.started: list[Flight] = []
        self.results: dict[Flight, MoveResult] = {}
        self.proving = Proving()
        self.finished_workloads: set[str] = set()
        """Not to be tried again in this run."""
        self.replacements: set[str] = set()
        self.steering_failed = False
        self.unsteerable: dict[str, str] = {}
        self.stop: Stop | None = None
        self._api = api
        self._clock = api.clock
        self._limits = limits
        self._misses: Counter[str] = Counter()
        self._failures: list[MoveResult] = []
        self._blamed_nodes: set[str] = set()
        self._contradicted: deque[bool] = deque(maxlen=_PREDICTIONS_REMEMBERED)
        self._saved = dict(self.cooldowns)
        self._saved_at = 0.0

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
        self.results[flight] = result
        workload, outcome = flight.workload_key, result.outcome
        self._misses[workload] += outcome == Outcome.MISSED
        retry = outcome == Outcome.MISSED and self._misses[workload] < _MISSES_PER_WORKLOAD
        if outcome != Outcome.MOVED and not retry:
            self.finished_workloads.add(workload)
        self.proving.note_end(flight, outcome)
        self._cool_workload(flight, outcome)
        self._judge_node(flight.move.node, outcome)
        if outcome.failed:
            self._failures.append(result)
        elif outcome == Outcome.MOVED:
            self._failures.clear()
        if outcome != Outcome.MOVED:
            self._saved_at = 0
        if flight.left_behind:
            self.stop = self.stop or Stop(Ending.ERROR, f"a move could not be undone: {result.message}")
        elif self._causes_of_failure() >= _FAILURES_IN_A_ROW:
            self.stop = self.stop or self.failing

    def save(self, *, now: bool = False) -> None:
        if (
            now or self._clock.monotonic() - self._saved_at > _SAVE_EVERY_SECONDS
        ) and self.cooldowns != self._saved:
            save_cooldowns(self._api, self.cooldowns)
            self._saved, self._saved_at = dict(self.cooldowns), self._clock.monotonic()

    def _cool_workload(self, flight: Flight, outcome: Outcome) -> None:
        key, base, now = flight.workload_key, self._limits.cooldown, self._clock.now()
        previous = self.cooldowns.get(key)
        if outcome.failed or outcome in (Outcome.MOVED, Outcome.MISSED):
            self.cooldowns[key] = after_move(previous, failed=outcome.failed, base=base, now=now)
        elif outcome.overtaken and flight.move.begun:
            # Our own move may have been what changed the workload, and would do so again.
            self.cooldowns[key] = after_abort(previous, base=base, now=now)

    def _judge_node(self, node: str, outcome: Outcome) -> None:
        key = node_key(node)
        if outcome == Outcome.MOVED and self.proving.is_proven(node):
            self._blamed_nodes.discard(node)
            self.cooldowns.pop(key, None)
        elif (
            outcome == Outcome.NOT_READY and self.proving.is_to_blame(node) and node not in self._blamed_nodes
        ):
            self._blamed_nodes.add(node)
            self.cooldowns[key] = after_bad_start(
                self.cooldowns.get(key), base=self._limits.cooldown, now=self._clock.now()
            )

    def _causes_of_failure(self) -> int:
        """A bad node is one cause, however many moves fail there, so that the good ones are still filled."""
        nodes = [
            each.landed_on
            for each in self._failures
            if each.outcome == Outcome.NOT_READY and each.landed_on in self._blamed_nodes
        ]
        return len(self._failures) - len(nodes) + len(set(nodes))
