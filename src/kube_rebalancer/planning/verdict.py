"""A plan in one sentence, and its staying pods in groups."""

from collections import Counter
from typing import NamedTuple

from kube_rebalancer.planning.plan import Plan, Skipped, State
from kube_rebalancer.planning.reasons import REMEDIES, Reason


class StayingGroup(NamedTuple):
    reason: Reason
    remedy: str
    pods: list[Skipped]


def counted(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def verdict(plan: Plan) -> str:
    before, after, tolerance = plan.imbalance.before, plan.imbalance.after, plan.tolerance_points
    if plan.state == State.NO_POOLS:
        return "No node is in a pool, so there is nothing to balance."
    if plan.state == State.WITHIN_TOLERANCE:
        return f"Balanced: the imbalance is {before:g} points, within the tolerance of {tolerance}."
    if plan.state == State.BLOCKED:
        reasons = Counter(each.reason for each in plan.skipped if each.reason != Reason.WITHIN_TOLERANCE)
        most = ", ".join(f"{count} {reason}" for reason, count in reasons.most_common(3))
        excess = f"the imbalance is {before:g} points, above the tolerance of {tolerance}"
        return f"Blocked: {excess}, but no move would help ({most})."
    if not plan.moves:
        return f"Not now: the imbalance is {before:g} points, and the moves that would help must wait."
    sentence = (
        f"{counted(plan.move_count, 'move')} would take the imbalance from {before:g} to {after:g} points."
    )
    if plan.more_later:
        return f"{sentence} More can follow later."
    return f"{sentence} The rest is blocked." if after > tolerance else sentence


def staying_groups(plan: Plan) -> list[StayingGroup]:
    groups: dict[Reason, list[Skipped]] = {}
    for each in plan.skipped:
        groups.setdefault(each.reason, []).append(each)
    ordered = sorted(
        groups, key=lambda reason: (reason == Reason.WITHIN_TOLERANCE, -len(groups[reason]), reason)
    )
    return [StayingGroup(reason, REMEDIES[reason], groups[reason]) for reason in ordered]
