"""Supplies the moves of a drain, for the command and the operator, and measures what came of them."""

import math

from kube_rebalancer.model.cooldowns import Cooldowns
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Limits
from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.moves.destination import read_node
from kube_rebalancer.moves.drain_evict import DrainEvict
from kube_rebalancer.moves.marked_pods import note_marked
from kube_rebalancer.moves.move import MoveContext
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.drain.evacuation import Evacuation
from kube_rebalancer.planning.drain.forecast import LostVolume
from kube_rebalancer.planning.drain.terms import Terms
from kube_rebalancer.planning.output.plan import Skipped, describe_skipped
from kube_rebalancer.planning.output.summary import commonest
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.leftovers import with_leftovers
from kube_rebalancer.run.live_ledger import LiveLedger
from kube_rebalancer.run.result import Ending, MoveResult, Stop
from kube_rebalancer.run.source import Source
from kube_rebalancer.run.sources.drain.account import Account
from kube_rebalancer.run.sources.drain.leaving import Demand, Leaving
from kube_rebalancer.run.sources.drain.result import DrainResult, unstarted
from kube_rebalancer.run.sources.drain.starter import Starter
from kube_rebalancer.run.state import RunState

_LOOK_SECONDS = 0.25
# Claims, Jobs and quotas are not watched.
_READ_AGAIN_SECONDS = 60
_READ_QUOTAS_AGAIN_SECONDS = 5
# One that takes longer may be at someone else's gate, and must not hold up the rest.
_BINDING_SECONDS = 5
_WAITED_OUT = (Reason.DISRUPTION_BUDGET, Reason.JOB, Reason.AWAITS_OPERATOR)
_TERMINATING = Refusal(
    Reason.NOT_REACHED, "it is still terminating", True, "Wait, or look at its finalizers."
)
_NOT_REACHED = Refusal(Reason.NOT_REACHED, "the drain ended before it had gone", True, "Drain again.")
_AT_ITS_END = Stop(Ending.COMPLETED, "nothing more can go")
"""Whether that is a success is for the measurement to say."""
TIMED_OUT = Stop(Ending.INCOMPLETE, "the timeout was reached")


class Drain(Source):
    def __init__(
        self,
        state: RunState,
        demand: Demand,
        *,
        grace_period: int | None = None,
        deadline: float = math.inf,
        ignore_cooldowns: bool = False,
    ) -> None:
        """`deadline` goes by the monotonic clock."""
        self._state = state
        self._clock = state.clock
        self._demand = demand
        self._grace_period = grace_period
        self._deadline = deadline
        self._remembered: Cooldowns = {}
        """From earlier runs. What this one learns of nodes is in its trust."""
        self._ignore_cooldowns = ignore_cooldowns
        self._started_at = state.clock.now()
        self._account = Account()
        self._starter = Starter(state, demand, self._account)
        self._cache: LiveLedger | None = None
        self._leaving = Leaving(state.api, demand, self._account)
        self._look_at = self._active_at = self._looked_at = 0.0
        self._is_due = False

    def read_cluster(self) -> None:
        cache = LiveLedger(*self._state.cache.follow(self._demand.wanted_kinds))
        note_marked(self._state.api, cache.snapshot)
        if not (self._cache or self._ignore_cooldowns):
            self._remembered = dict(self._state.cooldowns)
        self.close()
        self._cache, self.feed, self.outdated = cache, cache.feed, False
        self._look_at, self._starter.wants_fresh_quotas = 0, False
        self._read_at = self._clock.monotonic()

    def resume(self) -> None:
        """After a time without the Lease, which does not count as waiting in vain."""
        self._active_at = 0

    def catch_up(self) -> Stop | None:
        cache, now = self._cache, self._clock.monotonic()
        assert cache, "the executor has the cluster read first"
        self.feed.check_alive()
        self._is_due = now >= self._look_at
        if not self._is_due:
            return None
        self._looked_at, self._look_at, self._active_at = now, now + _LOOK_SECONDS, self._active_at or now
        before = len(self._leaving.pods)
        self._leaving.look(cache)
        if len(self._leaving.pods) < before:
            self._active_at = now
        self._cut_short_what_is_pointless()
        self.outdated |= self.feed.met_unreadable
        stop = TIMED_OUT if now > self._deadline else self._if_uncordoned(cache)
        for flight in self._state.flights if stop else ():
            flight.move.cancel(Outcome.INTERRUPTED, stop.message if stop else "")
        return stop

    def next_move(self) -> Flight | Stop | None:
        cache, flights, now = self._cache, self._state.flights, self._clock.monotonic()
        # Until a replacement is bound, nobody knows which room it takes.
        binding = any(
            not each.judged and now - each.launched < _BINDING_SECONDS
            for each in flights
            if each.move.reversible and not each.move.awaits_node
        )
        if not (cache and self._is_due) or binding or self.feed.blind:
            return None
        leaving, flying = self._leaving, {each.move.pod.uid for each in flights}
        waiting = [
            each for each in leaving.pods if not leaving.is_going(each[0]) and each[0].uid not in flying
        ]
        flight = self._choose(cache, waiting) if waiting else None
        # It may spend half of its time on deciding, since the guard shares the process.
        self._look_at = max(self._look_at, 2 * self._clock.monotonic() - self._looked_at)
        if flight:
            return flight
        moving = {each.move.pod.uid for each in flights if each.announced}
        staying = (pod for pod, _ in leaving.pods if not leaving.is_going(pod) and pod.uid not in moving)
        hindered = {pod: why for pod in staying if (why := self._starter.hindrances.get(pod.uid))}
        short = [] if flights else self._account.recovering(leaving.replicas)
        self.waits = (
            *(f"{'/'.join(pod.key)}: {why.message}" for pod, why in hindered.items()),
            *(each.summary() for each in short if not waiting),
        )
        if flights:
            return None
        going = len(waiting) < len(leaving.pods)
        if self._demand.patient and (going or any(each.reason in _WAITED_OUT for each in hindered.values())):
            self._active_at = now
        elif not (
            going or short or any(pod not in hindered or hindered[pod].temporary for pod, _ in waiting)
        ):
            return _AT_ITS_END
        if now - self._active_at > self._demand.wait_seconds:
            return _AT_ITS_END
        soon = _READ_QUOTAS_AGAIN_SECONDS if self._starter.wants_fresh_quotas else _READ_AGAIN_SECONDS
        self.outdated |= bool(waiting) and now - self._read_at > soon
        return None

    def accepts(self, flight: Flight) -> bool:
        return not flight.move.reversible or flight.move.node not in self._leaving.nodes

    def note_start(self, flight: Flight) -> None:
        self._look_again()

    def note_landing(self, flight: Flight) -> None:
        if flight.move.begun:
            self._look_again()

    def note_result(self, flight: Flight, result: MoveResult) -> None:
        key, move, way = flight.workload_key, flight.move, self._starter.ways[flight]
        self._starter.note_result(flight, result)
        if flight.is_void:
            return
        self._look_again()
        self._active_at = self._clock.monotonic()
        self._account.touch(key)
        if result.outcome == Outcome.MOVED and move.replacement:
            self._account.note_replacement(key, move.replacement)
        if result.outcome == Outcome.MOVED or (move.begun and not move.reversible):
            self._leaving.stopped.add(result.uid)
            if isinstance(move, DrainEvict) and move.unreplaced:
                self._account.expect_one_fewer(key)
            if way.strands:
                self._demand.ceiling.note_stranded_pod(key)
        elif move.reversible and result.outcome.overtaken:
            self._demand.ceiling.surging |= self._leaving.ready_pods_of(key)

    def result(self, stop: Stop) -> DrainResult:
        state, cache = self._state, self._cache
        if not cache:
            return unstarted(self._clock.now(), self._demand.cordoned, stop, cordoned=self._demand.cordoned)
        self._leaving.look_last(cache)
        if stop == _AT_ITS_END:
            stop = self._verdict()
        unready, nodes = self._account.unready(self._leaving.replicas), sorted(self._leaving.all_nodes)
        gone = {way.departure.pod.uid: way.departure for way in self._starter.ways.values()}
        return DrainResult(
            start_time=self._started_at.replace(microsecond=0),
            end_time=self._clock.now().replace(microsecond=0),
            nodes=nodes,
            result=stop.ending,
            message=with_leftovers(stop, [], unready, state.left_behind).message,
            moves=list(state.results.values()),
            remaining=self._remaining(),
            workloads=[each for _, each in self._account.measure(self._leaving.replicas)],
            lost_volumes=[
                lost
                for uid, each in gone.items()
                if uid in self._leaving.stopped
                or not ((latest := cache.feed.latest(each.pod)) and latest.active)
                for lost in LostVolume.all_of(each)
            ],
            cordoned=[name for name in nodes if _is_cordoned(cache, name)],
            unready=unready,
            in_flight=state.left_behind,
        )

    def _look_again(self) -> None:
        self._look_at = 0
        self.feed.wake()

    def _cut_short_what_is_pointless(self) -> None:
        wanted = {pod.uid for pod, _ in self._leaving.pods if pod.active}
        for flight in self._state.flights:
            move, key = flight.move, flight.workload_key
            if isinstance(move, DrainEvict):
                others = sum(
                    each.ready and not move.is_newcomer(each) for each in self._leaving.replicas.of(key)
                )
                enough = self._account.at_most(len(move.beside) + 1, key, self._leaving.replicas)
                if move.begun and move.pod.uid not in wanted and others >= enough:
                    move.cancel(Outcome.EVICTED, "another replica serves in its place")
            elif failure := self._account.failure(key):
                move.cancel(Outcome.DEFERRED, failure)
            elif (
                move.pod.uid not in wanted
                and not move.serving
                and self.feed.get(kinds.NODE, ("", move.pod.node))
            ):
                move.cancel(Outcome.DEFERRED, "the old pod has gone, or need not go any more")

    def _if_uncordoned(self, cache: LiveLedger) -> Stop | None:
        for name in sorted(self._demand.cordoned):
            if cache.snapshot.get(kinds.NODE, "", name) and not _is_cordoned(cache, name):
                self._is_due = False  # A long list may be from just before our own cordon.
                if (node := read_node(self._state.api, name)) and not node.spec.unschedulable:
                    return Stop(Ending.INCOMPLETE, f"somebody has uncordoned {name}")
        return None

    def _choose(self, cache: LiveLedger, waiting: list[tuple[Pod, Terms]]) -> Flight | None:
        state, now = self._state, self._clock.now()
        situation = Situation(
            now=now,
            cooldowns={key: each for key, each in self._remembered.items() if key in state.cooldowns},
            leaving=self._leaving.nodes.intersection(cache.ledger.table.index),
            steering=state.steering is not None and not state.steering_failed,
            unsteerable=state.unsteerable,
        )
        evacuation = Evacuation(cache.ledger, waiting[0][1].policy.spec, situation, self._leaving.replicas)
        evacuation.state.destinations.impose(state.trust.bars(state.slow))
        surging = self._demand.ceiling.surging
        departures = [
            evacuation.departures.assess(pod, terms, was_to_surge=pod.uid in surging)
            for pod, terms in self._leaving.counted_rightly(waiting)
        ]
        # One that outstays its grace period, as on a dead node, is not worth waiting for.
        latest = [(pod, self.feed.latest(pod)) for pod in self._leaving.seen.values()]
        terminating = any(
            each and (each.deleted > now if each.deleted else pod.uid in self._leaving.stopped)
            for pod, each in latest
        )
        context = MoveContext(
            api=state.api,
            feed=self.feed,
            limits=Limits(),
            interrupt=state.interrupt,
            draining=True,
            unprobed=state.unprobed,
            grace_period=self._grace_period,
        )
        return self._starter.choose(
            context, evacuation, departures, at_rest=not (state.flights or terminating)
        )

    def _verdict(self) -> Stop:
        short = [each.summary() for _, each in self._account.measure(self._leaving.replicas) if each.is_short]
        staying = self._remaining()
        parts = [
            f"{counted(len(staying), 'pod')} could not go{commonest(each.reason for each in staying)}"
        ] * bool(staying)
        if parts := [*parts, *([a_few(short)] if short else [])]:
            return Stop(Ending.INCOMPLETE, "; ".join(parts))
        return Stop(Ending.COMPLETED, "every pod that was to go has gone")

    def _remaining(self) -> list[Skipped]:
        reasons = self._starter.hindrances
        remaining = [
            describe_skipped(
                pod, _TERMINATING if self._leaving.is_going(pod) else reasons.get(pod.uid, _NOT_REACHED)
            )
            for pod, _ in self._leaving.pods
        ]
        for each in self._cache.snapshot.unreadable if self._cache else ():
            if each.node in self._leaving.all_nodes:
                why = f"it cannot be read: {each.error}"
                remaining.append(Skipped(each.namespace, each.name, each.node, Reason.UNPREDICTABLE, why))
        return remaining


def _is_cordoned(cache: LiveLedger, name: str) -> bool:
    node = cache.snapshot.get(kinds.NODE, "", name)
    return bool(node and node.spec.unschedulable)
