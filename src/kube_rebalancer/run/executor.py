"""The one loop that carries out moves, for a rebalance, a saved plan and a drain.

It recovers before and after, starts what its source supplies, judges each landing, and learns which nodes
can be trusted. Each move waits in a thread of its own, so one pass of the loop never waits for one.
"""

import logging
import math
from contextlib import suppress
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.client.retry import poll_until
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Limits
from kube_rebalancer.moves import destination
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.recovery import recover
from kube_rebalancer.moves.surge import Surge
from kube_rebalancer.run.delays import Delays
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import Ending, MoveResult, Stop
from kube_rebalancer.run.source import Source
from kube_rebalancer.run.state import RunState
from kube_rebalancer.scheduler.landing import Certainty

logger = logging.getLogger(__name__)

INTERRUPTED = Stop(Ending.INTERRUPTED, "the process was asked to stop")
# The longest is well within what cluster-autoscaler lets the guard hold an eviction for.
_GIVE_WAY_SECONDS, _LONGEST_GIVE_WAY_SECONDS = 15, 60


class Pass(NamedTuple):
    """How things stand after one pass."""

    stop: Stop | None
    """Set once nothing is in flight, and nothing more will start."""
    waits: list[str]


class Executor:
    def __init__(self, source: Source, state: RunState, observer: Observer, limits: Limits) -> None:
        self._source = source
        self._state = state
        self._observer = observer
        self._clock = state.clock
        self._delays = Delays(limits, state.clock)
        self._stop: Stop | None = None
        self._waits: list[str] = []
        self._slow: list[str] = []
        self._giving_way_takes: float = _GIVE_WAY_SECONDS
        self._cut_short_at = math.inf

    def run(self) -> Stop:
        """Raises only if nothing was started, or for a bug. After giving way, it may be called again."""
        state = self._state
        self._stop, self._cut_short_at = None, math.inf
        clean_up(state.api)
        state.load_cooldowns()
        self._source.read_cluster()
        try:
            while not (passed := self.advance()).stop:
                self._report(passed.waits)
                self._source.feed.pause()
        except BaseException:
            self._abandon()
            raise
        self._report([])
        if self._clock.monotonic() >= self._cut_short_at:
            # Or a pod that starts slowly might never get to move.
            self._giving_way_takes = min(2 * self._giving_way_takes, _LONGEST_GIVE_WAY_SECONDS)
        return self._recovered(passed.stop)

    def advance(self) -> Pass:
        state = self._state
        for flight in [each for each in state.flights if each.is_idle]:
            if result := flight.take_result():
                self._end(flight, result)
            else:
                self._judge_landing(flight)
                flight.go_on()
        waits = self._attend()
        if self._stop:
            with suppress(RebalancerError):  # It may still find a reason to cut a move short.
                self._source.catch_up()
        else:
            try:
                self._stop = self._reason_to_stop() or self._start_a_move()
            except RebalancerError as error:
                if not state.started and not state.flights:
                    raise
                self._stop = Stop(Ending.ERROR, str(error))
            if self._stop or self._source.outdated:
                self._source.wind_down()
        return Pass(None if state.flights else self._stop, [*waits, *self._source.waits])

    def _reason_to_stop(self) -> Stop | None:
        if self._state.interrupt.is_set():
            return INTERRUPTED
        if urgent := self._observer.gives_way_to():
            return Stop(Ending.MAINTENANCE, urgent)
        return None

    def _start_a_move(self) -> Stop | None:
        source, state = self._source, self._state
        if source.outdated and not state.flights:
            source.read_cluster()
        stop = source.catch_up()
        state.save_cooldowns()
        if stop or source.outdated:
            return stop
        flight = source.next_move()
        if not isinstance(flight, Flight):
            return flight
        if stop := self._observer.should_stop():
            return stop
        source.note_start(flight)
        state.flights.append(flight)
        if not flight.tentative:
            self._announce(flight)
        flight.launch()
        return None

    def _announce(self, flight: Flight) -> None:
        if not flight.announced:
            flight.announced = True
            self._state.started.append(flight)
            self._observer.move_started(flight.planned)

    def _judge_landing(self, flight: Flight) -> None:
        proposal, move = flight.proposal, flight.move
        if move.replacement and flight.bound:
            steered = proposal.certainty == Certainty.STEERED
            if unsteered := steered and isinstance(move, Surge) and not move.steered:
                name = move.replacement.name
                logger.warning("The webhook did not gate %s; the rest of the run is not steered.", name)
                self._state.steering_failed = True
            by_chance = unsteered or proposal.certainty == Certainty.SAMPLED or not proposal.possible
            astray = move.node not in proposal.possible
            lost = astray and destination.unfit(move.aim, move.context.feed.get(kinds.NODE, ("", move.aim)))
            if not (by_chance or lost):
                flight.as_predicted = not astray
            if not self._source.accepts(flight):
                outcome = (
                    Outcome.DESTINATION_LOST if lost else Outcome.MISSED if by_chance else Outcome.BAD_LANDING
                )
                landing = f"the replacement landed on {move.node}"
                flight.ended = MoveEnded(
                    outcome, f"{lost}, and {landing}" if lost else f"{landing}, not {move.aim}"
                )
        self._source.note_landing(flight)

    def _end(self, flight: Flight, result: MoveResult) -> None:
        state = self._state
        state.flights.remove(flight)
        if flight.is_void:
            self._source.note_result(flight, result)
            return
        self._announce(flight)
        state.results[flight] = result
        if flight.move.port_stayed_shut:
            state.unprobed.add(flight.move.workload.metadata.uid)
        state.trust.note_end(flight, result.outcome)
        if result.outcome == Outcome.MOVED:
            self._giving_way_takes = _GIVE_WAY_SECONDS
        else:
            state.save_cooldowns_soon()
        self._source.note_result(flight, result)
        self._observer.move_ended(result)
        if flight.left_behind and not self._stop:
            self._stop = Stop(Ending.ERROR, f"a move could not be undone: {result.message}")
            self._source.wind_down()

    def _attend(self) -> list[str]:
        """Gives what is slow."""
        state = self._state
        if not state.flights:
            state.slow = []
        elif urgent := self._observer.gives_way_to():
            now = self._clock.monotonic()
            self._cut_short_at = min(self._cut_short_at, now + self._giving_way_takes)
            for flight in state.flights if now >= self._cut_short_at else ():
                flight.move.cancel(Outcome.INTERRUPTED, urgent)
        for flight in state.flights:
            if flight.move.begun:
                self._announce(flight)
            if flight.move.serving and not flight.move.node_trouble():
                state.trust.note_serving(flight)
                self._delays.note_serving(flight)
        # What a watch that is down shows of a pod is neither said nor acted on.
        if self._source.feed.blind:
            return [outage] if (outage := self._source.feed.outage()) else self._slow
        state.slow = self._delays.slow(state.flights)
        self._slow = [self._delays.describe(each) for each in state.slow]
        return self._slow

    def _report(self, waits: list[str]) -> None:
        if waits != self._waits:
            news, self._waits = [each for each in waits if each not in self._waits], waits
            self._observer.waiting(waits, news)

    def _abandon(self) -> None:
        """A bug of ours must not leave pods handed over."""
        flights = self._state.flights
        for flight in flights:
            flight.move.cancel(Outcome.INTERRUPTED, "the run failed")
        poll_until(self._clock, lambda: all(each.is_idle for each in flights), math.inf)
        if flights or self._state.started:
            with suppress(RebalancerError):
                clean_up(self._state.api)

    def _recovered(self, stop: Stop) -> Stop:
        state = self._state
        try:
            if state.started:
                clean_up(state.api)
                for flight in state.started:
                    flight.left_behind = False
                state.save_cooldowns(now=True)
        except RebalancerError as error:
            return stop if stop.ending == Ending.ERROR else Stop(Ending.ERROR, str(error))
        return stop


def clean_up(api: Api) -> None:
    """Recovers, and refuses to go on while anything could not be undone."""
    recovery = recover(api)
    for leftover in recovery.leftovers:
        if not leftover.error:
            logger.info(
                "Recovered %s %s/%s: %s.", leftover.kind, leftover.namespace, leftover.name, leftover.action
            )
    if recovery.errors:
        raise RebalancerError(f"an interrupted move could not be undone: {recovery.errors[0]}")
