"""A whole rebalance: has the executor move pods until nothing more helps, and measures what is left."""

import threading
from collections.abc import Mapping
from contextlib import closing
from dataclasses import dataclass, field, replace
from functools import partial
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.usage.reader import view_for
from kube_rebalancer.cluster.watch.cache import ClusterCache
from kube_rebalancer.model.cooldowns import Cooldowns
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import View
from kube_rebalancer.moves.steering.method import Steering
from kube_rebalancer.planning.output.plan import Imbalance, Plan, State, to_points
from kube_rebalancer.planning.review.reviewed_steps import ReviewedMoves, ReviewedSteps
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.loads import Loads
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.run.executor import Executor
from kube_rebalancer.run.leftovers import (
    ending_of,
    ending_of_reviewed,
    replacements_of,
    unready_replacements,
    with_leftovers,
)
from kube_rebalancer.run.live_plan import Planner, PlanRequest, plan_afresh
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import Ending, RunResult, Stop, count_outcomes
from kube_rebalancer.run.sources.rebalance.scorecard import Consent
from kube_rebalancer.run.sources.rebalance.source import COMPLETED, Rebalance
from kube_rebalancer.run.state import RunState
from kube_rebalancer.scheduler.ledger import Ledger

_CUT_SHORT = (Ending.INTERRUPTED, Ending.ERROR)


class Aftermath(NamedTuple):
    result: RunResult
    remaining: Plan | None
    """What could still be done. None when the run was in no position to look."""


@dataclass(kw_only=True)
class Run:
    api: Api
    """Guarded by the Lease."""
    spec: PolicySpec
    situation: Situation
    """As far as it is known before the start. The time and the cooldowns are read afresh."""
    trigger: str
    interrupt: threading.Event
    observer: Observer = field(default_factory=Observer)
    ignore_cooldowns: bool = False
    steering: Steering | None = None
    forgiven: frozenset[str] = frozenset()
    """The keys of workloads whose cooldown does not count."""
    consent: Consent | None = None
    reviewed: ReviewedMoves | None = None
    """If there is one, no other move is made."""
    cache: ClusterCache | None = None
    planner: Planner = plan_afresh
    advise: bool = True
    _before: float | None = field(default=None, init=False)
    _binding: Cooldowns | None = field(default=None, init=False)
    """As they were at the start: within a run, a workload need not cool down between its moves."""

    def execute(self) -> Aftermath:
        started, state = self.api.clock.now(), RunState(self.api, self.interrupt, self.steering, self.cache)
        state.unsteerable |= self.situation.unsteerable
        situation = replace(self.situation, unsteerable=state.unsteerable, held_pools=frozenset())
        supply_for = partial(self._supply_for, state, situation)
        source = Rebalance(state, self.spec, self.situation, supply_for, self.consent)
        with closing(source):
            stop = Executor(source, state, self.observer, self.spec.limits).run()
        in_flight, score = state.left_behind, source.score
        assert self._before is not None, "a run that could not read the cluster has raised"
        try:
            measured = self._measure(state, situation, stop)
        except RebalancerError as error:
            if not state.started:
                raise
            measured = None
            if stop.ending not in _CUT_SHORT:
                stop = Stop(Ending.ERROR, f"{stop.message}, and then {error}")
        after, unready, remaining = measured or (self._before, [], None)
        moves = list(state.results.values())
        skipped = self.reviewed.skipped({each.uid for each in moves}) if self.reviewed else []
        if stop == COMPLETED and self.reviewed:
            stop = score.failing or ending_of_reviewed(self.reviewed.id, moves, skipped)
        elif stop == COMPLETED and remaining:
            stop = score.failing or _ending_of(remaining, source.maintenance)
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
            plan=self.reviewed.id if self.reviewed else "",
            skipped=skipped,
        )
        return Aftermath(result, remaining)

    def _supply_for(
        self, state: RunState, situation: Situation, view: View, held_pools: frozenset[str]
    ) -> StepSupply:
        if self._binding is None:
            heeded = {} if self.ignore_cooldowns else state.cooldowns
            self._binding = {key: each for key, each in heeded.items() if key not in self.forgiven}
        now = self.consent.as_of if self.consent else view.taken_at
        situation = replace(situation, now=now, cooldowns=self._binding, held_pools=held_pools)
        givens = Ledger(view.snapshot), self.spec, situation
        supply = ReviewedSteps(*givens, self.reviewed) if self.reviewed else StepSupply(*givens)
        if self._before is None:
            self._before = to_points(supply.state.loads.imbalance())
        return supply

    def _measure(
        self, state: RunState, situation: Situation, stop: Stop
    ) -> tuple[float, list[str], Plan | None]:
        """The imbalance, the replacements that are not Ready, and what could still be done."""
        replacements = replacements_of(state.results)
        if stop.ending in _CUT_SHORT:
            view = view_for(self.api.impatient(), self.spec)
            ledger = Ledger(view.snapshot)
            loads = Loads(
                ledger, Pools(ledger, self.spec, situation.older_policies), self.spec, view.taken_at
            )
            return to_points(loads.imbalance()), unready_replacements(view.snapshot, replacements), None
        situation = replace(situation, cooldowns=state.cooldowns)
        fresh = self.planner(
            self.api, PlanRequest(self.spec, situation, self.steering, self.advise, replacements=replacements)
        )
        self.observer.planned(fresh.seconds)
        return fresh.plan.imbalance.before, fresh.unready, fresh.plan


def _ending_of(remaining: Plan, maintenance: Mapping[str, str]) -> Stop:
    if maintenance and remaining.state == State.FIXABLE:
        return Stop(Ending.MAINTENANCE, next(iter(maintenance.values())))
    return ending_of(remaining)
