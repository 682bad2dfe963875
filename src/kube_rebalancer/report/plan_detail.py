"""Every node, move and staying pod of a plan, for `--detail`."""

from collections.abc import Iterable

from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.output.plan import Blocker, NodeChange, Plan, PlannedMove
from kube_rebalancer.planning.output.summary import staying_groups
from kube_rebalancer.report.grouping import alike, loads_by_pool, not_steered, strategies_of, with_flags
from kube_rebalancer.report.text import BAR_WIDTH, Cell, Printer, either, styled

_LOAD_HEADER = ("NODE", "RESOURCE", "BEFORE", "AFTER")
_MOVE_HEADER = ("POD", "FROM", "TO", "STRATEGY", "REASON", "CERTAINTY")
_NARROWEST_BAR = 10


def show_every_node(out: Printer, plan: Plan) -> None:
    for pool, nodes in loads_by_pool(plan):
        gaps = ", ".join(f"{name} {points:g} to {pool.after[name]:g}" for name, points in pool.before.items())
        out.heading(f"Pool {pool.name}", f" ({counted(pool.nodes, 'node')}); imbalance in points: {gaps}")
        lacking = max(-out.spare(_LOAD_HEADER, _load_rows(out, nodes, BAR_WIDTH), indent=2), 0)
        width = max(BAR_WIDTH - (lacking + 1) // 2, _NARROWEST_BAR)
        out.table(_LOAD_HEADER, _load_rows(out, nodes, width), indent=2)


def show_every_move(out: Printer, moves: list[PlannedMove], plan_id: str) -> None:
    if moves:
        out.heading(
            "Moves", f" of plan {plan_id}, in order: {counted(len(moves), 'pod')}, {strategies_of(moves)}"
        )
        rows = (
            (
                f"{move.namespace}/{move.pod}",
                move.source,
                either(move.candidates or [move.to]),
                move.strategy,
                move.reason,
                move.certainty,
            )
            for move in moves
        )
        out.table(_MOVE_HEADER, rows, indent=2)
        show_unsteered(out, moves, most=len(moves))


def show_unsteered(out: Printer, moves: list[PlannedMove], *, most: int) -> None:
    sentences = not_steered(moves)
    for sentence in sentences[:most]:
        out.paragraph(styled(sentence, "yellow"), indent=2, hanging=2)
    if rest := sentences[most:]:
        out.paragraph(f"and {len(rest)} more not steered; `plan --detail` says why", indent=2)


def show_every_staying_pod(out: Printer, plan: Plan) -> None:
    for group in staying_groups(plan):
        out.heading(f"Staying: {group.reason}", f" ({counted(len(group.pods), 'pod')})")
        for blockers, pods in alike(group.pods):
            for each in pods:
                out.paragraph(f"{each.namespace}/{each.pod} on {each.node}", indent=2, hanging=2)
            show_blockers(out, blockers, indent=4)


def _load_rows(out: Printer, nodes: list[NodeChange], bar_width: int) -> list[tuple[Cell, ...]]:
    return [
        (
            "" if line else node.name,
            resource,
            out.bar(before, "yellow", bar_width),
            out.bar(node.after[resource], "green", bar_width),
        )
        for node in nodes
        for line, (resource, before) in enumerate(node.before.items())
    ]


def show_blockers(out: Printer, blockers: Iterable[Blocker], *, indent: int) -> None:
    for each in blockers:
        out.paragraph(styled(each.reason, "yellow"), f": {each.message}.", indent=indent, hanging=2)
        out.paragraph(styled(with_flags(each.remedy), "dim"), indent=indent + 2)
