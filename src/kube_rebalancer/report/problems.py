"""The problems and warnings of a plan or a forecast, each with its remedy."""

from collections import Counter

from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.output.plan import Problem
from kube_rebalancer.planning.output.remedies import is_command
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.report.text import Printer, styled

_PODS_NAMED = 3


def show_by_cause(out: Printer, heading: str, problems: list[Problem], *, most: int | None) -> None:
    """In their order, and each cause once. With no limit, only pods with the very same words go together."""
    groups: dict[object, list[Problem]] = {}
    for each in problems:
        cause = _cure(each) if most else (each.message, each.remedy)
        groups.setdefault((each.reason, each.certain, cause), []).append(each)
    if groups:
        out.heading(heading)
    for alike in list(groups.values())[:most]:
        first, title = alike[0], " ".join(filter(None, (alike[0].severity, alike[0].reason)))
        title += " (uncertain)" * bool(first.severity and not first.certain)
        differ = any((each.message, each.remedy) != (first.message, first.remedy) for each in alike)
        message = f"{'. The first' * differ}: {first.message.rstrip('.')}."
        out.paragraph(styled(title, "yellow"), f" {pods_of(alike)}{message}", indent=2, hanging=2)
        show_remedy(out, first.remedy)
    rest = Counter(e.reason for alike in list(groups.values())[most or len(groups) :] for e in alike)
    if tally := ", ".join(f"{count} {reason}" for reason, count in rest.items()):
        out.paragraph(f"Also {tally}; `--detail` shows each.", indent=2, hanging=2)


def show_remedy(out: Printer, remedy: str) -> None:
    if is_command(remedy):
        out.line("    ", styled(remedy, "cyan"))  # Unbroken, so that it can be pasted.
    else:
        out.paragraph(styled(remedy, "dim"), indent=4)


def _cure(problem: Problem) -> str:
    """The remedy, less what names its workload."""
    if problem.reason in (
        Reason.LOCAL_STORAGE,
        Reason.NO_READINESS_PROBE,
        Reason.NO_PRE_STOP,
        Reason.RESIZED,
    ):
        return ""
    return (
        problem.message if problem.reason == Reason.AWAITS_OPERATOR else problem.remedy.rpartition(" -p ")[2]
    )


def pods_of(problems: list[Problem]) -> str:
    more = len(problems) - _PODS_NAMED
    named = ", ".join(f"{each.namespace}/{each.pod}" for each in problems[:_PODS_NAMED])
    return f"{named} and {counted(more, 'more pod')}" if more > 0 else named
