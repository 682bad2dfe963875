"""When a policy's run is due, and what it still waits for. No I/O, and the time is passed in."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from enum import StrEnum
from typing import NamedTuple

from kube_rebalancer.model.policy.spec import Trigger
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.operator.nodes.log import Calm

_FIRST_RETRY = timedelta(seconds=10)
_LONGEST_RETRY = timedelta(minutes=15)
_LONGEST_REST = timedelta(days=1)
RETRY = "Retry"
EVERY_POOL = ""


class Progress(StrEnum):
    RUNNING = "Running"
    DRAINING = "Draining"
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


class Start(NamedTuple):
    cause: str
    held_pools: frozenset[str] = frozenset()


class Due(NamedTuple):
    since: datetime
    cause: str


@dataclass
class Schedule:
    last_attempt: datetime
    due: dict[str, Due] = field(default_factory=dict)
    """By pool key. A node's event is for its own pool, and all else is for EVERY_POOL."""
    rest_until: datetime | None = None
    """After a run that stopped at a limit. Only a change of policy, or a request, ends it early."""
    retry_at: datetime | None = None
    retries: int = 0

    @property
    def due_since(self) -> datetime | None:
        return min((each.since for each in self.due.values()), default=None)

    def make_due(self, cause: str, now: datetime, *, pool: str = EVERY_POOL) -> None:
        self.due[pool] = Due(self.due[pool].since if pool in self.due else now, cause)
        if pool == EVERY_POOL:
            self.retry_at = self.rest_until = None
        if not self.is_resting(now):
            self.retries = 0

    def is_resting(self, now: datetime) -> bool:
        return self.rest_until is not None and now < self.rest_until

    def hasten(self, cause: str, now: datetime) -> None:
        """As `make_due`, but a rest after a limit goes on."""
        resting = self.rest_until
        self.make_due(cause, now)
        self.rest_until = resting

    def interval_elapsed(self, interval: timedelta | None, now: datetime) -> bool:
        return interval is not None and now - self.last_attempt >= interval

    def done(self, now: datetime, start: Start) -> None:
        self._keep_held_pools_due(now, start)
        self.last_attempt, self.retry_at, self.rest_until, self.retries = now, None, None, 0

    def clear(self) -> None:
        self.due, self.retry_at, self.rest_until, self.retries = {}, None, None, 0

    def stay_due(self, now: datetime, start: Start | None = None, *, rest: timedelta = timedelta()) -> None:
        """The wait for calm starts afresh, or new maintenance could never hold a run back again."""
        self._keep_held_pools_due(now, start or Start(RETRY))
        self.last_attempt, self.due[EVERY_POOL] = now, Due(now, RETRY)
        if rest:
            self.rest_until = now + min(rest * self._doubling, _LONGEST_REST)
        self.back_off(now)

    def back_off(self, now: datetime) -> None:
        self.retry_at = now + min(_FIRST_RETRY * self._doubling, _LONGEST_RETRY)
        self.retries += 1

    def decide(self, trigger: Trigger, calm: Mapping[str, Calm], now: datetime) -> Start | Waiting:
        """A run starts once any pool that is due has come to rest, and takes in all that have."""
        if not self.due:
            return Waiting(Progress.IDLE, "no run is due")
        held = {
            pool: Waiting(unrest.reason, f"pool {pool}: {unrest.message}") if len(calm) > 1 else unrest
            for pool in sorted(calm)
            if (unrest := _unrest(trigger, calm[pool], self._since(pool, now) + trigger.max_wait, now))
        }
        # A pool is gone when its nodes have joined another, so its turn falls to the rest.
        pools = {key: [key] if key in calm else sorted(calm) for key in self.due}
        free = [key for key in self.due if any(pool not in held for pool in pools[key])]
        if not free:
            waits = (held[pool] for key in self.due for pool in pools[key])
            return min(waits, key=lambda each: each.reason != Progress.SETTLING)
        if self.rest_until and now < self.rest_until:
            return Waiting(
                Progress.RETRYING, f"the last run stopped at a limit; resting until {stamp(self.rest_until)}"
            )
        if self.retry_at and now < self.retry_at and free == [EVERY_POOL]:
            return Waiting(Progress.RETRYING, f"moves remain; trying again at {stamp(self.retry_at)}")
        if not trigger.is_open(now):
            return Waiting(Progress.OUTSIDE_WINDOW, "waiting for one of trigger.windows to open")
        return Start(_cause_among(self.due[key] for key in free), frozenset(held))

    @property
    def _doubling(self) -> int:
        return 1 << min(self.retries, 16)

    def _reasons(self, pool: str) -> list[Due]:
        return [self.due[key] for key in (pool, EVERY_POOL) if key in self.due]

    def _since(self, pool: str, now: datetime) -> datetime:
        return min((each.since for each in self._reasons(pool)), default=now)

    def _keep_held_pools_due(self, now: datetime, start: Start) -> None:
        self.due = {
            pool: Due(self._since(pool, now), _cause_among(self._reasons(pool) or [Due(now, start.cause)]))
            for pool in start.held_pools
        }


def _cause_among(reasons: Iterable[Due]) -> str:
    """The newest, and a retry only if there is nothing else."""
    return max(reasons, key=lambda each: (each.cause != RETRY, each.since)).cause


def _unrest(trigger: Trigger, calm: Calm, deadline: datetime, now: datetime) -> Waiting | None:
    if now >= deadline:
        return None
    if recent := [each for each in calm.maintenance if now < each.since + trigger.max_wait]:
        what = a_few([each.what for each in recent], 1)
        return Waiting(Progress.MAINTENANCE, f"{what}; waiting until {stamp(deadline)} at most")
    if now < (settled := min(calm.since + trigger.settle, deadline)):
        return Waiting(Progress.SETTLING, f"waiting until {stamp(settled)} in case more maintenance follows")
    return None


def stamp(instant: datetime) -> str:
    return instant.strftime("%Y-%m-%dT%H:%M:%SZ")
