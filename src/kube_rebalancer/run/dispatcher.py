"""Starts moves one at a time, judges each landing, and overlaps the waiting."""

import logging
import time
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.moves.move import BUDGET_LAG_SECONDS, Site
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.steering import Switchboard
from kube_rebalancer.moves.surge import Surge
from kube_rebalancer.planning.judge import Proposal
from kube_rebalancer.planning.search import Search
from kube_rebalancer.run.clearance import Clearance, Hold
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import Ending, MoveResult, Stop
from kube_rebalancer.run.scorecard import Scorecard
from kube_rebalancer.run.tracker import Tracker
from kube_rebalancer.scheduler.forecast import Certainty

logger = logging.getLogger(__name__)

COMPLETED = Stop(Ending.COMPLETED, "no further move would help")


class Dispatcher:
    """Works from one snapshot. When the nodes change, it lands its flights and asks for a new one."""

    def __init__(
        self,
        site: Site,
        search: Search,
        score: Scorecard,
        observer: Observer,
        switchboard: Switchboard | None,
    ) -> None:
        self._site = site
        self._search = search
        self._score = score
        self._observer = observer
        self._switchboard = switchboard
        self._tracker = Tracker(search, site.feed)
        self._clearance = Clearance(site.api, search, self._tracker)
        self._workers = ThreadPoolExecutor(site.limits.max_concurrent, "move")
        self._flights: dict[Future[MoveResult], Flight] = {}
        search.settled_pods |= score.replacements
        search.settled_workloads = score.finished_workloads

    def dispatch(self) -> Stop | None:
        """None asks for a new snapshot."""
        with self._workers:
            try:
                stop = self._start_moves()
            finally:
                while self._flights:
                    self._await_a_flight()
        return stop if stop not in (None, COMPLETED) else self._score.stop or self._interruption() or stop

    def _start_moves(self) -> Stop | None:
        limits = self._site.limits
        while not (stop := self._catch_up()):
            if self._tracker.nodes_changed:
                return None
            proposal = self._search.next_move() if len(self._flights) < limits.max_concurrent else None
            if proposal is None:
                if not self._flights:
                    return COMPLETED
                self._await_a_flight()
            elif self._score.started + proposal.moves_needed > limits.max_moves:
                return Stop(Ending.MOVE_LIMIT, f"the run reached limits.maxMoves ({limits.max_moves})")
            elif cleared := self._await_clearance(proposal):
                if stop := self._observer.should_stop():
                    break
                self._launch(cleared)
        return stop

    def _catch_up(self) -> Stop | None:
        self._collect()
        self._score.save()
        self._tracker.sync()
        maintenance = self._tracker.new_maintenance
        return (
            self._interruption()
            or self._score.stop
            or (Stop(Ending.MAINTENANCE, maintenance) if maintenance else None)
        )

    def _interruption(self) -> Stop | None:
        return (
            Stop(Ending.INTERRUPTED, "the process was asked to stop")
            if self._site.interrupt.is_set()
            else None
        )

    def _await_clearance(self, proposal: Proposal) -> Proposal | None:
        """Waits rather than pick another move, so that a run makes the moves that its preview showed."""
        patience = {
            Hold.FOR_OLD_PODS: self._site.limits.ready_timeout.total_seconds(),
            Hold.FOR_STATUS: BUDGET_LAG_SECONDS,
            Hold.FOR_GOOD: 0,
        }
        held: tuple[Hold | None, float] = (None, 0.0)
        while not (self._catch_up() or self._tracker.nodes_changed):
            answer = self._clearance.check(proposal, [flight.proposal for flight in self._flights.values()])
            if isinstance(answer, Proposal):
                return answer
            if answer != held[0] or (answer == Hold.FOR_OLD_PODS and self._flights):
                held = answer, time.monotonic()
            if answer in patience and time.monotonic() - held[1] >= patience[answer]:
                self._give_up_on(proposal, answer)
                break
            self._site.feed.pause()
        return None

    def _give_up_on(self, proposal: Proposal, hold: Hold) -> None:
        if hold == Hold.FOR_OLD_PODS:
            for pod in self._tracker.lingering():
                self._tracker.reinstate(pod)
        elif hold == Hold.FOR_STATUS:
            self._score.finished_workloads.add(proposal.candidate.mobility.workload.key)
        else:
            self._search.settled_pods.add(proposal.candidate.pod.uid)
        self._search.ledger_changed()

    def _launch(self, proposal: Proposal) -> None:
        flight = Flight(self._site, proposal, self._search.ledger.table.names, self._switchboard)
        self._score.started += 1
        self._observer.move_started(flight.planned)
        flight.start()
        if flight.move.replacement and flight.bound:
            self._judge_landing(flight, flight.move.replacement)
        future = self._workers.submit(flight.complete)
        self._flights[future] = flight
        future.add_done_callback(lambda _: self._site.feed.wake())
        # Whatever went wrong may go wrong again, so it is scored before another move starts.
        while flight.ended and future in self._flights:
            self._await_a_flight()

    def _judge_landing(self, flight: Flight, replacement: Pod) -> None:
        proposal, search = flight.proposal, self._search
        node = search.ledger.table.index.get(replacement.node)
        unsteered = (
            proposal.certainty == Certainty.STEERED
            and isinstance(flight.move, Surge)
            and not flight.move.steered
        )
        if unsteered:
            logger.warning(
                "The webhook did not gate %s; the rest of the run is not steered.", replacement.name
            )
            search.judge.steering = False
        by_chance = unsteered or proposal.certainty == Certainty.SAMPLED
        if not by_chance:
            flight.mispredicted = node is None or node not in proposal.possible
            self._score.note_prediction(held=not flight.mispredicted)
        if node is None or not search.judge.accepts(proposal, node):
            outcome = Outcome.MISSED if by_chance else Outcome.BAD_LANDING
            flight.ended = MoveEnded(
                outcome, f"the replacement landed on {replacement.node}, not {flight.planned.to}"
            )
        self._score.replacements.add(replacement.uid)
        search.settled_pods.add(replacement.uid)
        if node is not None and not (flight.ended and flight.move.reversible):
            self._tracker.expect_to_leave(proposal.candidate.pod)
            search.book(proposal, replacement)
        search.ledger_changed()

    def _await_a_flight(self) -> None:
        wait(self._flights, return_when=FIRST_COMPLETED)
        self._collect()

    def _collect(self) -> None:
        for future in [each for each in self._flights if each.done()]:
            flight, result = self._flights.pop(future), future.result()
            if result.outcome != Outcome.MOVED:
                self._tracker.reinstate(flight.proposal.candidate.pod)
            self._score.note_result(flight.workload_key, result)
            self._observer.move_ended(result)
