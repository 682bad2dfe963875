"""The operator's part in drains: when it has one to play, and what each policy's status says of it."""

import logging
from collections.abc import Callable, Mapping
from contextlib import closing
from datetime import datetime

from kube_rebalancer.cluster.lease.cooldown_store import load_cooldowns
from kube_rebalancer.cluster.snapshot_reader import read_view
from kube_rebalancer.model.policy.spec import Limits, Occasion, Policy
from kube_rebalancer.operator.guard.demand import OperatorDemand, on_cordoned_nodes
from kube_rebalancer.operator.guard.holds import Decision
from kube_rebalancer.operator.guard.last_drain import LastDrain, News
from kube_rebalancer.operator.policy.schedule import Progress
from kube_rebalancer.operator.policy.status import StatusWriter
from kube_rebalancer.operator.services import Services
from kube_rebalancer.planning.drain.accepted_harm import Ceiling
from kube_rebalancer.planning.drain.forecast import forecast_drain
from kube_rebalancer.planning.drain.terms import covers_node
from kube_rebalancer.planning.output.plan import PlannedMove
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.run.executor import Executor
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import Ending, MoveResult
from kube_rebalancer.run.sources.drain.result import DrainResult
from kube_rebalancer.run.sources.drain.source import Drain
from kube_rebalancer.run.state import RunState

logger = logging.getLogger(__name__)

_FIRST_RETRY_SECONDS, _LONGEST_RETRY_SECONDS = 10, 300
_WAITS_SHOWN = 5

Cordons = frozenset[tuple[str, int, str]]
"""Each with the name and the generation of a policy that would empty the node."""


class Drains(Observer):
    """It works in the controller's thread, so that a drain and a run never compete for room."""

    def __init__(self, services: Services, statuses: Callable[[], Mapping[str, StatusWriter]]) -> None:
        self._services = services
        self._guard = services.guard
        self._clock = services.api.clock
        self._statuses = statuses
        self._ceiling = Ceiling()
        """It outlasts a drain, so that the next attempt does not evict a pod that was to Surge."""
        self._demand = OperatorDemand(services, self._ceiling)
        self._seen_cordons: Cordons = frozenset()
        self._previewed: Cordons = frozenset()
        self._retry_at: float | None = None
        self._retries = 0
        self._waits: list[str] = []
        self._last: dict[str, LastDrain] = {}

    @property
    def are_pressing(self) -> bool:
        """Whether something has been asked for that no drain has looked at."""
        return self._has_new_holds or not self._cordons(dry_run=False) <= self._seen_cordons

    @property
    def guard_needs_a_turn(self) -> bool:
        return self._has_new_holds or (self._is_retry_due and bool(self._guard.holds.wanted()))

    @property
    def _has_new_holds(self) -> bool:
        holds = self._guard.holds
        return (holds, holds.revision) != self._demand.seen_holds and bool(holds.wanted())

    @property
    def _is_retry_due(self) -> bool:
        return self._retry_at is not None and self._clock.monotonic() >= self._retry_at

    def tend(self) -> bool:
        """True if there was a drain, after which all else is stale."""
        self._seen_cordons &= self._cordons(dry_run=False)
        self._preview()
        self.report()
        if self.are_pressing:
            self._retries = 0
        elif not (self._is_retry_due and (self._seen_cordons or self._guard.holds.wanted())):
            return False
        self._drain()
        return True

    def report(self) -> None:
        guard = self._guard
        guarding = {each.name: each for each in self._services.policies.on(Occasion.EVICTION)}
        news = [guard.let_through.popleft() for _ in range(len(guard.let_through))]
        for name, status in self._statuses().items():
            self._add_to_last_drain(name, [(when, each) for policy, when, each in news if policy == name])
            if guard.has_taken_over:
                status.fields.held_since = guard.holds.held_since(name)
            if policy := guarding.get(name):
                status.set_condition("Guarding", *self._guarding(policy))
            else:
                status.drop_condition("Guarding")

    def move_started(self, move: PlannedMove) -> None:
        self._services.metrics.move_started(move)
        self._show_progress()

    def move_ended(self, result: MoveResult) -> None:
        if (policy := self._demand.policies[result.uid]) in self._statuses():
            self._services.metrics.move_ended(policy, result)

    def waiting(self, waits: list[str], news: list[str]) -> None:
        for wait in news:
            logger.warning("Draining: %s", wait)
        self._waits = waits
        self._show_progress()

    def _drain(self) -> None:
        services, holds = self._services, self._guard.holds
        self._seen_cordons, started = self._cordons(dry_run=False), self._clock.now()
        self._demand, result = OperatorDemand(services, self._ceiling), None
        state = RunState(services.api, services.interrupt, services.steering, services.cache)
        try:
            with closing(Drain(state, self._demand)) as drain:
                result = drain.result(Executor(drain, state, self, Limits()).run())
        finally:
            services.metrics.in_flight.clear()
            self._retry_at = None
            if not (result and result.succeeded) or holds.wanted():
                delay = min(_FIRST_RETRY_SECONDS << min(self._retries, 16), _LONGEST_RETRY_SECONDS)
                self._retry_at, self._retries = self._clock.monotonic() + delay, self._retries + 1
            # A drain that cannot be carried out is not worth waiting for.
            for pod in holds.wanted() if not result or result.result == Ending.ERROR else ():
                holds.release(pod, Decision.SURGE_FAILED, "the operator's drain failed", self._clock.now())
        self._record(result, started)

    def _record(self, result: DrainResult, started: datetime) -> None:
        if not (result.moves or result.remaining):
            return
        logger.info("Drain of %s: %s", ", ".join(result.nodes), result.summary())
        for name, status in self._concerned().items():
            self._add_to_last_drain(name, [(started, result)])
            status.announce(f"Drain{result.result}", result.summary(), warning=not result.succeeded)

    def _show_progress(self) -> None:
        self.report()
        waits = [each.rstrip(".") for each in self._waits[:_WAITS_SHOWN]]
        for status in self._concerned().values():
            status.set_progress(Progress.DRAINING, "; ".join(["pods are leaving their nodes", *waits]))
            status.write_soon()

    def _concerned(self) -> dict[str, StatusWriter]:
        names = set(self._demand.policies.values())
        return {name: status for name, status in self._statuses().items() if name in names}

    def _add_to_last_drain(self, policy: str, news: list[News]) -> None:
        if news:
            last = self._last.setdefault(policy, LastDrain(self._services.nodes))
            self._statuses()[policy].set_last_drain(last.add(news))

    def _preview(self) -> None:
        cordons, services = self._cordons(dry_run=True), self._services
        if cordons == self._previewed:
            return
        view = read_view(services.api) if cordons else None
        policies = {each.name: each for each in self._services.policies.on(Occasion.CORDON) if each.dry_run}
        for name, status in self._statuses().items():
            plan = None
            if view and name in policies and (pods := on_cordoned_nodes(view.snapshot, policies[name])):
                nodes, steering = frozenset(pod.node for pod, _ in pods), services.steering is not None
                situation = Situation(
                    now=view.taken_at,
                    cooldowns=load_cooldowns(services.api),
                    leaving=nodes,
                    steering=steering,
                )
                plan = forecast_drain(view.snapshot, situation, pods[0][1], [pod for pod, _ in pods])
                status.announce("DrainPreview", plan.verdict())
            status.set_drain_plan(plan)
        self._previewed = cordons

    def _cordons(self, *, dry_run: bool) -> Cordons:
        policies = [each for each in self._services.policies.on(Occasion.CORDON) if each.dry_run == dry_run]
        cordoned = (
            [node for node in self._services.nodes.nodes(()) if node.spec.unschedulable] if policies else []
        )
        return frozenset(
            (policy.name, policy.metadata.generation, node.name)
            for policy in policies
            for node in cordoned
            if covers_node(policy.spec, node)
        )

    def _guarding(self, policy: Policy) -> tuple[bool, str, str]:
        check = self._guard.surge_check
        if not self._guard.serving:
            return False, "NoWebhook", "the operator serves no webhook; set the chart's guard.enabled"
        if self._guard.reach.is_proven is False:
            return False, "Unreachable", "the API server's calls do not arrive, so every eviction passes"
        if check.trouble or not (check.live and self._guard.reach.is_proven):
            return False, "NotReady", check.trouble or "the guard is reading the cluster"
        if policy.dry_run:
            return False, "DryRun", "the guard only records the evictions that it would hold back"
        return True, "Armed", "evictions from nodes that are being drained wait for a replacement"
