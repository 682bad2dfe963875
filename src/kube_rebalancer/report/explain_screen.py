"""`explain`, as a person reads it in a terminal."""

from kube_rebalancer.model.quantity import format_amount
from kube_rebalancer.planning.explain import Explanation, NodeFit, WorkloadExplanation
from kube_rebalancer.planning.reasons import REMEDIES
from kube_rebalancer.report.nodes_screen import ROOM_HEADER, room_cells
from kube_rebalancer.report.text import Cell, Printer, either, styled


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
                *room_cells(resource, room),
                format_amount(resource, room.needed),
                format_amount(resource, room.short),
            )
            for name, resource, room in short
        )
        out.table(("NODE", *ROOM_HEADER, "NEEDED", "SHORT"), rows)
    out.line()
    if explanation.landing:
        out.line(f"The scheduler would pick {either(explanation.landing)} ({explanation.certainty}).")
    if move := explanation.move:
        out.line(f"The plan moves it to {move.to} by {move.strategy} ({move.reason}).")
    if skipped := explanation.skipped:
        out.line(f"It stays ({skipped.reason}): {skipped.message}. {REMEDIES[skipped.reason]}")
    out.notes(explanation.notes)


def show_workload(out: Printer, explanation: WorkloadExplanation) -> None:
    out.line(explanation.summary)


def _fit_row(node: NodeFit, ranked: list[NodeFit]) -> tuple[Cell, ...]:
    if not node.fits:
        return node.name, styled("no", "red"), "", "; ".join(node.reasons)
    best = ranked[0].scores
    behind = [
        f"{plugin} {score - best[plugin]:+}" for plugin, score in node.scores.items() if score != best[plugin]
    ]
    return node.name, styled("yes", "green"), str(node.score), ", ".join(behind) or "the best score"
