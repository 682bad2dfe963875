"""A real control plane runs in real time."""

from collections.abc import Callable

import tenacity


def poll_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Each look costs the control plane some work, so the pause grows with the time already waited."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda met: not met),
        wait=lambda state: min(0.04 + (state.seconds_since_start or 0) / 6, 0.5),
        stop=tenacity.stop_after_delay(seconds),
        retry_error_callback=lambda _: False,
    )(condition)
