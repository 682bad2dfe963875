"""Tries again through tenacity, for a time that goes by our clock rather than its own."""

from collections.abc import Callable

import tenacity

from kube_rebalancer.clock import Clock
from kube_rebalancer.model.errors import RebalancerError


class TurnedAway(RebalancerError):
    retry_after: float = 0
    """For how many seconds the server asked to be left alone."""


def asked_wait(error: BaseException | None) -> float:
    return error.retry_after if isinstance(error, TurnedAway) else 0


def backing_off(longest: float) -> Callable[[tenacity.RetryCallState], float]:
    """What the server asked for comes on top, so that those it turned away do not return together."""
    own = tenacity.wait_random_exponential(multiplier=0.05, max=longest)
    return lambda state: _asked(state) + own(state)


def retrying(clock: Clock, when: Callable[[BaseException], bool], seconds: float) -> tenacity.Retrying:
    """To be called at once: the time counts from here. It gives up if asked to wait beyond that time."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(when),
        wait=backing_off(2),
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
    return lambda state: clock.monotonic() + _asked(state) >= deadline


def _asked(state: tenacity.RetryCallState) -> float:
    return asked_wait(state.outcome.exception() if state.outcome else None)
