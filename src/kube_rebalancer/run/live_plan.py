"""Plans on a live cluster, which is also asked whether it would let us steer the plan's workloads."""

from collections.abc import Callable, Collection, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.permissions import may_withdraw
from kube_rebalancer.cluster.usage.reader import view_for
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec, Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.moves.steering.method import Steering
from kube_rebalancer.planning.output.plan import Plan, PlannedMove
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.protections.owners import find_workload
from kube_rebalancer.planning.review.reviewed_steps import look_ahead
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.run.leftovers import unready_replacements
from kube_rebalancer.scheduler.landing import Certainty
from kube_rebalancer.workloads.workload import Workload

_PARALLEL_QUESTIONS = 4


@dataclass(frozen=True)
class PlanRequest:
    spec: PolicySpec
    situation: Situation
    steering: Steering | None
    advise: bool = True
    reviewed: Sequence[PlannedMove] = ()
    replacements: frozenset[str] = frozenset()
    """The UIDs of pods, or of their controllers."""


class FreshPlan(NamedTuple):
    plan: Plan
    seconds: float
    reviewed_holds: bool
    """Whether all of the reviewed moves could still be made."""
    unready: list[str]
    """Among the replacements."""


Planner = Callable[[Api, PlanRequest], FreshPlan]


def plan_afresh(api: Api, request: PlanRequest) -> FreshPlan:
    """It answers all that is asked of the snapshot, which therefore need not leave the process."""
    view, spec = view_for(api, request.spec), request.spec
    snapshot, started = view.snapshot, api.clock.monotonic()
    situation = replace(request.situation, now=view.taken_at, may_withdraw=may_withdraw(api, snapshot))
    plan, situation = vetted_plan(api, request.steering, snapshot, spec, situation, advise=request.advise)
    seconds, reviewed = api.clock.monotonic() - started, list(request.reviewed)
    holds = bool(reviewed) and not look_ahead(snapshot, spec, situation, reviewed).skipped
    return FreshPlan(plan, seconds, holds, unready_replacements(snapshot, request.replacements))


def vetted_plan(
    api: Api,
    steering: Steering | None,
    snapshot: Snapshot,
    spec: PolicySpec,
    situation: Situation,
    *,
    advise: bool = True,
) -> tuple[Plan, Situation]:
    """Also gives the situation in which that plan was made."""
    plan = make_plan(snapshot, spec, situation, advise=advise)
    steered = [move for move in plan.moves if move.certainty == Certainty.STEERED]
    if not (steering and objections_to(api, steering, snapshot, steered)):
        return plan, situation
    # The next plan will turn to other workloads, and what refuses one often refuses many.
    unsteerable = _objections(api, steering, _a_pod_of_each_workload(snapshot))
    situation = replace(situation, unsteerable=unsteerable)
    return make_plan(snapshot, spec, situation, advise=advise), situation


def objections_to(
    api: Api, steering: Steering, snapshot: Snapshot, moves: Collection[PlannedMove]
) -> dict[str, str]:
    pods = {
        workload_key(move.namespace, move.workload.kind, move.workload.name): pod
        for move in moves
        if move.strategy == Strategy.SURGE
        and (pod := snapshot.pods.get((move.namespace, move.pod)))
        and pod.owner
    }
    return _objections(api, steering, pods)


def _objections(api: Api, steering: Steering, pods: dict[str, Pod]) -> dict[str, str]:
    with ThreadPoolExecutor(_PARALLEL_QUESTIONS) as pool:
        answers = pool.map(lambda pod: steering.objection(api, pod), pods.values())
        return {key: why for key, why in zip(pods, answers, strict=True) if why}


def _a_pod_of_each_workload(snapshot: Snapshot) -> dict[str, Pod]:
    by_owner = {pod.owner.uid: pod for pod in snapshot.pods.values() if pod.owner and pod.active}
    workloads = ((find_workload(snapshot, pod), pod) for pod in by_owner.values())
    return {
        each.key: pod
        for each, pod in workloads
        if isinstance(each, Workload) and Strategy.SURGE in each.strategies
    }
