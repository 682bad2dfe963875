"""Runs the search to its end, and writes the result down as a plan."""

from copy import copy

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.advice.trials import Trials, find_advice, steering_for_packing
from kube_rebalancer.planning.output.findings import Findings
from kube_rebalancer.planning.output.notes import cluster_notes, pools_not_selected
from kube_rebalancer.planning.output.plan import (
    PLAN_FORMAT,
    Imbalance,
    NodeChange,
    Plan,
    PoolChange,
    State,
    describe_skipped,
    describe_steps,
    plan_id,
    to_points,
)
from kube_rebalancer.planning.output.setting_warnings import idle_policy_values, idle_without_balance
from kube_rebalancer.planning.output.warnings import warnings_for, withdrawal_notes
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import CURED_BY_STEERING, Reason, Refusal
from kube_rebalancer.planning.rehearsal import pools_with_moves, rehearse
from kube_rebalancer.planning.savings import savings_of
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.loads import Loads
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.scheduler.arrays import Floats
from kube_rebalancer.scheduler.ledger import Ledger

IN_TOLERANCE = Refusal(Reason.WITHIN_TOLERANCE, "its node is within the tolerance of the emptiest")
_AT_LIMIT = Refusal(Reason.MOVE_LIMIT, "the plan reached limits.maxMoves first")
_UNMEASURED = Refusal(Reason.USAGE_UNKNOWN, "the usage of its node is unknown")
_GRAVITY = (State.FIXABLE, State.BLOCKED, State.UNMEASURED, State.WITHIN_TOLERANCE)
_REMEDIES_WHEN_STEERED = {
    Reason.WOULD_UNPACK: "Raise balance.packPoints.",
    Reason.NO_GAIN: "Smaller pods would help.",
    Reason.WOULD_RETURN: "Make room elsewhere; see `explain`.",
    Reason.WOULD_LEAVE_POOL: "Make room in its pool; see `explain`.",
    Reason.WOULD_CROWD_REPLICAS: "Turn off balance.spreadReplicas.",
}
_ADVICE_CUT_SHORT = "Not every change of policy was tried for advice, to keep planning quick."


def make_plan(snapshot: Snapshot, spec: PolicySpec, situation: Situation, *, advise: bool = True) -> Plan:
    ledger = Ledger(snapshot)
    if not spec.balances:
        idle = plan_without_balance(spec, cluster=snapshot.cluster_id())
        idle.notes += idle_policy_values(ledger, spec)
        return idle
    supply = StepSupply(ledger, spec, situation)
    grouping = supply.state.pools
    # A move replaces the arrays of the loads, so a shallow copy keeps those of the start.
    start, notes = copy(supply.state.loads), cluster_notes(ledger, grouping, spec)
    rehearsal = rehearse(supply)
    moves, at_limit = rehearsal.moves, bool(rehearsal.beyond_limit)
    loads, pools, table = supply.state.loads, grouping.pools, ledger.table

    def points(fractions: Floats) -> dict[str, float]:
        return dict(zip(loads.resources, map(to_points, fractions.tolist()), strict=True))

    imbalance, load, gaps = start.imbalance(), start.load, [start.gaps(pool) for pool in pools]
    findings = supply.findings()
    staying = _staying(supply, findings, at_limit=at_limit)
    unknown_usage = start.usage.trouble(grouping.pooled) if start.usage else ""
    notes += [*pools_not_selected(ledger, spec, staying), *findings.notes, *filter(None, [unknown_usage])]
    after, final_imbalance, final_gaps = loads.load, loads.imbalance(), [loads.gaps(pool) for pool in pools]
    if packing := findings.packing:
        fullness = after.sum(0)
        nearest = sorted(
            packing.kept, key=lambda e: (e.reason == Reason.NODE_KEPT, fullness[table.index[e.name]])
        )
        packing.savings = savings_of(ledger, packing.freed, next(iter(nearest), None))
    trials = Trials(rehearsal, situation) if advise and rehearsal.excess else None
    waits = any(refusal.temporary for _, refusal in staying) or any(
        not each.node for each in findings.pending
    )
    later = pools_with_moves(supply, later=waits) if waits or at_limit else set()
    fixable = later | _pools_touched(supply, moves)
    kept = findings.packing.kept if findings.packing else []
    pinned = {grouping.name_of(table.index[each.name]) for each in kept if each.reason != Reason.NODE_KEPT}
    changes = [
        PoolChange(
            pool.name,
            len(pool.nodes),
            points(before),
            points(final),
            State.FIXABLE if pool.name in fixable else _idle_state(start, pool, pinned),
        )
        for pool, before, final in zip(pools, gaps, final_gaps, strict=True)
    ]
    more_later = at_limit or bool(later)
    states = [State.FIXABLE] if moves or more_later else [each.state for each in changes]
    described = describe_steps(rehearsal.steps)
    plan = Plan(
        id=plan_id(described),
        format_version=PLAN_FORMAT,
        cluster=snapshot.cluster_id(),
        steering=situation.steering,
        state=min(states, key=_GRAVITY.index, default=State.NO_POOLS),
        tolerance_points=spec.balance.tolerance_points,
        imbalance=Imbalance(to_points(imbalance), to_points(final_imbalance)),
        move_count=len(moves),
        more_later=more_later,
        advice=[],
        pools=changes,
        nodes=[
            NodeChange(table.names[node], pool.name, points(load[:, node]), points(after[:, node]))
            for pool in pools
            for node in pool.nodes
        ],
        moves=described,
        skipped=[describe_skipped(pod, why) for pod, why in staying],
        notes=[*notes, *withdrawal_notes(snapshot, spec, situation, moves)],
        warnings=warnings_for(snapshot, spec, moves),
        packing=findings.packing,
        pending=findings.pending,
        unknown_usage=unknown_usage,
    )
    if advise and findings.packing and pinned and not situation.steering:
        plan.advice = steering_for_packing(rehearsal, situation, findings.packing)
    # While every move that would help must wait, it is too early to give up a protection.
    if trials and (moves or at_limit or not later):
        plan.advice, complete = find_advice(rehearsal, trials, staying)
        if not complete and not plan.advice:
            plan.notes.append(_ADVICE_CUT_SHORT)
    return plan


def plan_without_balance(spec: PolicySpec, *, cluster: str = "") -> Plan:
    """For `balance.mode: None`. It takes no snapshot, so that the operator need not read one."""
    return Plan(
        id=plan_id([]),
        format_version=PLAN_FORMAT,
        cluster=cluster,
        steering=False,
        state=State.NOT_BALANCING,
        tolerance_points=spec.balance.tolerance_points,
        imbalance=Imbalance(0.0, 0.0),
        move_count=0,
        more_later=False,
        advice=[],
        pools=[],
        nodes=[],
        moves=[],
        skipped=[],
        notes=list(idle_without_balance(spec)),
    )


def _idle_state(start: Loads, pool: Pool, pinned: set[str | None]) -> State:
    if start.is_uneven(pool) or pool.name in pinned:
        return State.BLOCKED
    return State.UNMEASURED if len(start.unmeasured(pool)) else State.WITHIN_TOLERANCE


def _pools_touched(supply: StepSupply, moves: list[Proposal]) -> set[str]:
    pools, index = supply.state.pools, supply.state.ledger.table.index
    return {pools.of(node).name for each in moves for node in (each.candidate.source, index[each.to])}


def _staying(supply: StepSupply, findings: Findings, *, at_limit: bool) -> list[tuple[Pod, Refusal]]:
    loads, movable, search, ledger = supply.state.loads, supply.movable, supply.search, supply.state.ledger
    kept = {each.name: each.message for each in findings.packing.kept} if findings.packing else {}
    staying = []
    for node, (pods, excess) in enumerate(zip(ledger.pods_on, loads.excess().tolist(), strict=True)):
        untried = _AT_LIMIT if at_limit and excess > loads.tolerance else IN_TOLERANCE
        if why := kept.get(ledger.table.names[node]):
            untried = Refusal(Reason.NODE_KEPT, f"its node is not emptied, as {why}")
        elif loads.usage and not loads.usage.measured[node] and untried is IN_TOLERANCE:
            untried = _UNMEASURED
        for pod in list(pods.values()):  # Asking why takes a pod off the books for a moment.
            if pod.uid not in movable.settled_pods:
                refusal = movable.candidates.assess(pod)
                if not isinstance(refusal, Refusal):
                    tried = None if refusal.waiting else search.why_it_stays(refusal)
                    refusal = refusal.waiting or (tried and _unsteered(supply, refusal, tried)) or untried
                staying.append((pod, refusal))
    return sorted(staying, key=lambda each: each[0].key)


def _unsteered(supply: StepSupply, candidate: Candidate, refusal: Refusal) -> Refusal:
    """With steering on, it is no remedy to turn it on."""
    if not supply.state.steering or refusal.reason not in CURED_BY_STEERING:
        return refusal
    if why := supply.judge.why_unsteered(candidate, candidate.mobility.strategies[0]):
        message = f"{refusal.message}; it cannot be steered: {why}"
        return refusal._replace(message=message, remedy="It cannot be steered; see `plan --detail`.")
    remedy = _REMEDIES_WHEN_STEERED.get(refusal.reason)
    return refusal._replace(remedy=remedy) if remedy else refusal
