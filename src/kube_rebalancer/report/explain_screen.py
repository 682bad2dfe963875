"""`explain`, as a person reads it in a terminal. The answer comes last, below a long list of nodes."""

from collections import defaultdict

from kube_rebalancer.model.values.quantity import format_amount
from kube_rebalancer.planning.output.explain import Explanation, NodeFit, WorkloadExplanation
from kube_rebalancer.report.grouping import alike
from kube_rebalancer.report.nodes_screen import ROOM_HEADER, room_cells
from kube_rebalancer.report.plan_detail import show_blockers
from kube_rebalancer.report.text import Cell, Printer, either, styled


def show_explanation(out: Printer, explanation: Explanation) -> None:
    subject = (
        f"runs on {explanation.node}. A replacement started beside it"
        if explanation.node
        else "is Pending. It"
    )
    out.paragraph(styled(_title(explanation), "bold"), f" {subject} requests {_requests(explanation)}.")
    out.paragraph(_outlook(explanation))
    out.line()
    ranked = sorted(explanation.nodes, key=lambda node: (not node.fits, -(node.score or 0)))
    out.table(("NODE", "FITS", "SCORE", "WHY"), (_fit_row(node, ranked[0]) for node in ranked))
    _show_shortages(out, explanation)
    if explanation.now:
        out.line()
        _show_prospects(out, explanation, indent=0)
    if explanation.skipped and explanation.skipped.blockers:
        out.heading("What keeps it there")
        show_blockers(out, explanation.skipped.blockers, indent=2)
    out.notes(explanation.notes)


def show_workload(out: Printer, explanation: WorkloadExplanation) -> None:
    out.paragraph(styled(explanation.summary, "bold"))
    if not explanation.pods:
        return
    for outlook in dict.fromkeys(
        f"A new pod requests {_requests(pod)}. {_outlook(pod)}" for pod in explanation.pods
    ):
        out.paragraph(outlook)
    fates: dict[tuple[str, str], list[Explanation]] = defaultdict(list)
    for pod in explanation.pods:
        fates[pod.now, pod.planned].append(pod)
    for pods in fates.values():
        out.line()
        for pod in pods:
            out.paragraph(styled(_title(pod), "bold"), f" on {pod.node}" if pod.node else " is Pending")
        if pods[0].now:
            _show_prospects(out, pods[0], indent=2)
        for note in dict.fromkeys(note for pod in pods for note in pod.notes):
            out.paragraph(note, indent=2)
    for blockers, held in alike(pod.skipped for pod in explanation.pods if pod.skipped):
        if blockers:
            whom = "them" if len(held) == len(explanation.pods) > 1 else ", ".join(each.pod for each in held)
            out.heading(f"What keeps {whom} there")
            show_blockers(out, blockers, indent=2)
    out.notes([f"Node by node: `explain {_title(explanation.pods[0])}`"])


def _title(explanation: Explanation) -> str:
    return f"{explanation.namespace}/{explanation.pod}"


def _requests(explanation: Explanation) -> str:
    sizes = (f"{name} {format_amount(name, size)}" for name, size in explanation.requests.items())
    return ", ".join(sizes) or "nothing"


def _outlook(explanation: Explanation) -> str:
    if not explanation.landing:
        return explanation.summary
    choice = f"{either(explanation.landing)} ({explanation.certainty})"
    return f"{explanation.summary} The scheduler would pick {choice}."


def _show_prospects(out: Printer, explanation: Explanation, *, indent: int) -> None:
    for label, sentence in (("Now:  ", explanation.now), ("Plan: ", explanation.planned)):
        out.paragraph(styled(label, "bold"), sentence, indent=indent, hanging=len(label))


def _show_shortages(out: Printer, explanation: Explanation) -> None:
    rows: list[list[Cell]] = []
    for node in (each for each in explanation.nodes if each.shortages):
        rows.append([node.name])
        for resource, room in node.shortages.items():
            sizes = format_amount(resource, room.needed), format_amount(resource, room.short)
            rows.append([*room_cells(resource, room), *sizes])
    if rows:
        out.heading("What is short", " (pods get allocatable: capacity less what the system reserves)")
        out.table((*ROOM_HEADER, "NEEDED", "SHORT"), rows)


def _fit_row(node: NodeFit, best: NodeFit) -> tuple[Cell, ...]:
    if not node.fits:
        return node.name, styled("no", "red"), "", "; ".join(node.reasons)
    behind = [
        f"{plugin} {score - best.scores[plugin]:+}"
        for plugin, score in node.scores.items()
        if score != best.scores[plugin]
    ]
    return node.name, styled("yes", "green"), str(node.score), ", ".join(behind) or "the best score"
