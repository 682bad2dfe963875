"""A plan in one sentence, and its staying pods in groups."""

from collections import Counter
from collections.abc import Iterable
from typing import NamedTuple

from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.output.findings import Packing
from kube_rebalancer.planning.output.plan import Advice, Plan, PoolChange, Skipped, State
from kube_rebalancer.planning.reasons import REMEDIES, Purpose, Reason

_POOLS_NAMED = 3
_OTHER_AIMS = {
    Purpose.EVACUATION: "take pods off tainted nodes",
    Purpose.ROOM: "make room for Pending pods",
    Purpose.RECYCLING: "recycle pods",
}


class StayingGroup(NamedTuple):
    reason: Reason
    remedy: str
    pods: list[Skipped]


def verdict(plan: Plan) -> str:
    """With several pools, a sentence for each that is not balanced, or else for the least even."""
    if plan.state == State.NOT_BALANCING:
        return "The policy balances nothing: with balance.mode None, no pod moves for load, spread or rules."
    if plan.state == State.NO_POOLS:
        return "No node is in a pool, so there is nothing to balance."
    asides = [
        f"{counted(count, 'move')} would {what}."
        for purpose, what in _OTHER_AIMS.items()
        if (count := sum(move.reason == purpose for move in plan.moves))
    ]
    return " ".join([_of_packing(plan, plan.packing) if plan.packing else _of_pools(plan), *asides])


def _of_packing(plan: Plan, packing: Packing) -> str:
    used = len(packing.freed) + len(packing.kept)
    if packing.freed:
        moves = counted(sum(move.reason == Purpose.PACKING for move in plan.moves), "move")
        later = " More can follow later." if plan.more_later else ""
        return f"{moves} would free {len(packing.freed)} of the {counted(used, 'node')} in use.{later}"
    if plan.more_later:
        return "Not now: the moves that would free a node must wait."
    if most := commonest(each.reason for each in packing.kept if each.reason != Reason.NODE_KEPT):
        return f"Blocked: none of the {counted(used, 'node')} in use can be emptied{most}."
    return f"Packed: {counted(used, 'node')} in use, and the pods of none would fit on the others."


def _of_pools(plan: Plan) -> str:
    pools = sorted(plan.pools, key=lambda pool: (pool.state != State.FIXABLE, -pool.imbalance.before))
    named = [pool for pool in pools if pool.state != State.WITHIN_TOLERANCE] or pools[:1]
    sentences = [_of_pool(plan, pool) for pool in named[:_POOLS_NAMED]]
    if len(named) > _POOLS_NAMED:
        sentences.append(f"Not balanced either: {counted(len(named) - _POOLS_NAMED, 'more pool')}.")
    return " ".join(sentences)


def _of_pool(plan: Plan, pool: PoolChange) -> str:
    before, after, tolerance = pool.imbalance.before, pool.imbalance.after, plan.tolerance_points
    imbalance = f"the imbalance of pool {pool.name}" if len(plan.pools) > 1 else "the imbalance"
    nodes = {node.name for node in plan.nodes if node.pool == pool.name}
    if pool.state == State.WITHIN_TOLERANCE:
        noise = " and the noise of usage" if before > tolerance else ""
        return f"Balanced: {imbalance} is {before:g} points, within the tolerance of {tolerance}{noise}."
    if pool.state == State.UNMEASURED:
        return f"Not known: {imbalance} cannot be told. {plan.unknown_usage}"
    if pool.state == State.BLOCKED:
        most = commonest(each.reason for each in plan.skipped if each.blockers and each.node in nodes)
        excess = f"{imbalance} is {before:g} points, above the tolerance of {tolerance}"
        return f"Blocked: {excess}, but no move would help{most}."
    moves = sum(move.source in nodes or move.to in nodes for move in plan.moves)
    if not moves:
        return f"Not now: {imbalance} is {before:g} points, and the moves that would help must wait."
    sentence = f"{counted(moves, 'move')} would take {imbalance} from {before:g} to {after:g} points."
    if plan.more_later:
        return f"{sentence} More can follow later."
    return f"{sentence} The rest is blocked." if after > tolerance else sentence


def commonest(reasons: Iterable[Reason]) -> str:
    """To follow a sentence's last word."""
    most = ", ".join(f"{count} {reason}" for reason, count in Counter(reasons).most_common(3))
    return f" ({most})" if most else ""


def promise(advice: Advice, plan: Plan) -> str:
    return f"{advice.summary}: {gain_of(advice, plan)}."


def gain_of(advice: Advice, plan: Plan) -> str:
    moves = f"with {counted(advice.move_count, 'move')}"
    if advice.nodes_freed is not None:
        return f"the plan would free {counted(advice.nodes_freed, 'node')}, {moves}"
    return f"down from {plan.imbalance.after:g} to {advice.imbalance:g} points, {moves}"


def staying_groups(plan: Plan) -> list[StayingGroup]:
    groups: dict[Reason, list[Skipped]] = {}
    for each in plan.skipped:
        groups.setdefault(each.reason, []).append(each)
    ordered = sorted(
        groups, key=lambda reason: (reason == Reason.WITHIN_TOLERANCE, -len(groups[reason]), reason)
    )
    return [StayingGroup(reason, _remedy(reason, groups[reason]), groups[reason]) for reason in ordered]


def _remedy(reason: Reason, pods: list[Skipped]) -> str:
    remedies = {each.blockers[0].remedy for each in pods if each.blockers}
    return remedies.pop() if len(remedies) == 1 else REMEDIES[reason]
