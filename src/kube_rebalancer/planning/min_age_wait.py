"""How long it is worth waiting for pods that are younger than `minPodAge`."""

from dataclasses import replace
from datetime import timedelta

from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.output.plan import Plan
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.planning.situation import Situation

_STARTING = (Reason.NOT_READY, Reason.WORKLOAD_UNSETTLED)


def worthwhile_wait(
    plan: Plan, snapshot: Snapshot, spec: PolicySpec, situation: Situation, *, bound: timedelta
) -> timedelta | None:
    """One within `bound` if there is one. None if no wait would make for a better plan."""
    if not plan.more_later:
        return None
    waits, starting = [], False
    for each in plan.skipped:
        reasons = [blocker.reason for blocker in each.blockers]
        if Reason.TOO_YOUNG in reasons and (created := snapshot.pods[each.namespace, each.pod].created):
            waits.append(created + spec.protect.min_pod_age - situation.now)
            starting |= any(reason in _STARTING for reason in reasons)

    def helps(wait: timedelta) -> bool:
        later = make_plan(snapshot, spec, replace(situation, now=situation.now + wait), advise=False)
        if plan.moves:
            return plan.imbalance.after > max(plan.tolerance_points, later.imbalance.after)
        # On paper a pod that is starting never gets done, but it will have by the time it is of age.
        return bool(later.moves) or starting

    bearable = [wait for wait in waits if wait <= bound]
    return next(filter(helps, sorted({max(group) for group in (bearable, waits) if group})), None)
