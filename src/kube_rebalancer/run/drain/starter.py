"""Starts whatever of a drain can start now, and keeps the reasons of the pods that cannot."""

import math
from collections import Counter
from dataclasses import replace

from kube_rebalancer.cluster.api import ApiError, has_status, is_transient
from kube_rebalancer.model import kinds
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.moves.move import BUDGET_LAG_SECONDS, Site, is_refusal
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.moves.steering import Steering
from kube_rebalancer.planning.drain.departures import BY_BUDGETS, Departure
from kube_rebalancer.planning.drain.evacuation import Difficulty, Evacuation, Way
from kube_rebalancer.planning.drain.terms import Cause, Terms
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.run.clearance import over_quota
from kube_rebalancer.run.drain.demand import Demand
from kube_rebalancer.run.drain.mirror import Mirror
from kube_rebalancer.run.drain.traffic import MOST_IN_FLIGHT, DrainTraffic
from kube_rebalancer.run.result import MoveResult
from kube_rebalancer.scheduler.forecast import Certainty

_ATTEMPTS = 3
_EVICT_AGAIN_SECONDS = 1
_BY_HAND = "Mend that, or use `kubectl drain`, which evicts it regardless."


class Starter:
    def __init__(self, demand: Demand, traffic: DrainTraffic, steering: Steering | None) -> None:
        self.hindrances: dict[str, Refusal] = {}
        """By UID, why each pod had to wait when it was last looked at."""
        self.given_up: dict[str, Refusal] = {}
        self._demand = demand
        self._traffic = traffic
        self._steering = steering
        self._objections: dict[str, str | None] = {}
        self._difficulties: dict[str, Difficulty] = {}
        self._causes: dict[str, Cause] = {}
        self._attempts: Counter[str] = Counter()
        self._next_eviction: dict[str, float] = {}
        self._unsettled_since: dict[str, float] = {}
        self._workload_of: dict[str, str] = {}
        self._broken: dict[str, Refusal] = {}
        """By workload, why no more of its replicas should go."""
        self._evicted: set[str] = set()

    def follow(self, left: list[tuple[Pod, Terms]]) -> None:
        """A pod that is asked for anew, or on other terms, gets another chance."""
        causes = {pod.uid: terms.cause for pod, terms in left}
        self.given_up = {
            uid: why for uid, why in self.given_up.items() if causes.get(uid) == self._causes[uid]
        }
        self._causes = causes

    def is_waiting(self, pod: Pod) -> bool:
        return pod.deleted is None and pod.uid not in self._evicted and pod.uid not in self.given_up

    def note(self, result: MoveResult) -> None:
        """A replacement that does not start is a reason to keep the pods that still serve."""
        self._attempts[result.uid] += 1
        if result.outcome in (Outcome.MOVED, Outcome.EVICTED):
            self._evicted.add(result.uid)
        elif result.strategy == Strategy.EVICT and result.outcome == Outcome.NOT_SCHEDULED:
            return
        elif (
            result.outcome in (Outcome.NOT_READY, Outcome.NOT_PERMITTED)
            or self._attempts[result.uid] >= _ATTEMPTS
        ):
            message = f"the move of {result.pod} ended as {result.outcome}: {result.message}"
            self._broken[self._workload_of[result.uid]] = Refusal(Reason.NOT_READY, message, remedy=_BY_HAND)

    def start(self, site: Site, mirror: Mirror, waiting: list[tuple[Pod, Terms]], *, at_rest: bool) -> bool:
        """Whether anything started. `at_rest` says that no earlier move can still change the picture."""
        nodes = frozenset(pod.node for pod, _ in waiting)
        draining = (node.name for node in mirror.ledger.table.nodes if node.draining)
        situation = Situation(
            now=site.clock.now(),
            leaving=nodes.union(draining),
            steering=self._steering is not None,
            unsteerable={key: why for key, why in self._objections.items() if why},
        )
        evacuation = Evacuation(mirror.ledger, waiting[0][1].policy.spec, situation)
        departures = [evacuation.departures.assess(pod, terms) for pod, terms in waiting]
        for each in (each for each in departures if each.pod.uid not in self._difficulties):
            self._difficulties[each.pod.uid] = evacuation.difficulty(each)
            self._workload_of[each.pod.uid] = each.workload.key
        busy, awaited = self._traffic.workloads, self._traffic.awaited
        resorts: list[tuple[Departure, Way | Refusal]] = []
        started = doubtful = False
        for departure, way in evacuation.turns(departures, self._difficulties, busy=busy, awaited=awaited):
            if broken := departure.pod.ready and self._broken.get(departure.workload.key):
                self._give_up(departure, broken, failed=True)
            elif self._may_settle(site, departure):
                doubtful = True
            elif isinstance(way, Refusal) and (way.reason in BY_BUDGETS or not way.temporary):
                self._refuse(departure, way)
            elif isinstance(way, Refusal) or way.is_last_resort:
                resorts.append((departure, way))
            elif self._take(site, mirror, way, at_rest=at_rest):
                if way.move.to:
                    return True
                started = True
        if at_rest and not (started or doubtful):
            for departure, way in resorts:
                if isinstance(way, Refusal):
                    self._give_up(departure, way)
                elif self._take(site, mirror, way, at_rest=True):
                    return True
        return started

    def _may_settle(self, site: Site, departure: Departure) -> bool:
        """A status trails its pods, so a rollout is believed only after a while."""
        uid, against, now = departure.pod.uid, departure.against_surge, site.clock.monotonic()
        if not (against and against.reason == Reason.WORKLOAD_UNSETTLED):
            self._unsettled_since.pop(uid, None)
            return False
        if now - self._unsettled_since.setdefault(uid, now) < BUDGET_LAG_SECONDS:
            return True
        if departure.terms.cause == Cause.EVICTION:
            self._give_up(departure, against)
        return departure.terms.cause == Cause.EVICTION

    def _refuse(self, departure: Departure, why: Refusal) -> None:
        if why.reason == Reason.DISRUPTION_BUDGET and (why.temporary or self._demand.patient):
            self.hindrances[departure.pod.uid] = why
        else:
            self._give_up(departure, why)

    def _give_up(self, departure: Departure, why: Refusal, *, failed: bool = False) -> None:
        self.given_up[departure.pod.uid] = why
        self._demand.give_up(departure.pod, why, failed=failed)

    def _take(self, site: Site, mirror: Mirror, way: Way, *, at_rest: bool) -> bool:
        departure, limits = way.departure, way.departure.terms.policy.spec.limits
        # Whoever evicts has asked for all of them at once.
        if len(self._traffic) >= (
            MOST_IN_FLIGHT if departure.terms.cause == Cause.EVICTION else limits.max_concurrent
        ):
            return False
        site = replace(site, limits=limits)
        if way.move.strategy == Strategy.EVICT:
            return self._evict(site, way)
        if mirror.snapshot.by_namespace(kinds.QUOTA).get(departure.pod.namespace) and (
            full := over_quota(site.api, way.move)
        ):
            if at_rest:
                mirror.read_at = -math.inf  # The next snapshot shows it to the planner.
            self.hindrances[departure.pod.uid] = Refusal(Reason.QUOTA, full, temporary=True)
            return False
        key = departure.workload.key
        if self._steering and way.move.certainty == Certainty.STEERED and key not in self._objections:
            self._objections[key] = self._steering.objection(site.api, departure.pod)
            if self._objections[key]:
                return True  # It is planned again, unsteered.
        self.hindrances.pop(departure.pod.uid, None)
        self._traffic.surge(site, way, self._steering)
        return True

    def _evict(self, site: Site, way: Way) -> bool:
        departure, uid, now = way.departure, way.departure.pod.uid, site.clock.monotonic()
        if now < self._next_eviction.get(uid, now):
            return False
        try:
            self._traffic.evict(site, way)
        except RebalancerError as error:
            self._next_eviction[uid] = now + _EVICT_AGAIN_SECONDS
            message = error.message if isinstance(error, ApiError) else str(error)
            if is_refusal(error) and has_status(error, 500):
                self._give_up(departure, Refusal(Reason.MULTIPLE_BUDGETS, message))
            elif is_refusal(error) or is_transient(error) or "is being terminated" in message:
                self.hindrances[uid] = Refusal(Reason.DISRUPTION_BUDGET, message, temporary=True)
            elif has_status(error, 400, 403, 422):
                self._give_up(departure, Refusal(Reason.NOT_REACHED, message, remedy=_BY_HAND), failed=True)
            elif not has_status(error, 404, 409):
                raise
            return False
        self._evicted.add(uid)
        self.hindrances.pop(uid, None)
        return True
