"""Follows a run on the operator's behalf: stops it when the policy says so, and reports progress."""

import time
from contextlib import suppress
from datetime import UTC, datetime

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy import Policy
from kube_rebalancer.operator.metrics import Metrics
from kube_rebalancer.operator.schedule import Progress
from kube_rebalancer.operator.status import Status
from kube_rebalancer.planning.plan import Move
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.policies import stop_if_withdrawn
from kube_rebalancer.run.result import Ending, MoveResult, Stop

_REPORT_EVERY_SECONDS = 2


class Supervision(Observer):
    def __init__(
        self, api: Api, policy: Policy, status: Status, metrics: Metrics, *, requested: bool
    ) -> None:
        self._api = api
        self._policy = policy
        self._status = status
        self._metrics = metrics
        self._requested = requested
        self._ended = 0
        self._reported = time.monotonic()

    def should_stop(self) -> Stop | None:
        if stop := stop_if_withdrawn(self._api, self._policy):
            return stop
        if not (self._requested or self._policy.spec.trigger.is_open(datetime.now(UTC))):
            return Stop(Ending.WINDOW_CLOSED, "the window closed")
        return None

    def move_started(self, move: Move) -> None:
        self._metrics.in_flight[move.namespace, move.pod] = time.monotonic()

    def move_ended(self, result: MoveResult) -> None:
        name, metrics = self._policy.name, self._metrics
        metrics.in_flight.pop((result.namespace, result.pod), None)
        metrics.moves.labels(name, result.strategy, result.outcome).inc()
        metrics.mispredictions.labels(name).inc(result.mispredicted)
        self._ended += 1
        if time.monotonic() - self._reported > _REPORT_EVERY_SECONDS:
            self._reported = time.monotonic()
            self._status.set_progress(Progress.RUNNING, f"moves so far: {self._ended}")
            with suppress(RebalancerError):  # The moves in flight matter more than the report.
                self._status.write()

    def planned(self, seconds: float) -> None:
        self._metrics.planning.observe(seconds)
