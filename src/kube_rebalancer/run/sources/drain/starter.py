"""Chooses which of a drain's pods goes next, and keeps the reasons of those that cannot."""

from collections import Counter
from dataclasses import replace

from msgspec import structs

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Duration, Strategy
from kube_rebalancer.moves.drain_evict import DrainEvict
from kube_rebalancer.moves.move import BUDGET_LAG_SECONDS, MoveContext
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.drain.departures import BY_BUDGETS, Departure
from kube_rebalancer.planning.drain.evacuation import Difficulty, Evacuation, Way
from kube_rebalancer.planning.drain.terms import Cause
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.recheck import would_block_each_other
from kube_rebalancer.run.flight import Flight, move_for
from kube_rebalancer.run.result import MoveResult
from kube_rebalancer.run.sources.drain.account import Account
from kube_rebalancer.run.sources.drain.leaving import Demand
from kube_rebalancer.run.state import RunState
from kube_rebalancer.scheduler.landing import Certainty

_MOST_IN_FLIGHT = 100
_MOST_FAILURES = 3
_LONGEST_PAUSE_SECONDS = 5
_BY_HAND = "Mend that, or use `kubectl drain`, which evicts it regardless."
_UNASKED = Refusal(Reason.NOT_REACHED, "it goes when its drainer asks again", temporary=True)
_UNTRUSTED = Refusal(Reason.DESTINATION_FAILED, "it may land where a replacement did not start")


class Starter:
    """Pods go by their UIDs."""

    def __init__(self, state: RunState, demand: Demand, account: Account) -> None:
        self.hindrances: dict[str, Refusal] = {}
        """Why each pod could not go when it was last looked at. The temporary ones are worth waiting for."""
        self.ways: dict[Flight, Way] = {}
        self.wants_fresh_quotas = False
        self._state = state
        self._demand = demand
        self._account = account
        self._difficulties: dict[str, Difficulty] = {}
        self._tries: Counter[str] = Counter()
        self._failures: Counter[str] = Counter()
        self._first_try: dict[str, float] = {}
        self._next_try: dict[str, float] = {}
        self._hopeless: dict[str, Refusal] = {}
        self._unsettled_since: dict[str, float] = {}
        self._denied: set[str] = set()

    def choose(
        self, context: MoveContext, evacuation: Evacuation, waiting: list[Departure], *, at_rest: bool
    ) -> Flight | None:
        """`at_rest` says that no earlier move can still change the picture."""
        flights = self._state.flights
        for each in (each for each in waiting if each.pod.uid not in self._difficulties):
            self._difficulties[each.pod.uid] = evacuation.difficulty(each)
        busy = {each.workload_key for each in flights}
        awaited = [self.ways[each].departure for each in flights if not (each.move.reversible or each.bound)]
        resorts: list[tuple[Departure, Way | Refusal]] = []
        doubtful = False
        for departure, way in evacuation.turns(waiting, self._difficulties, busy=busy, awaited=awaited):
            if failure := self._failure(departure):
                self._refuse(departure, failure, failed=True)
            elif self._may_settle(departure):
                doubtful = True
            elif isinstance(way, Refusal) and (way.reason != Reason.NO_FIT or not way.temporary):
                self._refuse(departure, way)
            elif isinstance(way, Refusal) or way.is_last_resort:
                resorts.append((departure, way))
            elif flight := self._take(context, evacuation, way):
                return flight
        for departure, way in resorts if at_rest and not doubtful else ():
            if isinstance(way, Refusal):
                self._refuse(departure, way._replace(temporary=False))
            elif flight := self._take(context, evacuation, way):
                return flight
        return None

    def note_result(self, flight: Flight, result: MoveResult) -> None:
        uid, outcome, now, move = result.uid, result.outcome, self._state.clock.monotonic(), flight.move
        if outcome in (Outcome.MOVED, Outcome.EVICTED):
            return
        self._tries[uid] += 1
        self._next_try[uid] = now + min(self._tries[uid], _LONGEST_PAUSE_SECONDS)
        why = f"the move of {result.pod} ended as {outcome}: {result.message}"
        departure = (self.ways.pop(flight) if flight.is_void else self.ways[flight]).departure
        final_words = departure.operator and departure.operator.final_words
        if move.denied:
            self._denied.add(uid)
        if move.refused and outcome.failed:
            self._hopeless[uid] = Refusal(Reason.MULTIPLE_BUDGETS, result.message)
        elif move.refused and final_words and final_words in result.message:
            self._hopeless[uid] = Refusal(
                Reason.OPTED_OUT, result.message, remedy="Stop it, or let it be stopped."
            )
        elif move.refused and (departure.wait or move.denied):
            wait = departure.wait if departure.operator or not move.denied else None
            self.hindrances[uid] = wait or Refusal(Reason.AWAITS_OPERATOR, result.message, temporary=True)
        elif flight.is_void or (move.refused and self._demand.patient):
            reason = Reason.DISRUPTION_BUDGET if move.refused else Reason.WORKLOAD_UNSETTLED
            self.hindrances[uid] = Refusal(reason, result.message, temporary=True)
        elif outcome == Outcome.INTERRUPTED:
            self.hindrances.pop(uid, None)
        elif self._is_worth_another_try(flight, outcome):
            self.hindrances[uid] = Refusal(Reason.NOT_READY, why, True, _BY_HAND)
        else:
            # A replacement that does not start is a reason to keep the pods that still serve.
            self._hopeless[uid] = Refusal(Reason.NOT_READY, why, remedy=_BY_HAND)
            self._account.note_failure(flight.workload_key, why)

    def _is_worth_another_try(self, flight: Flight, outcome: Outcome) -> bool:
        """One that was overtaken is tried for a time, and one that failed a few times."""
        uid, now = flight.move.pod.uid, self._state.clock.monotonic()
        self._failures[uid] += outcome.failed
        timeout = flight.move.context.limits.ready_timeout.total_seconds()
        in_time = now - self._first_try.setdefault(uid, flight.launched) < timeout
        final = outcome in (Outcome.NOT_READY, Outcome.NOT_PERMITTED)
        return (
            (in_time or flight.move.port_stayed_shut) and not final and self._failures[uid] < _MOST_FAILURES
        )

    def _failure(self, departure: Departure) -> Refusal | None:
        why = self._account.failure(departure.workload.key) if departure.pod.ready else ""
        return (
            Refusal(Reason.NOT_READY, why, remedy=_BY_HAND) if why else self._hopeless.get(departure.pod.uid)
        )

    def _may_settle(self, departure: Departure) -> bool:
        """A status trails its pods, so a rollout is believed only later; for a last replica, much later."""
        uid, against, now = departure.pod.uid, departure.against_surge, self._state.clock.monotonic()
        if not (against and against.reason == Reason.WORKLOAD_UNSETTLED):
            self._unsettled_since.pop(uid, None)
            return False
        self.hindrances[uid], waited = against, now - self._unsettled_since.setdefault(uid, now)
        if waited < BUDGET_LAG_SECONDS:
            return True
        longest = departure.terms.policy.spec.limits.ready_timeout.total_seconds() / 2
        if departure.terms.cause == Cause.CORDON or (departure.is_last_replica and waited < longest):
            return True
        if not departure.may_be_evicted:
            self._refuse(departure, against._replace(temporary=False))
        return not departure.may_be_evicted

    def _refuse(self, departure: Departure, why: Refusal, *, failed: bool = False) -> None:
        uid = departure.pod.uid
        # What keeps a pod from a Surge that it was to have has changed once, and may change back.
        changed = uid in self._demand.ceiling.surging and not failed and why.reason not in BY_BUDGETS
        self.hindrances[uid] = why._replace(temporary=why.temporary or changed)
        if not self.hindrances[uid].temporary:
            self._demand.give_up(departure.pod, why, failed=failed)

    def _take(self, context: MoveContext, evacuation: Evacuation, way: Way) -> Flight | None:
        state, departure, move = self._state, way.departure, way.move
        uid, limits = departure.pod.uid, departure.terms.policy.spec.limits
        if why := self._demand.ceiling.objection(way, evacuation.replicas.wanted(departure.workload.key)):
            self._refuse(departure, why)
            return None
        # Whoever evicts has asked for all of them at once, and will not wait for nodes to be tried in turn.
        held = departure.terms.cause == Cause.EVICTION
        most = _MOST_IN_FLIGHT if held else limits.max_concurrent
        if len(state.flights) >= most or state.clock.monotonic() < self._next_try.get(uid, 0):
            return None
        if would_block_each_other(evacuation.strategies, move, [each.proposal for each in state.flights]):
            return None
        surges = move.strategy == Strategy.SURGE
        if (
            not held
            and (surges or departure.is_ready_replica)
            and not state.trust.has_room(move, state.flights, must_go=True)
        ):
            if not state.flights:
                self.hindrances[uid] = _UNTRUSTED
            return None
        if held and not surges and not self._demand.is_still_asked_for(departure.pod):
            self.hindrances[uid] = _UNASKED
            return None
        if uid in self._denied:  # Or it would leave its Services at each try, and come back.
            limits = structs.replace(limits, withdrawal=Duration())
        context = replace(context, limits=limits)
        if surges and not self._may_surge(evacuation, way):
            return None
        if surges:
            made = move_for(context, move, state.steering)
            made.beside = self._account.replacements(departure.workload.key)
        else:
            made = _eviction(context, evacuation, way)
        flight = Flight(move, made, tentative=True)
        self.ways[flight] = way
        return flight

    def _may_surge(self, evacuation: Evacuation, way: Way) -> bool:
        state, pod = self._state, way.departure.pod
        limited = evacuation.ledger.snapshot.by_namespace(kinds.QUOTA).get(pod.namespace)
        if limited and (full := state.over_quota(way.move)):
            self.hindrances[pod.uid], self.wants_fresh_quotas = (
                Refusal(Reason.QUOTA, full, temporary=True),
                True,
            )
            return False
        if way.move.certainty == Certainty.STEERED and not state.is_steerable(way.move):
            self.hindrances[pod.uid] = Refusal(
                Reason.NOT_REACHED, "it will be moved unsteered", temporary=True
            )
            return False
        return True


def _eviction(context: MoveContext, evacuation: Evacuation, way: Way) -> DrainEvict:
    departure, pod = way.departure, way.departure.pod
    siblings = evacuation.replicas.of(departure.workload.key) if departure.is_ready_replica else ()
    awaited = departure.is_ready_replica and not way.strands
    why_not = None if awaited else way.trouble.message if way.trouble else ""
    move = DrainEvict(context, pod, departure.workload.object, way.move.to, why_not)
    move.is_signal = departure.wait is not None
    move.beside = [each for each in siblings if each.ready and each.uid != pod.uid]
    return move
