"""Notices the moves that take unusually long, and says why they do."""

import math
import statistics
from collections.abc import Collection
from datetime import timedelta

from kube_rebalancer.clock import Clock
from kube_rebalancer.model.policy.spec import Limits
from kube_rebalancer.model.values.duration import format_duration
from kube_rebalancer.run.flight import Flight

_SLOW_SECONDS = 10
_LOOK_AGAIN_SECONDS = 5
_REPEAT_SECONDS = 30


class Delays:
    def __init__(self, limits: Limits, clock: Clock) -> None:
        self._clock = clock
        self._longest = limits.ready_timeout.total_seconds() / 2
        self._slow_after = min(_SLOW_SECONDS, self._longest)
        self._start_seconds: dict[Flight, float] = {}
        self._symptoms: dict[Flight, tuple[float, str]] = {}

    def note_serving(self, flight: Flight) -> None:
        """Where every pod takes a minute to start, a minute is not slow."""
        if flight not in self._start_seconds:
            self._start_seconds[flight] = self._clock.monotonic() - flight.launched
            usual = statistics.median(self._start_seconds.values())
            self._slow_after = min(max(_SLOW_SECONDS, 2 * usual), self._longest)

    def slow(self, flights: Collection[Flight]) -> list[Flight]:
        since = self._clock.monotonic() - self._slow_after
        late = (each for each in flights if each.launched < since and each.move.begun)
        return [each for each in late if each.move.hindrance or not each.move.serving]

    def describe(self, flight: Flight) -> str:
        """It changes twice a minute, and so is said again."""
        left, state = flight.move.deadline - self._clock.monotonic(), self._state_of(flight).rstrip(".")
        if not 0 < left < math.inf:
            return state
        rounded = timedelta(seconds=math.ceil(left / _REPEAT_SECONDS) * _REPEAT_SECONDS)
        return f"{state}; giving up within {format_duration(rounded)}"

    def _state_of(self, flight: Flight) -> str:
        move, old = flight.move, f"{flight.planned.namespace}/{flight.planned.pod}"
        if move.hindrance:
            return f"{old} has its replacement, but cannot go yet: {move.hindrance}"
        if move.replacement is None:
            return f"{old} has no replacement yet"
        if move.awaits_node and not flight.bound:
            return f"{old} serves until an autoscaler has added a node for its replacement"
        looked, symptom = self._symptoms.get(flight, (None, ""))
        if looked is None or self._clock.monotonic() - looked > _LOOK_AGAIN_SECONDS:
            symptom = move.symptom() or symptom
            self._symptoms[flight] = self._clock.monotonic(), symptom
        new = move.replacement
        place = f" on {new.node}" if new.node else ""
        return ": ".join(filter(None, (f"{new.namespace}/{new.name}{place} is not Ready yet", symptom)))
