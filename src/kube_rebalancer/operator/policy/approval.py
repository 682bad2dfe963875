"""Decides whether the approve annotation names the current plan."""

from kube_rebalancer.model import names
from kube_rebalancer.model.errors import quoted
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.output.plan import Plan, PlannedMove, plan_id
from kube_rebalancer.planning.review.reviewed_steps import look_ahead
from kube_rebalancer.planning.situation import Situation

NOT_IN_DRY_RUN = f"{names.APPROVE} does nothing without {names.DRY_RUN}: the policy runs by itself"
CRD_OUTDATED = (
    f"{names.APPROVE} does nothing until the RebalancePolicy CRD is upgraded, "
    "since status.lastHandledApproval is what keeps a plan from being carried out twice"
)


def approved_moves(
    approval: str,
    fresh: Plan,
    shown: list[PlannedMove],
    snapshot: Snapshot,
    spec: PolicySpec,
    situation: Situation,
) -> list[PlannedMove] | None:
    """A busy cluster seldom gives the same plan twice, so the one that is shown will do while it holds."""
    if approval == fresh.id:
        return fresh.moves
    if shown and approval == plan_id(shown) and not look_ahead(snapshot, spec, situation, shown).skipped:
        return shown
    return None


def not_current(approval: str, fresh: Plan) -> str:
    return f"nothing is moved, as {quoted(approval)} is not the id of the current plan, {fresh.id}"
