"""A plan, as a person reads it in a terminal."""

from kube_rebalancer.planning.plan import Move, NodeChange, Plan, State
from kube_rebalancer.planning.verdict import counted, staying_groups, verdict
from kube_rebalancer.report.text import Printer, either, styled

_NODES_SHOWN = 30
_EXAMPLES_SHOWN = 3
_STATE_STYLES = {
    State.WITHIN_TOLERANCE: "green",
    State.FIXABLE: "cyan",
    State.BLOCKED: "yellow",
    State.NO_POOLS: "yellow",
}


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
    out.notes(plan.notes)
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


def _move_row(move: Move) -> tuple[str, ...]:
    destination = either(move.candidates or [move.to])
    return (
        f"{move.namespace}/{move.pod}",
        move.source,
        destination,
        move.strategy,
        move.reason,
        move.certainty,
    )
