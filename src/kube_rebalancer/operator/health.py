"""Whether the operator can see the cluster and act on it. No I/O."""

import threading
from collections.abc import Callable
from typing import NamedTuple

from kube_rebalancer.clock import Clock

# One failed request means little: connections are cut whenever an API server restarts.
_GRACE_SECONDS = 3


class _Streak(NamedTuple):
    first: float
    last: float
    message: str


class Health:
    def __init__(self, lease_failure: Callable[[], str | None], clock: Clock) -> None:
        self.in_doubt = threading.Event()
        """Set when a run is slow or has failed, to have the watches that runs need tried."""
        self._lease_failure = lease_failure
        self._clock = clock
        self._streaks: dict[str, _Streak] = {}
        self._lock = threading.Lock()

    def failed(self, task: str, message: str) -> None:
        """The caller keeps trying, and reports each attempt."""
        now = self._clock.monotonic()
        with self._lock:
            first = self._streaks[task].first if task in self._streaks else now
            self._streaks[task] = _Streak(first, now, message)

    def succeeded(self, task: str) -> None:
        with self._lock:
            self._streaks.pop(task, None)

    @property
    def trouble(self) -> str | None:
        with self._lock:
            lasting = [each for each in self._streaks.values() if each.last - each.first >= _GRACE_SECONDS]
        return self._lease_failure() or (min(lasting).message if lasting else None)
