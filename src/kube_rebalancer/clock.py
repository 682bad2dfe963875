"""The one source of time. It is passed in, so that a test of waiting need not wait."""

import threading
import time
from datetime import UTC, datetime


class Clock:
    def now(self) -> datetime:
        return datetime.now(UTC)

    def monotonic(self) -> float:
        return time.monotonic()

    def wait(self, event: threading.Event, seconds: float) -> bool:
        """Until the event is set or the time has passed. Says whether it was set."""
        return event.wait(seconds)
