"""A drain's moves in flight."""

import logging
from collections.abc import Collection, Iterator
from concurrent.futures import Future, ThreadPoolExecutor

from kube_rebalancer.clock import Clock
from kube_rebalancer.model.policy import Limits
from kube_rebalancer.moves.move import Site
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.moves.steering import Steering
from kube_rebalancer.planning.drain.departures import Departure
from kube_rebalancer.planning.drain.evacuation import Way
from kube_rebalancer.run.delays import Delays
from kube_rebalancer.run.drain.expulsion import Expulsion
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import MoveResult

logger = logging.getLogger(__name__)

MOST_IN_FLIGHT = 100
# One that takes longer may be at someone else's gate, and must not hold up the rest.
_BINDING_SECONDS = 5


class DrainTraffic:
    def __init__(self, clock: Clock, observer: Observer) -> None:
        self.results: list[MoveResult] = []
        self.left_behind: list[str] = []
        self._clock = clock
        self._observer = observer
        self._delays = Delays(Limits(), clock)
        self._workers = ThreadPoolExecutor(MOST_IN_FLIGHT, "drain")
        self._surges: dict[Future[MoveResult], Flight] = {}
        self._expulsions: list[Expulsion] = []

    def __len__(self) -> int:
        return len(self._surges) + len(self._expulsions)

    @property
    def sites(self) -> list[Site]:
        return [
            *(each.move.site for each in self._surges.values()),
            *(each.site for each in self._expulsions),
        ]

    @property
    def workloads(self) -> set[str]:
        evicted = {each.departure.workload.key for each in self._expulsions}
        return evicted | {each.workload_key for each in self._surges.values()}

    @property
    def pods(self) -> set[str]:
        return {each.move.pod.uid for each in self._surges.values()}

    @property
    def awaited(self) -> list[Departure]:
        return [each.departure for each in self._expulsions if each.needs_room]

    @property
    def is_binding(self) -> bool:
        """Until a replacement is bound, nobody knows which room it takes."""
        since = self._clock.monotonic() - _BINDING_SECONDS
        return any(each.launched > since and not (each.bound or each.ended) for each in self._surges.values())

    def surge(self, site: Site, way: Way, steering: Steering | None) -> None:
        flight = Flight(site, way.move, steering)

        def fly() -> MoveResult:
            flight.start()
            return flight.complete()

        self._observer.move_started(flight.planned)
        self._surges[self._workers.submit(fly)] = flight

    def evict(self, site: Site, way: Way) -> None:
        expulsion = Expulsion(site, way)
        self._observer.move_started(expulsion.planned)
        self._expulsions.append(expulsion)

    def collect(self) -> Iterator[MoveResult]:
        for future in [each for each in self._surges if each.done()]:
            flight = self._surges.pop(future)
            self.left_behind += ["/".join(flight.move.pod.key)] * flight.left_behind
            yield self._record(future.result())
        for expulsion in list(self._expulsions):
            if result := expulsion.result():
                self._expulsions.remove(expulsion)
                logger.info("%s", result.summary())
                yield self._record(result)

    def cancel_all_but(self, wanted: Collection[str]) -> None:
        """Nobody waits for the others' replacements any more. One that serves already may finish."""
        for move in (each.move for each in self._surges.values() if each.move.pod.uid not in wanted):
            if not move.serving:
                move.cancel(Outcome.DEFERRED, "the old pod has gone, or need not go any more")

    def waits(self) -> list[str]:
        for flight in (each for each in self._surges.values() if each.move.serving):
            self._delays.note_serving(flight)
        return [self._delays.describe(each) for each in self._delays.slow(list(self._surges.values()))]

    def land(self, why: str) -> None:
        """Undoes the Surges, and waits for no replacement."""
        for flight in self._surges.values():
            flight.move.cancel(Outcome.INTERRUPTED, why)
        self._workers.shutdown()
        list(self.collect())
        while self._expulsions:
            self._record(self._expulsions.pop().ending(Outcome.EVICTED, why))

    def _record(self, result: MoveResult) -> MoveResult:
        self.results.append(result)
        self._observer.move_ended(result)
        return result
