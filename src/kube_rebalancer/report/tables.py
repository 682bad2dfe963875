"""Each document as a person reads it in a terminal."""

from kube_rebalancer.model.quantity import format_amount
from kube_rebalancer.planning.explain import Explanation, NodeFit, WorkloadExplanation
from kube_rebalancer.planning.plan import Move, NodeChange, Plan, State
from kube_rebalancer.planning.reasons import REMEDIES
from kube_rebalancer.planning.usage import NodeReport, Room
from kube_rebalancer.planning.verdict import counted, staying_groups, verdict
from kube_rebalancer.report.text import Cell, Printer, styled

_NODES_SHOWN = 30
_EXAMPLES_SHOWN = 3
_ROOM_HEADER = ("RESOURCE", "CAPACITY", "RESERVED", "ALLOCATABLE", "REQUESTED", "FREE")
_STATE_STYLES = {
    State.WITHIN_TOLERANCE: "green",
    State.FIXABLE: "cyan",
    State.BLOCKED: "yellow",
    State.NO_POOLS: "yellow",
}


def show_nodes(out: Printer, report: NodeReport) -> None:
    rows: list[list[Cell]] = []
    for node in report.nodes:
        title = [node.name, node.role, node.pool or "-"]
        for resource, room in node.resources.items():
            load = out.bar(100 * room.requested / room.allocatable) if room.allocatable else ""
            rows.append([*title, *_room_cells(resource, room), load])
            title = ["", "", ""]
    out.table(("NODE", "ROLE", "POOL", *_ROOM_HEADER, "REQUESTED OF ALLOCATABLE"), rows)
    excluded = [
        f"{node.name} is in no pool: it is {node.excluded}." for node in report.nodes if node.excluded
    ]
    _show_notes(out, excluded + report.notes)


def show_plan(out: Printer, plan: Plan, *, detail: bool = False) -> None:
    for pool in plan.pools:
        gaps = ", ".join(f"{name} {points:g} -> {pool.after[name]:g}" for name, points in pool.before.items())
        out.line(
            styled(f"Pool {pool.name}", "bold"),
            f" ({counted(pool.nodes, 'node')}); imbalance in points: {gaps}",
        )
        show_loads(out, [node for node in plan.nodes if node.pool == pool.name])
    if plan.moves:
        out.heading("Moves")
        out.table(("POD", "FROM", "TO", "STRATEGY", "REASON", "CERTAINTY"), map(_move_row, plan.moves))
    if plan.skipped:
        out.heading("Pods that stay")
        for group in staying_groups(plan):
            out.line(styled(f"{group.reason} ({len(group.pods)})", "yellow"), f"  {group.remedy}")
            examples = {each.message: each for each in reversed(group.pods)}.values()
            for each in sorted(examples, key=lambda each: (each.namespace, each.pod))[:_EXAMPLES_SHOWN]:
                out.line(f"  {each.namespace}/{each.pod}: {each.message}")
    _show_notes(out, plan.notes)
    out.line()
    out.line(styled(verdict(plan), f"bold {_STATE_STYLES[plan.state]}"))


def show_loads(out: Printer, nodes: list[NodeChange]) -> None:
    """Of many nodes, the emptiest and the fullest."""
    if hidden := max(len(nodes) - _NODES_SHOWN, 0):
        ranked = sorted(nodes, key=lambda node: max(node.before.values()))
        nodes = ranked[: _NODES_SHOWN // 2] + ranked[-_NODES_SHOWN // 2 :]
    rows = (
        (
            "" if line else node.name,
            resource,
            out.bar(before, "yellow"),
            out.bar(node.after[resource], "green"),
        )
        for node in nodes
        for line, (resource, before) in enumerate(node.before.items())
    )
    out.table(("NODE", "RESOURCE", "BEFORE", "AFTER"), rows)
    if hidden:
        out.line(f"... and {counted(hidden, 'node')} between these; -o html shows all.")


def show_explanation(out: Printer, explanation: Explanation) -> None:
    requests = ", ".join(f"{name} {format_amount(name, size)}" for name, size in explanation.requests.items())
    title = f"{explanation.namespace}/{explanation.pod}"
    subject = (
        f"runs on {explanation.node}. A replacement started beside it"
        if explanation.node
        else "is Pending. It"
    )
    out.line(styled(title, "bold"), f" {subject} requests {requests or 'nothing'}.")
    out.line(explanation.summary)
    out.line()
    ranked = sorted(explanation.nodes, key=lambda node: (not node.fits, -(node.score or 0)))
    out.table(("NODE", "FITS", "SCORE", "WHY"), (_fit_row(node, ranked) for node in ranked))
    if short := [(node.name, *entry) for node in explanation.nodes for entry in node.shortages.items()]:
        out.heading("What is short (pods get allocatable, which is capacity less what the system reserves)")
        rows = (
            (
                name,
                *_room_cells(resource, room),
                format_amount(resource, room.needed),
                format_amount(resource, room.short),
            )
            for name, resource, room in short
        )
        out.table(("NODE", *_ROOM_HEADER, "NEEDED", "SHORT"), rows)
    out.line()
    if explanation.landing:
        out.line(f"The scheduler would pick {_some(explanation.landing)} ({explanation.certainty}).")
    if move := explanation.move:
        out.line(f"The plan moves it to {move.to} by {move.strategy} ({move.reason}).")
    if skipped := explanation.skipped:
        out.line(f"It stays ({skipped.reason}): {skipped.message}. {REMEDIES[skipped.reason]}")
    _show_notes(out, explanation.notes)


def show_workload(out: Printer, explanation: WorkloadExplanation) -> None:
    out.line(explanation.summary)


def _room_cells(resource: str, room: Room) -> list[str]:
    sizes = (room.capacity, room.reserved, room.allocatable, room.requested, room.free)
    return [resource, *(format_amount(resource, size) for size in sizes)]


def _move_row(move: Move) -> tuple[str, ...]:
    destination = _some(move.candidates or [move.to])
    return (
        f"{move.namespace}/{move.pod}",
        move.source,
        destination,
        move.strategy,
        move.reason,
        move.certainty,
    )


def _fit_row(node: NodeFit, ranked: list[NodeFit]) -> tuple[Cell, ...]:
    if not node.fits:
        return node.name, styled("no", "red"), "", "; ".join(node.reasons)
    best = ranked[0].scores
    behind = [
        f"{plugin} {score - best[plugin]:+}" for plugin, score in node.scores.items() if score != best[plugin]
    ]
    return node.name, styled("yes", "green"), str(node.score), ", ".join(behind) or "the best score"


def _some(names: list[str]) -> str:
    return " or ".join(names) if len(names) <= 3 else f"{names[0]} or {len(names) - 1} others"


def _show_notes(out: Printer, notes: list[str]) -> None:
    if notes:
        out.line()
    for note in notes:
        out.line(note)
