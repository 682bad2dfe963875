"""`drain`: forecasts, asks, cordons, and empties the nodes."""

import math
import sys
import threading
from contextlib import closing
from dataclasses import dataclass, replace
from functools import cache

from kube_rebalancer.cli.inputs import Inputs
from kube_rebalancer.cli.output import is_confirmed, tell
from kube_rebalancer.cli.process import catching_signals
from kube_rebalancer.cli.progress import GivingWay, showing_connection_trouble
from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster import permissions
from kube_rebalancer.cluster.client.api import MERGE_PATCH, Api
from kube_rebalancer.cluster.lease.lease import Lease
from kube_rebalancer.cluster.lease.location import state_namespace
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.moves.steering.method import Steering
from kube_rebalancer.planning.drain.accepted_harm import Ceiling
from kube_rebalancer.planning.drain.forecast import DrainPlan, forecast_drain
from kube_rebalancer.planning.drain.request import DrainRequest, refusal_for
from kube_rebalancer.planning.drain.terms import Terms
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.spare import choose_spare
from kube_rebalancer.report.drain_screen import show_forecast
from kube_rebalancer.report.text import Printer
from kube_rebalancer.run.chronicle import Chronicle
from kube_rebalancer.run.executor import INTERRUPTED, Executor
from kube_rebalancer.run.result import Ending, Stop
from kube_rebalancer.run.sources.drain.leaving import Demand
from kube_rebalancer.run.sources.drain.result import DrainResult, unstarted
from kube_rebalancer.run.sources.drain.source import TIMED_OUT, Drain
from kube_rebalancer.run.state import RunState


def forecast(inputs: Inputs, request: DrainRequest, *, steering: bool) -> DrainPlan:
    snapshot, now = inputs.view.snapshot, inputs.view.taken_at
    situation = _situation(inputs, request, steering=steering)
    pods = request.pods_in(snapshot, situation.leaving, now)
    plan = forecast_drain(snapshot, situation, request.terms(inputs.policy), pods)
    plan.missing_flags, plan.savings = list(request.missing_flags(snapshot, plan, now)), request.savings
    return plan


def for_spare_nodes(inputs: Inputs, request: DrainRequest, *, steering: bool) -> DrainRequest:
    situation = inputs.situation(steering=steering, ignore_cooldowns=request.ignore_cooldowns)
    nodes, savings = choose_spare(inputs.view.snapshot, inputs.policy, situation, request)
    return replace(request, node_names=nodes, node_selector=None, savings=savings)


def _situation(inputs: Inputs, request: DrainRequest, *, steering: bool) -> Situation:
    situation = inputs.situation(steering=steering, ignore_cooldowns=request.ignore_cooldowns)
    return replace(situation, leaving=request.nodes_in(inputs.view.snapshot), older_policies=())


class _Command(Demand):
    """As kubectl does, it lists the pods once, after the cordon."""

    patient = True
    wanted_kinds = kinds.DRAIN_KINDS

    def __init__(self, command: "DrainCommand", plan: DrainPlan, clock: Clock) -> None:
        inputs, self._request = command.inputs, command.request
        self.wait_seconds = inputs.policy.spec.limits.ready_timeout.total_seconds()
        self.ceiling = Ceiling()
        self.ceiling.accept(plan)
        self._situation = _situation(inputs, self._request, steering=plan.steering)
        self._foreseen = {pod.uid for pod in inputs.view.snapshot.pods.values() if pod.node in plan.nodes}
        self._terms = self._request.terms(inputs.policy)
        self._unasked = command.confirmed
        self._clock = clock
        self._listed: list[Pod] | None = None

    def pods(self, snapshot: Snapshot) -> list[tuple[Pod, Terms]]:
        request, now = self._request, self._clock.now()
        if self._listed is None:
            self._listed = request.pods_in(snapshot, self.cordoned, now)
            self._allow_for([pod for pod in self._listed if pod.uid not in self._foreseen], snapshot)
        present = (
            latest for pod in self._listed if (latest := snapshot.pods.get(pod.key)) and latest.uid == pod.uid
        )
        return [(pod, self._terms) for pod in present if not request.is_overdue(pod, now)]

    def _allow_for(self, latecomers: list[Pod], snapshot: Snapshot) -> None:
        """They came after the forecast, so someone who was asked has not agreed to their cost."""
        if not latecomers:
            return
        nodes = frozenset(name for name in self.cordoned if snapshot.get(kinds.NODE, "", name))
        pods = [pod for pod in latecomers if pod.node in nodes]
        plan = forecast_drain(snapshot, replace(self._situation, leaving=nodes), self._terms, pods)
        if missing := self._request.missing_flags(snapshot, plan, self._clock.now()):
            raise RebalancerError(refusal_for(missing))
        self.ceiling.accept(plan, with_dips=self._unasked)


@dataclass(kw_only=True)
class DrainCommand:
    inputs: Inputs
    api: Api
    request: DrainRequest
    confirmed: bool
    steering: Steering | None = None
    grace_period: int | None = None
    seconds_for_a_node: float = 0
    detail: bool = False

    def carry_out(self) -> DrainResult:
        view = self.inputs.view
        plan = forecast(self.inputs, self.request, steering=self.steering is not None)
        if missing := self.request.missing_flags(view.snapshot, plan, view.taken_at):
            raise RebalancerError(f"{refusal_for(missing)}; nothing was changed")
        self.require_permissions()
        show_forecast(Printer(sys.stderr), plan, detail=self.detail)
        if not plan.nodes:
            return unstarted(self.api.clock.now(), (), Stop(Ending.COMPLETED, "nothing was changed"))
        if not (self.confirmed or is_confirmed(f"Drain {', '.join(plan.nodes)} in {self.api.host}?")):
            return unstarted(self.api.clock.now(), plan.nodes, Stop(Ending.DECLINED, "nothing was changed"))
        with (
            showing_connection_trouble(),
            catching_signals() as interrupt,
            closing(Chronicle(self.api)) as chronicle,
        ):
            result = self.empty(plan, interrupt)
            result.account, result.restarted_jobs = (
                chronicle.account(plan.nodes),
                chronicle.restarted_jobs(plan.nodes),
            )
        result.savings = plan.savings if result.succeeded else None
        return result

    def require_permissions(self) -> None:
        strategy = Strategy.EVICT if self.inputs.policy.spec.strategy == Strategy.EVICT else Strategy.AUTO
        steered = self.steering.permissions if self.steering else ()
        needed = permissions.to_run(strategy, state_namespace(self.api))
        permissions.require(self.api, [*needed, permissions.TO_CORDON, *steered])

    def empty(self, plan: DrainPlan, interrupt: threading.Event) -> DrainResult:
        """It takes turns at the Lease with an operator that guards other drains."""
        clock, lease = self.api.clock, Lease(self.api, "drain")
        deadline = clock.monotonic() + (self.seconds_for_a_node * len(plan.nodes) or math.inf)
        state, demand = RunState(lease.api, interrupt, self.steering), _Command(self, plan, clock)
        drain = Drain(
            state,
            demand,
            grace_period=self.grace_period,
            deadline=deadline,
            ignore_cooldowns=self.request.ignore_cooldowns,
        )
        executor = Executor(drain, state, GivingWay(plan.pod_count, lease), self.inputs.policy.spec.limits)
        asking = cache(lambda: tell("Waiting for the operator to stand aside."))

        def keep_asking() -> bool:
            asking()
            return not interrupt.is_set() and clock.monotonic() < deadline

        stop = None
        with closing(drain):
            try:
                while not stop or stop.ending == Ending.MAINTENANCE:
                    if stop:
                        tell(f"Pausing, as {stop.message}.")
                    with lease.briefly(keep_asking, after_anyone=bool(stop)):
                        if interrupt.is_set():
                            raise RebalancerError(INTERRUPTED.message)
                        self._cordon(lease.api, plan.nodes, demand)
                        drain.resume()
                        stop = executor.run()
            except RebalancerError as error:
                if not demand.cordoned:
                    raise
                failed = TIMED_OUT if clock.monotonic() >= deadline else Stop(Ending.ERROR, str(error))
                stop = INTERRUPTED if interrupt.is_set() else failed
            return drain.result(stop)

    def _cordon(self, api: Api, nodes: list[str], demand: Demand) -> None:
        for name in (each for each in nodes if each not in demand.cordoned):
            api.write("PATCH", kinds.NODE.path(name=name), {"spec": {"unschedulable": True}}, MERGE_PATCH)
            demand.cordoned |= {name}
            tell(f"Cordoned {name}.")
