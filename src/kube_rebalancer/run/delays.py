"""Notices the moves that take unusually long, and says why they do."""

import statistics
from collections.abc import Collection

from kube_rebalancer.clock import Clock
from kube_rebalancer.model.policy.spec import Limits
from kube_rebalancer.run.flight import Flight

_SLOW_SECONDS = 10
_LOOK_AGAIN_SECONDS = 5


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
        move, old = flight.move, f"{flight.planned.namespace}/{flight.planned.pod}"
        if move.hindrance:
            return f"{old} has its replacement, but cannot go yet: {move.hindrance}"
        if move.replacement is None:
            return f"{old} has no replacement yet"
        looked, symptom = self._symptoms.get(flight, (None, ""))
        if looked is None or self._clock.monotonic() - looked > _LOOK_AGAIN_SECONDS:
            symptom = move.symptom() or symptom
            self._symptoms[flight] = self._clock.monotonic(), symptom
        new = move.replacement
        place = f" on {new.node}" if new.node else ""
        return ": ".join(filter(None, (f"{new.namespace}/{new.name}{place} is not Ready yet", symptom)))
