"""Follows a run on the operator's behalf: stops it when the policy says so, and reports progress."""

import logging

from kube_rebalancer.model.policy.spec import Policy
from kube_rebalancer.operator.policy.schedule import Progress
from kube_rebalancer.operator.policy.status import StatusWriter
from kube_rebalancer.operator.services import Services
from kube_rebalancer.planning.output.plan import PlannedMove
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.policies import stop_if_withdrawn
from kube_rebalancer.run.result import Ending, MoveResult, Stop

logger = logging.getLogger(__name__)

_REPORT_EVERY_SECONDS = 2
_WAITS_SHOWN = 5


class RunObserver(Observer):
    def __init__(
        self,
        services: Services,
        policy: Policy,
        status: StatusWriter,
        *,
        requested: bool,
        approval: str | None = None,
    ) -> None:
        self._services = services
        self._clock = services.api.clock
        self._policy = policy
        self._status = status
        self._metrics = services.metrics
        self._requested = requested
        self._approval = approval
        self._ended = 0
        self._waits: list[str] = []
        self._reported = self._clock.monotonic()

    def should_stop(self) -> Stop | None:
        if stop := stop_if_withdrawn(self._services.api, self._policy, approval=self._approval):
            return stop
        if not (self._requested or self._policy.spec.trigger.is_open(self._clock.now())):
            return Stop(Ending.WINDOW_CLOSED, "the window closed")
        return None

    def gives_way_to(self) -> str | None:
        return self._services.urgent()

    def move_started(self, move: PlannedMove) -> None:
        self._metrics.move_started(move)

    def move_ended(self, result: MoveResult) -> None:
        self._metrics.move_ended(self._policy.name, result)
        self._ended += 1
        if self._clock.monotonic() - self._reported > _REPORT_EVERY_SECONDS:
            self._report()

    def planned(self, seconds: float) -> None:
        self._metrics.planning.observe(seconds)

    def waiting(self, waits: list[str], news: list[str]) -> None:
        for wait in news:
            logger.warning("Policy %s: %s", self._policy.name, wait)
            self._services.health.in_doubt.set()
        self._waits = waits
        self._report()

    def _report(self) -> None:
        self._reported = self._clock.monotonic()
        parts = [f"moves so far: {self._ended}", *(wait.rstrip(".") for wait in self._waits[:_WAITS_SHOWN])]
        if len(self._waits) > _WAITS_SHOWN:
            parts.append(f"and {len(self._waits) - _WAITS_SHOWN} more")
        self._status.set_progress(Progress.RUNNING, "; ".join(parts))
        self._status.write_soon()  # The moves in flight matter more than the report.
