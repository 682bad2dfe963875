"""The problems and warnings of a plan or a forecast, each with its remedy."""

from itertools import groupby

from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.output.plan import Problem
from kube_rebalancer.report.text import Printer, styled

_PODS_NAMED = 3


def show_problems(out: Printer, problems: list[Problem]) -> None:
    for _, group in groupby(problems, lambda each: (each.reason, each.message, each.certain, each.workload)):
        alike = list(group)
        first = alike[0]
        title = styled(f"{first.reason}{'' if first.certain else ' (uncertain)'}", "yellow")
        out.paragraph(title, f" {pods_of(alike)}: {first.message.rstrip('.')}.", indent=2, hanging=2)
        out.paragraph(styled(first.remedy, "dim"), indent=4)


def show_warnings(out: Printer, warnings: list[Problem], *, most: int | None = None) -> None:
    if not warnings:
        return
    rest = len(warnings) - len(warnings[:most])
    out.heading("Warnings", f": {len(warnings)}; `plan --detail` shows each" if rest else "")
    for each in warnings[:most]:
        where = f" {each.namespace}/{each.pod}: {each.message}."
        out.paragraph(styled(each.reason, "yellow"), where, indent=2, hanging=2)
        if each.remedy.startswith("kubectl "):
            out.line("    ", styled(each.remedy, "cyan"))  # Unbroken, so that it can be pasted.
        else:
            out.paragraph(styled(each.remedy, "dim"), indent=4)


def pods_of(problems: list[Problem]) -> str:
    more = len(problems) - _PODS_NAMED
    named = ", ".join(f"{each.namespace}/{each.pod}" for each in problems[:_PODS_NAMED])
    return f"{named} and {counted(more, 'more pod')}" if more > 0 else named
