"""A plan on about one screen, whatever the size of the cluster: the verdict, the reasons, the advice."""

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.output.plan import Plan, State
from kube_rebalancer.planning.output.summary import StayingGroup, promise, staying_groups, verdict
from kube_rebalancer.planning.reasons import REMEDIES, Reason
from kube_rebalancer.report import plan_detail
from kube_rebalancer.report.grouping import (
    NO_CALL_TO_MOVE,
    STEERING_HINT,
    WorkloadMoves,
    changes_policy,
    findings_of,
    loads_by_pool,
    moves_by_workload,
    patch_command,
    quoted_patch,
    strategies_of,
    with_flags,
)
from kube_rebalancer.report.problems import show_by_cause
from kube_rebalancer.report.text import Cell, Printer, styled

_POOLS_SHOWN = 3
_WORKLOADS_SHOWN = 20
_WORKLOADS_SHOWN_BESIDE_ADVICE = 8
_UNSTEERED_SHOWN = 3
_FINDINGS_SHOWN = 5
_WIDEST_LIST_OF_NODES = 20
_STATE_STYLES = {
    State.WITHIN_TOLERANCE: "green",
    State.FIXABLE: "cyan",
    State.BLOCKED: "yellow",
    State.NO_POOLS: "yellow",
    State.NOT_BALANCING: "default",
    State.UNMEASURED: "yellow",
}


def show_plan(out: Printer, plan: Plan, *, detail: bool = False, stored_policy: str = "") -> None:
    out.paragraph(styled(verdict(plan), f"bold {_STATE_STYLES[plan.state]}"))
    if detail:
        plan_detail.show_every_node(out, plan)
        plan_detail.show_every_move(out, plan.moves, plan.id)
        plan_detail.show_every_staying_pod(out, plan)
    else:
        _show_pools(out, plan)
        _show_moves(out, plan)
        _show_staying(out, plan)
    _show_findings(out, plan, most=None if detail else _FINDINGS_SHOWN)
    show_by_cause(out, "Warnings", plan.warnings, most=None if detail else 1)
    out.notes(plan.notes)
    show_advice(out, plan, stored_policy)


def show_advice(out: Printer, plan: Plan, stored_policy: str = "") -> None:
    if not plan.advice:
        return
    by_hand = not stored_policy and any(map(changes_policy, plan.advice))
    out.heading("Advice", ", best first" + ". Merge one into a policy, and give that with --policy" * by_hand)
    for number, advice in enumerate(plan.advice, 1):
        out.paragraph(f"{number}. ", styled(promise(advice, plan), "green"), indent=2, hanging=3)
        out.paragraph(f"Risk: {advice.risk}", indent=5)
        if advice.steering:
            out.paragraph(STEERING_HINT, indent=5)
        if changes_policy(advice):
            if stored_policy:
                out.line(" " * 5, styled(f"{patch_command(stored_policy)} \\", "cyan"))
            for line in quoted_patch(advice, out.width - 5):
                out.line(" " * 5, styled(line, "cyan"))


def _show_findings(out: Printer, plan: Plan, *, most: int | None) -> None:
    for title, lines in findings_of(plan).items():
        out.heading(title)
        for line in lines[:most]:
            out.paragraph(line, indent=2, hanging=2)
        if most and len(lines) > most:
            out.paragraph(f"and {len(lines) - most} more; `plan --detail` lists all", indent=2)


def _show_pools(out: Printer, plan: Plan) -> None:
    pools = loads_by_pool(plan)
    if not pools:
        return
    rows: list[tuple[Cell, ...]] = []
    for each in pools[:_POOLS_SHOWN]:
        if len(pools) > 1:
            rows.append((f"Pool {each.pool.name} ({counted(each.pool.nodes, 'node')}, {each.pool.state})",))
        for resource in each.pool.before:
            before, after = each.before(resource), each.after(resource)
            bands = (
                out.load_range(min(before), max(before), "yellow"),
                out.load_range(min(after), max(after), "green"),
            )
            rows.append((f"  {resource}" if len(pools) > 1 else resource, *bands))
    nodes = sum(pool.nodes for pool in plan.pools)
    out.heading("Load", f" of {counted(nodes, 'node')}, from the emptiest to the fullest")
    columns = 3 if plan.moves else 2
    header = ("RESOURCE", "BEFORE", "AFTER") if plan.moves else ("RESOURCE", "NOW")
    out.table(header, (row[:columns] for row in rows), indent=2)
    if rest := pools[_POOLS_SHOWN:]:
        uneven = sum(each.pool.state != State.WITHIN_TOLERANCE for each in rest)
        out.paragraph(f"and {counted(len(rest), 'more pool')}, {uneven or 'none'} of them uneven", indent=2)


def _show_moves(out: Printer, plan: Plan) -> None:
    if not plan.moves:
        return
    groups = moves_by_workload(plan)
    most = _WORKLOADS_SHOWN_BESIDE_ADVICE if plan.advice else _WORKLOADS_SHOWN
    shown = groups if len(groups) <= most + 1 else groups[:most]
    out.heading(
        "Moves", f" of plan {plan.id}: {counted(plan.move_count, 'pod')}, {strategies_of(plan.moves)}"
    )
    header, rows = ("WORKLOAD", "PODS", "STRATEGY", "FROM", "TO"), list(map(_workload_row, shown))
    # Two long names of nodes would fold every row, and say less than the name of the workload.
    columns = len(header) if out.spare(header, rows, indent=2) >= 0 else header.index("FROM")
    out.table(header[:columns], (row[:columns] for row in rows), indent=2)
    if rest := [move for group in groups[len(shown) :] for _, move in group.steps]:
        more = f"{counted(len(rest), 'pod')} of {counted(len(groups) - len(shown), 'more workload')}"
        out.paragraph(f"and {more}, {strategies_of(rest)}; `plan --detail` lists all", indent=2)
    plan_detail.show_unsteered(out, plan.moves, most=_UNSTEERED_SHOWN)


def _workload_row(group: WorkloadMoves) -> tuple[str, ...]:
    moves = [move for _, move in group.steps]
    kind = "" if group.kind == kinds.DEPLOYMENT.name else f" ({group.kind})"
    return (
        f"{group.namespace}/{group.name}{kind}",
        str(len(moves)),
        group.strategy,
        _nodes({move.source for move in moves}),
        _nodes({move.to for move in moves}),
    )


def _nodes(names: set[str]) -> str:
    listed = ", ".join(sorted(names))
    return listed if len(names) == 1 or len(listed) <= _WIDEST_LIST_OF_NODES else counted(len(names), "node")


def _show_staying(out: Printer, plan: Plan) -> None:
    if not plan.skipped:
        return
    groups = staying_groups(plan)
    out.heading("Staying", f": {counted(len(plan.skipped), 'pod')}; `plan --detail` names each")
    rows: list[tuple[Cell, ...]] = []
    for group in (each for each in groups if each.reason not in NO_CALL_TO_MOVE):
        rows.append((styled(group.reason, "yellow"), str(len(group.pods)), _remedy(group)))
        if plan.state != State.WITHIN_TOLERANCE and not plan.moves:  # Then why is the whole question.
            example = group.pods[0]
            rows.append((styled(f"  {example.namespace}/{example.pod}: {example.message}", "dim"),))
    if rows:
        out.table(("REASON", "PODS", "REMEDY"), rows, indent=2)
    if idle := [f"{len(each.pods)} {each.reason}" for each in groups if each.reason in NO_CALL_TO_MOVE]:
        out.paragraph(f"No call to move: {', '.join(idle)}", indent=2)


def _remedy(group: StayingGroup) -> str:
    # The remedy for one volume answers a message that is not shown here.
    remedy = with_flags(REMEDIES[group.reason] if group.reason == Reason.LOCAL_STORAGE else group.remedy)
    held = sum(any(each.reason != group.reason for each in pod.blockers) for pod in group.pods)
    return f"{remedy} {held} {'has' if held == 1 else 'have'} other blockers too." if held else remedy
