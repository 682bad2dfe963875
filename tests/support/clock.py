"""A clock that moves only when it is told to, or when the test's own thread waits on it."""

import threading
from datetime import UTC, datetime, timedelta

from kube_rebalancer.clock import Clock

# As on a real machine, monotonic time does not start at zero.
_UPTIME = 100_000


class FakeClock(Clock):
    def __init__(self, start=datetime(2026, 6, 1, tzinfo=UTC)):
        self.elapsed = 0.0
        self._start = start
        self._driver = threading.current_thread()

    def advance(self, seconds):
        self.elapsed += seconds

    def suspend(self, seconds):
        """As a sleeping laptop, whose monotonic clock stands still."""
        self._start += timedelta(seconds=seconds)

    def now(self):
        return self._start + timedelta(seconds=self.elapsed)

    def monotonic(self):
        return _UPTIME + self.elapsed

    def sleep(self, seconds):
        self.wait(threading.Event(), seconds)

    def wait(self, signal, seconds):
        if signal.wait(0):
            return True
        if threading.current_thread() is self._driver:
            self.advance(seconds)
            return False
        # A thread in the background must not make time pass under the test's feet.
        deadline = self.elapsed + seconds
        while self.elapsed < deadline:
            if signal.wait(0.002):
                return True
        return False
