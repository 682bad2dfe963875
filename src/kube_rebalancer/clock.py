"""The one source of time. It is passed in, so that a test of waiting need not wait.

Whatever has an `Api` takes the clock from there. Timeouts of sockets and threads do not go through it.
"""

import threading
import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)  # noqa: TID251

    def monotonic(self) -> float:
        return time.monotonic()

    def sleep(self, seconds: float) -> None:
        time.sleep(seconds)

    def wait(self, signal: threading.Event | threading.Condition, seconds: float) -> bool:
        """Until the signal comes or the time has passed. Says whether it came."""
        return signal.wait(seconds)
