"""`preflight`, as a person reads it in a terminal."""

from collections.abc import Iterator

from kube_rebalancer.preflight.result import Preflight, Status
from kube_rebalancer.report.text import Cell, Printer, styled

_STYLES = {Status.OK: "green", Status.WARNING: "yellow", Status.FAILED: "bold red"}


def show_preflight(out: Printer, result: Preflight) -> None:
    worst = next((each for each in (Status.FAILED, Status.WARNING) if result.count(each)), Status.OK)
    out.paragraph(styled(result.verdict(), f"bold {_STYLES[worst]}"))
    out.paragraph(f"As {result.user or 'an unknown user'}, on {result.server}. Nothing was changed.")
    out.line()
    out.table(("CHECK", "STATUS", "FINDING"), _rows(result))


def _rows(result: Preflight) -> Iterator[tuple[Cell, Cell, Cell]]:
    for each in result.checks:
        yield each.name, styled(each.status, _STYLES.get(each.status, "dim")), each.message
        if each.remedy:
            yield "", "", styled(f"-> {each.remedy}", "cyan")
