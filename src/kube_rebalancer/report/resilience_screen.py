"""What the loss of a node or a zone would do, on about one screen, and its findings in groups."""

from collections.abc import Iterable
from typing import NamedTuple

from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.planning.resilience.failures import Failure, Resilience
from kube_rebalancer.report.text import Printer, styled

_MOST_FAILURES, _MOST_CAUSES = 8, 5


class Cause(NamedTuple):
    title: str
    message: str
    """Of its first workload."""
    remedy: str
    workloads: list[str]


def causes_of(failures: Iterable[Failure]) -> list[Cause]:
    """The gravest first. Findings with one cure go together."""
    found: dict[tuple[int, str, str], tuple[str, dict[str, None]]] = {}
    for failure in failures:
        for pod in failure.pending:
            rank = (0, "Pending") if pod.certain else (1, "Pending (uncertain)")
            names = found.setdefault((*rank, pod.remedy), (pod.message, {}))[1]
            names[f"{pod.namespace}/{pod.workload.name}"] = None
        for each in failure.down:
            found.setdefault((2, "Down", each.remedy), (each.message, {}))[1][
                f"{each.namespace}/{each.name}"
            ] = None
    ranked = sorted(found.items(), key=lambda each: (each[0][0], -len(each[1][1])))
    return [Cause(title, message, remedy, list(names)) for (_, title, remedy), (message, names) in ranked]


def show_resilience(out: Printer, result: Resilience, *, detail: bool = False) -> None:
    harmful = [each for each in result.failures if each.down or each.pending]
    out.paragraph(styled(result.verdict(), "bold yellow" if harmful else "bold green"))
    if detail:
        for each in harmful:
            out.heading(f"{each.domain} {each.name}")
            _show_causes(out, causes_of([each]), named=len(each.down) + len(each.pending))
    elif harmful:
        _show_gravest(out, harmful)
    out.notes(result.notes)


def _show_gravest(out: Printer, harmful: list[Failure]) -> None:
    rows = (
        (f"{each.domain} {each.name}", str(len(each.down)), _pending(each))
        for each in harmful[:_MOST_FAILURES]
    )
    out.line()
    out.table(("LOSS OF", "WORKLOADS DOWN", "PODS PENDING"), rows, indent=2)
    if rest := len(harmful[_MOST_FAILURES:]):
        out.paragraph(f"and {rest} more; `--detail` shows each", indent=2)
    causes = causes_of(harmful)
    out.heading("Causes and cures")
    _show_causes(out, causes[:_MOST_CAUSES], named=3)
    if rest := len(causes[_MOST_CAUSES:]):
        out.paragraph(f"and {counted(rest, 'more cause')}; `--detail` shows each", indent=2)


def _pending(failure: Failure) -> str:
    certain, most = sum(each.certain for each in failure.pending), len(failure.pending)
    return str(most) if certain == most else f"{certain} to {most}"


def _show_causes(out: Printer, causes: list[Cause], *, named: int) -> None:
    for each in causes:
        words = f" {a_few(each.workloads, named)}: {each.message.rstrip('.')}."
        out.paragraph(styled(each.title, "yellow"), words, indent=2, hanging=2)
        out.paragraph(styled(each.remedy, "dim"), indent=4)
