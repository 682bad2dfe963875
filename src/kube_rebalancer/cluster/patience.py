"""Tries again through tenacity, for a time that goes by our clock rather than its own."""

from collections.abc import Callable

import tenacity

from kube_rebalancer.clock import Clock


def retrying(clock: Clock, when: Callable[[BaseException], bool], seconds: float) -> tenacity.Retrying:
    """To be called at once: the time counts from here."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(when),
        wait=tenacity.wait_random_exponential(multiplier=0.05, max=2),
        stop=_stop_after(clock, seconds),
        sleep=clock.sleep,
        reraise=True,
    )


def poll_until(clock: Clock, condition: Callable[[], bool], seconds: float, *, every: float = 1) -> bool:
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda met: not met),
        wait=tenacity.wait_exponential(multiplier=0.02, max=every),
        stop=_stop_after(clock, seconds),
        sleep=clock.sleep,
        retry_error_callback=lambda _: False,
    )(condition)


def _stop_after(clock: Clock, seconds: float) -> Callable[[tenacity.RetryCallState], bool]:
    deadline = clock.monotonic() + seconds
    return lambda _: clock.monotonic() >= deadline
