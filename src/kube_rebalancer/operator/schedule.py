"""When a policy's run is due, and what it still waits for. No I/O, and the time is passed in."""

from dataclasses import dataclass
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from kube_rebalancer.model.policy import Trigger
from kube_rebalancer.operator.node_log import Calm

_FIRST_RETRY = timedelta(seconds=10)
_LONGEST_RETRY = timedelta(minutes=15)
_LONGEST_REST = timedelta(days=1)
RETRY = "Retry"


class Progress(StrEnum):
    RUNNING = "Running"
    MAINTENANCE = "Maintenance"
    SETTLING = "Settling"
    OUTSIDE_WINDOW = "OutsideWindow"
    RETRYING = "Retrying"
    IDLE = "Idle"
    SUSPENDED = "Suspended"
    DRY_RUN = "DryRun"


class Waiting(NamedTuple):
    reason: Progress
    message: str


@dataclass
class Schedule:
    last_attempt: datetime
    due_since: datetime | None = None
    cause: str = ""
    retry_at: datetime | None = None
    retries: int = 0

    def make_due(self, cause: str, now: datetime) -> None:
        self.due_since = self.due_since or now
        self.cause, self.retry_at, self.retries = cause, None, 0

    def interval_elapsed(self, trigger: Trigger, now: datetime) -> bool:
        return trigger.interval is not None and now - self.last_attempt >= trigger.interval

    def done(self, now: datetime) -> None:
        self.last_attempt, self.due_since, self.retry_at, self.retries = now, None, None, 0

    def stay_due(self, now: datetime, *, rest: timedelta = timedelta()) -> None:
        """The wait for calm starts afresh, or new maintenance could never hold a run back again."""
        self.last_attempt = self.due_since = now
        self.cause = RETRY
        self.back_off(now, rest=rest)

    def back_off(self, now: datetime, *, rest: timedelta = timedelta()) -> None:
        doubling = 2 ** min(self.retries, 16)
        self.retry_at = now + max(
            min(_FIRST_RETRY * doubling, _LONGEST_RETRY), min(rest * doubling, _LONGEST_REST)
        )
        self.retries += 1

    def waiting(self, trigger: Trigger, calm: Calm, now: datetime) -> Waiting | None:
        """None when the run may start."""
        if self.due_since is None:
            return Waiting(Progress.IDLE, "no run is due")
        deadline = self.due_since + trigger.max_wait
        if now < deadline and calm.maintenance:
            others = f" and {len(calm.maintenance) - 1} more" if len(calm.maintenance) > 1 else ""
            return Waiting(
                Progress.MAINTENANCE,
                f"{calm.maintenance[0]}{others}; waiting until {stamp(deadline)} at most",
            )
        if now < (settled := min(calm.since + trigger.settle, deadline)):
            return Waiting(
                Progress.SETTLING, f"waiting until {stamp(settled)} in case more maintenance follows"
            )
        if self.retry_at and now < self.retry_at:
            return Waiting(Progress.RETRYING, f"moves remain; trying again at {stamp(self.retry_at)}")
        if not trigger.is_open(now):
            return Waiting(Progress.OUTSIDE_WINDOW, "waiting for one of trigger.windows to open")
        return None


def stamp(instant: datetime) -> str:
    return instant.strftime("%Y-%m-%dT%H:%M:%SZ")
