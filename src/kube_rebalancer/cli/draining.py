"""`drain`: forecasts, asks, cordons, and empties the nodes."""

import math
import sys
from dataclasses import dataclass, replace
from functools import cache

import msgspec

from kube_rebalancer.cli.inputs import Inputs
from kube_rebalancer.cli.output import emit, is_confirmed, tell
from kube_rebalancer.cli.process import catching_signals
from kube_rebalancer.cli.progress import Progress, showing_connection_trouble
from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster import permissions
from kube_rebalancer.cluster.api import MERGE_PATCH, Api
from kube_rebalancer.cluster.lease import Lease
from kube_rebalancer.cluster.state import state_namespace
from kube_rebalancer.model import kinds
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.moves.steering import Steering
from kube_rebalancer.planning.drain.forecast import DrainPlan, forecast_drain
from kube_rebalancer.planning.drain.request import DrainRequest, refusal_for
from kube_rebalancer.planning.drain.terms import Cause, Terms
from kube_rebalancer.report.drain_screen import show_drain, show_forecast
from kube_rebalancer.report.text import Printer
from kube_rebalancer.run.drain.demand import Demand
from kube_rebalancer.run.drain.drain import Drain
from kube_rebalancer.run.drain.result import DrainResult
from kube_rebalancer.run.result import Ending


def forecast(inputs: Inputs, request: DrainRequest, *, steering: bool) -> DrainPlan:
    snapshot, now = inputs.view.snapshot, inputs.view.taken_at
    nodes, terms = request.nodes_in(snapshot), Terms(inputs.policy, Cause.COMMAND)
    situation = replace(inputs.situation(steering=steering), leaving=nodes, older_policies=())
    pods = [(pod, terms) for pod in request.pods_in(snapshot, nodes, now)]
    plan = forecast_drain(snapshot, inputs.policy.spec, situation, pods)
    plan.missing_flags = list(request.missing_flags(snapshot, nodes, now))
    return plan


class _Command(Demand):
    """As kubectl does, it lists the pods once, after the cordon."""

    patient = True

    def __init__(self, request: DrainRequest, nodes: frozenset[str], terms: Terms, clock: Clock) -> None:
        self.nodes = nodes
        self._request = request
        self._terms = terms
        self._clock = clock
        self._listed: list[Pod] | None = None

    def pods(self, snapshot: Snapshot) -> list[tuple[Pod, Terms]]:
        request, now = self._request, self._clock.now()
        if self._listed is None:
            if missing := request.missing_flags(snapshot, self.nodes, now):
                raise RebalancerError(refusal_for(missing))
            self._listed = request.pods_in(snapshot, self.nodes, now)
        present = (
            latest for pod in self._listed if (latest := snapshot.pods.get(pod.key)) and latest.uid == pod.uid
        )
        return [(pod, self._terms) for pod in present if not request.is_overdue(pod, now)]


@dataclass(kw_only=True)
class DrainCommand:
    inputs: Inputs
    api: Api
    request: DrainRequest
    confirmed: bool
    steering: Steering | None = None
    grace_period: int | None = None
    seconds_for_a_node: float = 0

    def carry_out(self, output: str) -> None:
        view = self.inputs.view
        nodes = self.request.nodes_in(view.snapshot)
        if missing := self.request.missing_flags(view.snapshot, nodes, view.taken_at):
            raise RebalancerError(f"{refusal_for(missing)}; nothing was changed")
        strategy = Strategy.EVICT if self.inputs.policy.spec.strategy == Strategy.EVICT else Strategy.AUTO
        steered = self.steering.permissions if self.steering else ()
        needed = permissions.to_run(strategy, state_namespace(self.api))
        permissions.require(self.api, [*needed, permissions.TO_CORDON, *steered])
        plan = forecast(self.inputs, self.request, steering=self.steering is not None)
        show_forecast(Printer(sys.stderr), plan)
        if self.confirmed or is_confirmed(f"Drain {', '.join(plan.nodes)} in {self.api.host}?"):
            result = self._drain(nodes, plan.pod_count)
        else:
            result = self._unstarted(nodes, Ending.DECLINED, "nothing was changed")
        emit(result, output, show_drain)
        if not result.succeeded:
            still = f"; still cordoned: {', '.join(result.cordoned)}" if result.cordoned else ""
            raise RebalancerError(result.message + still)

    def _drain(self, nodes: frozenset[str], pods: int) -> DrainResult:
        asking = cache(lambda: tell("Asking the operator to stand aside until the drain has ended."))
        with (
            showing_connection_trouble(),
            Lease(self.api, "drain").briefly(asking) as guarded,
            catching_signals() as interrupt,
        ):
            cordoned: list[str] = []
            try:
                for name in sorted(nodes):
                    guarded.write(
                        "PATCH", kinds.NODE.path(name=name), {"spec": {"unschedulable": True}}, MERGE_PATCH
                    )
                    cordoned.append(name)
                    tell(f"Cordoned {name}.")
                return Drain(
                    api=guarded,
                    demand=_Command(
                        self.request, nodes, Terms(self.inputs.policy, Cause.COMMAND), self.api.clock
                    ),
                    interrupt=interrupt,
                    observer=Progress(pods, lambda: None),
                    steering=self.steering,
                    grace_period=self.grace_period,
                    timeout=self.seconds_for_a_node * len(nodes) or math.inf,
                ).execute()
            except RebalancerError as error:
                return msgspec.structs.replace(
                    self._unstarted(nodes, Ending.ERROR, str(error)), cordoned=cordoned
                )

    def _unstarted(self, nodes: frozenset[str], ending: Ending, message: str) -> DrainResult:
        now = self.api.clock.now().replace(microsecond=0)
        return DrainResult(
            start_time=now,
            end_time=now,
            nodes=sorted(nodes),
            result=ending,
            message=message,
            moves=[],
            remaining=[],
        )
