"""A whole run: recover, move until nothing more helps, recover again, and measure."""

import logging
import threading
import time
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from typing import NamedTuple

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.cluster.feed import Feed
from kube_rebalancer.cluster.reader import read_view
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy import Policy, PolicySpec
from kube_rebalancer.moves.move import Site
from kube_rebalancer.moves.recovery import recover
from kube_rebalancer.moves.steering import Switchboard
from kube_rebalancer.planning.plan import Imbalance, Plan, to_points
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.search import Search
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.run.dispatcher import Dispatcher
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import Ending, RunResult, Stop, count_outcomes
from kube_rebalancer.run.scorecard import Scorecard
from kube_rebalancer.scheduler.ledger import Ledger

logger = logging.getLogger(__name__)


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
    switchboard: Switchboard | None = None
    namespaces: frozenset[str] = frozenset()
    held_pools: frozenset[str] = frozenset()
    _imbalances: list[float] = field(default_factory=list, init=False)

    def execute(self) -> Aftermath:
        started = datetime.now(UTC)
        clean_up(self.api)
        score = Scorecard(self.api, self.spec.limits)
        situation = Situation(
            now=started,
            cooldowns={} if self.ignore_cooldowns else dict(score.cooldowns),
            steering=self.switchboard is not None,
            older_policies=self.older_policies,
            namespaces=self.namespaces,
            held_pools=self.held_pools,
        )
        remaining = None
        try:
            stop = self._move(score, situation)
            if stop.ending != Ending.INTERRUPTED:
                view = read_view(self.api)
                situation = replace(situation, now=view.taken_at, cooldowns=score.cooldowns)
                planning_since = time.monotonic()
                remaining = make_plan(view.snapshot, self.spec, situation)
                self.observer.planned(time.monotonic() - planning_since)
                self._imbalances.append(remaining.imbalance.before)
        except RebalancerError as error:
            if not score.started:
                raise
            stop = Stop(Ending.ERROR, str(error))
        result = RunResult(
            start_time=started.replace(microsecond=0),
            end_time=datetime.now(UTC).replace(microsecond=0),
            trigger=self.trigger,
            result=stop.ending,
            message=stop.message,
            imbalance=Imbalance(self._imbalances[0], self._imbalances[-1]),
            counts=count_outcomes(score.results),
            moves=score.results,
        )
        return Aftermath(result, remaining)

    def _move(self, score: Scorecard, situation: Situation) -> Stop:
        try:
            while not (stop := self._dispatch(score, situation)):
                logger.info("The nodes changed; reading the cluster again.")
            return stop
        finally:
            if score.started:
                clean_up(self.api)
                score.save(now=True)

    def _dispatch(self, score: Scorecard, situation: Situation) -> Stop | None:
        view = read_view(self.api)
        search = Search(Ledger(view.snapshot), self.spec, replace(situation, now=view.taken_at))
        self._imbalances.append(to_points(search.judge.loads.imbalance()))
        with Feed(self.api, view) as feed:
            site = Site(api=self.api, feed=feed, limits=self.spec.limits, interrupt=self.interrupt)
            try:
                return Dispatcher(site, search, score, self.observer, self.switchboard).dispatch()
            finally:
                self._imbalances.append(to_points(search.judge.loads.imbalance()))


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
