"""Starts moves one at a time, and overlaps the waiting."""

import math
from collections.abc import Collection
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from typing import Any

from kube_rebalancer.moves.convoy import Convoy
from kube_rebalancer.moves.move import BUDGET_LAG_SECONDS, Site
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.moves.steering import Steering
from kube_rebalancer.planning.state.destinations import Bar
from kube_rebalancer.planning.steps import Hold, Proposal, Restrictions, Step, StepSource
from kube_rebalancer.run.clearance import Clearance
from kube_rebalancer.run.consent import Consent
from kube_rebalancer.run.delays import Delays
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.landing import judge_landing
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import Ending, MoveResult, Stop
from kube_rebalancer.run.scorecard import Scorecard
from kube_rebalancer.run.tracker import Tracker

COMPLETED = Stop(Ending.COMPLETED, "no further move would help")
_ATTEND_SECONDS = 0.2
_GIVE_WAY_SECONDS = 15


class Dispatcher:
    """Works from one snapshot. When that no longer serves, it lands its flights and asks for a new one."""

    def __init__(
        self,
        site: Site,
        steps: StepSource,
        score: Scorecard,
        *,
        tracker: Tracker,
        clearance: Clearance,
        observer: Observer,
        steering: Steering | None,
        consent: Consent | None,
        pools: frozenset[str],
        held_pools: frozenset[str],
    ) -> None:
        self._site = site
        self._steps = steps
        self._score = score
        self._observer = observer
        self._steering = steering
        self._consent = consent
        self._pools = pools
        self._held_pools = held_pools
        self._tracker = tracker
        self._clearance = clearance
        self._delays = Delays(site.limits, site.clock)
        self._workers = ThreadPoolExecutor(site.limits.max_concurrent, "move")
        self._flights: dict[Future[MoveResult], Flight] = {}
        self._slow: list[Flight] = []
        self._bars: dict[str, Bar] = {}
        self._waits: list[str] = []
        self._cut_short_at = math.inf
        self._convoy: Convoy | None = None
        self._given_up: set[str] = set()
        self._paused_workloads: set[str] = set()
        """Set aside until a slow move has ended."""

    @property
    def maintenance(self) -> dict[str, str]:
        """What has begun since the snapshot, by the key of its pool."""
        return {
            key: how for key, how in self._tracker.nodes.maintenance.items() if key not in self._held_pools
        }

    def dispatch(self) -> Stop | None:
        """None asks for a new snapshot."""
        with self._workers:
            try:
                stop = self._start_moves()
            finally:
                self._close_convoy()
                while self._flights:
                    self._await_a_flight()
                self._report([])
        return stop if stop not in (None, COMPLETED) else self._reason_to_stop() or stop

    def _start_moves(self) -> Stop | None:
        limits, started_before = self._site.limits, len(self._score.started)
        step: Step | None = None
        """What is left of the current one."""
        while not (stop := self._catch_up()):
            if not step:
                self._close_convoy()
            if self._is_outdated():
                return None
            if len(self._flights) >= limits.max_concurrent:
                self._await_a_flight()
            elif not (step := step or self._steps.next_step()):
                if not self._flights:
                    # Only a run that is getting somewhere looks again, or churn could keep it for ever.
                    again = self._tracker.nodes.touch_a_pool and len(self._score.started) > started_before
                    return None if again else COMPLETED
                self._await_a_flight()
            elif self._tracker.nodes.bear_on(step[0]):
                return None
            elif stop := self._ceiling(step):
                break
            elif not (cleared := self._await_clearance(step[0])):
                step = None
            elif stop := self._observer.should_stop():
                break
            else:
                flight = self._launch(cleared)
                as_planned = not flight.ended and flight.move.node == step[0].to
                step = step[1:] if as_planned else None
        return stop

    def _close_convoy(self) -> None:
        if self._convoy and self._convoy.launched < len(self._convoy.pods):
            self._convoy.break_up()
        self._convoy = None

    def _is_outdated(self) -> bool:
        return bool(self.maintenance) or self._site.feed.met_odd_object

    def _ceiling(self, step: Step) -> Stop | None:
        most = self._site.limits.max_moves
        if len(self._score.started) + len(step) > most:
            return Stop(Ending.MOVE_LIMIT, f"the run reached limits.maxMoves ({most})")
        return self._consent.stop_before(step, self._score.started) if self._consent else None

    def _catch_up(self) -> Stop | None:
        self._collect()
        self._attend()
        self._tracker.sync()
        self._score.save()
        score = self._score
        self._bars = score.proving.bars(self._slow)
        self._steps.restrict(
            Restrictions(
                pods=frozenset(score.replacements | self._given_up),
                workloads=frozenset(score.finished_workloads | self._paused_workloads),
                nodes=self._bars,
                steering=score.steering_failed,
                unsteerable=dict(score.unsteerable),
            )
        )
        return self._reason_to_stop()

    def _reason_to_stop(self) -> Stop | None:
        if self._site.interrupt.is_set():
            return Stop(Ending.INTERRUPTED, "the process was asked to stop")
        if urgent := self._observer.gives_way_to():
            return Stop(Ending.MAINTENANCE, urgent)
        held = self._held_pools | self.maintenance.keys()
        if self.maintenance and self._pools <= held:
            return self._score.stop or Stop(Ending.MAINTENANCE, next(iter(self.maintenance.values())))
        return self._score.stop

    def _await_clearance(self, proposal: Proposal) -> Proposal | None:
        """Waits rather than pick another move, so that a run makes the moves that its preview showed."""
        patience = {
            Hold.FOR_OLD_PODS: self._site.limits.ready_timeout.total_seconds(),
            Hold.FOR_STATUS: BUDGET_LAG_SECONDS,
            Hold.FOR_NEW_STEP: 0,
            Hold.FOR_GOOD: 0,
        }
        held: tuple[Hold | None, float] = (None, 0.0)
        bars, feed, clock = self._bars, self._site.feed, self._site.clock
        while not (self._catch_up() or self._is_outdated() or self._tracker.nodes.bear_on(proposal)):
            if self._bars != bars:
                break  # Its destination may be among them.
            answer = (
                None if feed.blind else self._clearance.check(proposal, self._flights.values(), self._slow)
            )
            if isinstance(answer, Proposal):
                return answer
            if answer != held[0] or (answer == Hold.FOR_OLD_PODS and self._flights):
                held = answer, clock.monotonic()
            stalled = answer == Hold.FOR_FLIGHT and set(self._flights.values()) <= set(self._slow)
            if answer and (stalled or clock.monotonic() - held[1] >= patience.get(answer, float("inf"))):
                self._give_up_on(proposal, answer)
                break
            feed.pause()
        return None

    def _give_up_on(self, proposal: Proposal, hold: Hold) -> None:
        workload = proposal.candidate.mobility.workload.key
        if hold == Hold.FOR_OLD_PODS:
            for pod in self._tracker.lingering():
                self._tracker.reinstate(pod)
        elif hold == Hold.FOR_FLIGHT:
            self._paused_workloads.add(workload)
        elif hold == Hold.FOR_STATUS:
            self._score.finished_workloads.add(workload)
        elif hold == Hold.FOR_GOOD:
            self._given_up.add(proposal.candidate.pod.uid)

    def _launch(self, proposal: Proposal) -> Flight:
        flight = Flight(self._site, proposal, self._steering)
        if proposal.convoy:
            self._convoy = flight.move.convoy = self._convoy or Convoy(proposal.convoy)
            self._convoy.launched += 1
        self._score.started.append(flight)
        self._observer.move_started(flight.planned)
        starting = self._workers.submit(flight.start)
        self._await_any([starting], flight)
        starting.result()
        if flight.move.replacement and flight.bound:
            judge_landing(flight, flight.move.replacement, self._steps, self._tracker, self._score)
        future = self._workers.submit(flight.complete)
        self._flights[future] = flight
        future.add_done_callback(lambda _: self._site.feed.wake())
        # Whatever went wrong may go wrong again, so it is scored before another move starts.
        while flight.ended and future in self._flights:
            self._await_a_flight()
        return flight

    def _await_a_flight(self) -> None:
        self._await_any(self._flights)
        self._collect()

    def _await_any(self, futures: Collection[Future[Any]], *starting: Flight) -> None:
        while not wait(futures, _ATTEND_SECONDS, FIRST_COMPLETED).done:
            self._attend(*starting)

    def _attend(self, *starting: Flight) -> None:
        flights = [*(flight for future, flight in self._flights.items() if not future.done()), *starting]
        self._give_way(flights)
        for flight in flights:
            if flight.move.serving and not flight.move.node_trouble():
                self._score.proving.note_serving(flight)
                self._delays.note_serving(flight)
        # What a watch that is down shows of a pod is neither said nor acted on.
        if not self._site.feed.blind:
            self._slow = self._delays.slow(flights)
            self._report([self._delays.describe(each) for each in self._slow])
        elif outage := self._site.feed.outage():
            self._report([outage])

    def _give_way(self, flights: list[Flight]) -> None:
        if urgent := self._observer.gives_way_to():
            now = self._site.clock.monotonic()
            self._cut_short_at = min(self._cut_short_at, now + _GIVE_WAY_SECONDS)
            for flight in flights if now >= self._cut_short_at else ():
                flight.move.cancel(Outcome.INTERRUPTED, urgent)

    def _report(self, waits: list[str]) -> None:
        if waits != self._waits:
            self._waits = waits
            self._observer.waiting(waits)

    def _collect(self) -> None:
        for future in [each for each in self._flights if each.done()]:
            flight, result = self._flights.pop(future), future.result()
            if result.outcome != Outcome.MOVED:
                self._tracker.reinstate(flight.proposal.candidate.pod)
            self._paused_workloads.clear()
            self._score.note_result(flight, result)
            self._observer.move_ended(result)
