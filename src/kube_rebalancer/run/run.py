"""A whole run: recover, move until nothing more helps, recover again, and measure."""

import logging
import threading
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.cluster.feed import Feed
from kube_rebalancer.cluster.usage import view_for
from kube_rebalancer.model import kinds
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy import Policy, PolicySpec
from kube_rebalancer.moves.marked_pods import note_marked
from kube_rebalancer.moves.move import Site
from kube_rebalancer.moves.recovery import recover
from kube_rebalancer.moves.steering import Steering
from kube_rebalancer.planning.agenda import Agenda
from kube_rebalancer.planning.course import Course
from kube_rebalancer.planning.plan import Imbalance, Plan, State, to_points
from kube_rebalancer.planning.reviewed import ReviewedCourse
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.loads import Loads
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.run.clearance import Clearance
from kube_rebalancer.run.consent import Consent
from kube_rebalancer.run.dispatcher import COMPLETED, Dispatcher
from kube_rebalancer.run.leftovers import ending_of, ending_of_reviewed, unready_replacements, with_leftovers
from kube_rebalancer.run.node_changes import NodeChanges
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import Ending, RunResult, Stop, count_outcomes
from kube_rebalancer.run.scorecard import Scorecard
from kube_rebalancer.run.tracker import Tracker
from kube_rebalancer.run.vetting import vetted_plan
from kube_rebalancer.scheduler.ledger import Ledger

logger = logging.getLogger(__name__)

_CUT_SHORT = (Ending.INTERRUPTED, Ending.ERROR)


class _Measurement(NamedTuple):
    imbalance: float
    unready: list[str]
    remaining: Plan | None


class Aftermath(NamedTuple):
    result: RunResult
    remaining: Plan | None
    """What could still be done. None when the run was in no position to look."""


@dataclass(kw_only=True)
class Run:
    api: Api
    """Guarded by the Lease."""
    spec: PolicySpec
    trigger: str
    interrupt: threading.Event
    observer: Observer = field(default_factory=Observer)
    older_policies: tuple[Policy, ...] = ()
    ignore_cooldowns: bool = False
    steering: Steering | None = None
    unsteerable: Mapping[str, str] = field(default_factory=dict)
    """As far as is known before it starts."""
    namespaces: frozenset[str] = frozenset()
    held_pools: frozenset[str] = frozenset()
    forgiven: frozenset[str] = frozenset()
    """The keys of workloads whose cooldown does not count."""
    consent: Consent | None = None
    agenda: Agenda | None = None
    """If there is one, no other move is made."""
    advise: bool = True
    _before: float | None = field(default=None, init=False)
    _maintenance: dict[str, str] = field(default_factory=dict, init=False)

    def execute(self) -> Aftermath:
        started = self.api.clock.now()
        clean_up(self.api)
        score = Scorecard(self.api, self.spec.limits)
        score.unsteerable |= self.unsteerable
        binding = {key: each for key, each in score.cooldowns.items() if key not in self.forgiven}
        situation = Situation(
            now=started,
            cooldowns={} if self.ignore_cooldowns else binding,
            steering=self.steering is not None,
            unsteerable=score.unsteerable,
            older_policies=self.older_policies,
            namespaces=self.namespaces,
        )
        stop, in_flight = self._move_and_tidy(score, situation)
        assert self._before is not None, "a run that could not read the cluster has raised"
        try:
            measured = self._measure(score, situation, stop)
        except RebalancerError as error:
            if not score.started:
                raise
            measured = None
            if stop.ending not in _CUT_SHORT:
                stop = Stop(Ending.ERROR, f"{stop.message}, and then {error}")
        after, unready, remaining = measured or (self._before, [], None)
        moves = list(score.results.values())
        skipped = self.agenda.skipped({each.uid for each in moves}) if self.agenda else []
        if stop == COMPLETED and self.agenda:
            stop = score.failing or ending_of_reviewed(self.agenda.id, moves, skipped)
        elif stop == COMPLETED and remaining:
            stop = score.failing or self._ending_of(remaining)
        stop = with_leftovers(stop, moves, unready, in_flight)
        result = RunResult(
            start_time=started.replace(microsecond=0),
            end_time=self.api.clock.now().replace(microsecond=0),
            trigger=self.trigger,
            result=stop.ending,
            message=stop.message,
            imbalance=Imbalance(self._before, after),
            counts=count_outcomes(moves),
            moves=moves,
            measured=measured is not None,
            state=remaining.state if remaining else None,
            unready=unready,
            in_flight=in_flight,
            plan=self.agenda.id if self.agenda else "",
            skipped=skipped,
        )
        return Aftermath(result, remaining)

    def _move_and_tidy(self, score: Scorecard, situation: Situation) -> tuple[Stop, list[str]]:
        """Also gives the old pods whose moves could not be undone."""
        try:
            while not (stop := self._dispatch(score, situation)):
                logger.info("The cluster changed; reading it again.")
        except RebalancerError as error:
            if not score.started:
                raise
            stop = Stop(Ending.ERROR, str(error))
        except Exception:
            with suppress(RebalancerError):  # A bug of ours must not leave pods handed over.
                clean_up(self.api)
            raise
        in_flight = [
            f"{each.move.pod.namespace}/{each.move.pod.name}" for each in score.started if each.left_behind
        ]
        try:
            if score.started:
                clean_up(self.api)
                in_flight = []
                score.save(now=True)
        except RebalancerError as error:
            stop = stop if stop.ending == Ending.ERROR else Stop(Ending.ERROR, str(error))
        return stop, in_flight

    def _dispatch(self, score: Scorecard, situation: Situation) -> Stop | None:
        view = view_for(self.api, self.spec)
        note_marked(self.api, view.snapshot)
        held = self.held_pools.union(self._maintenance)
        now = self.consent.as_of if self.consent else view.taken_at
        givens = Ledger(view.snapshot), self.spec, replace(situation, now=now, held_pools=held)
        course = ReviewedCourse(*givens, self.agenda) if self.agenda else Course(*givens)
        if self._before is None:
            self._before = to_points(course.state.loads.imbalance())
        nodes = NodeChanges(view.snapshot.all(kinds.NODE), self.spec, self.older_policies)
        with_quota = view.snapshot.by_namespace(kinds.QUOTA).keys()
        with Feed(self.api, view) as feed:
            tracker = Tracker(course, feed, nodes)
            dispatcher = Dispatcher(
                Site(api=self.api, feed=feed, limits=self.spec.limits, interrupt=self.interrupt),
                course,
                score,
                tracker=tracker,
                clearance=Clearance(
                    self.api, course, tracker, score, steering=self.steering, with_quota=with_quota
                ),
                pools=frozenset(pool.key for pool in course.state.pools.pools),
                observer=self.observer,
                steering=self.steering,
                consent=self.consent,
                held_pools=held,
            )
            stop = dispatcher.dispatch()
        self._maintenance |= dispatcher.maintenance
        return stop

    def _measure(self, score: Scorecard, situation: Situation, stop: Stop) -> _Measurement:
        cut_short = stop.ending in _CUT_SHORT
        view = view_for(self.api.impatient() if cut_short else self.api, self.spec)
        unready = unready_replacements(view.snapshot, score.results)
        if cut_short:
            ledger = Ledger(view.snapshot)
            loads = Loads(ledger, Pools(ledger, self.spec, self.older_policies), self.spec, view.taken_at)
            return _Measurement(to_points(loads.imbalance()), unready, None)
        situation = replace(situation, now=view.taken_at, cooldowns=score.cooldowns)
        planning_since = self.api.clock.monotonic()
        remaining, _ = vetted_plan(
            self.api, self.steering, view.snapshot, self.spec, situation, advise=self.advise
        )
        self.observer.planned(self.api.clock.monotonic() - planning_since)
        return _Measurement(remaining.imbalance.before, unready, remaining)

    def _ending_of(self, remaining: Plan) -> Stop:
        if self._maintenance and remaining.state == State.FIXABLE:
            return Stop(Ending.MAINTENANCE, next(iter(self._maintenance.values())))
        return ending_of(remaining)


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
