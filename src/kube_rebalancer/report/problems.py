"""The problems and warnings of a plan or a forecast, each with its remedy."""

from collections import Counter

from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.output.plan import Problem
from kube_rebalancer.planning.output.remedies import is_command
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.report.text import Printer, styled

_PODS_NAMED = 3


def by_cause(problems: list[Problem], *, exactly: bool = False) -> list[list[Problem]]:
    """In their order. With `exactly`, only pods with the very same words go together."""
    groups: dict[object, list[Problem]] = {}
    for each in problems:
        cause = (each.message, each.remedy) if exactly else _cure(each)
        groups.setdefault((each.reason, each.certain, cause), []).append(each)
    return list(groups.values())


def title_of(problem: Problem) -> str:
    title = " ".join(filter(None, (problem.severity, problem.reason)))
    return title + " (uncertain)" * bool(problem.severity and not problem.certain)


def words_of(alike: list[Problem]) -> str:
    first = alike[0]
    differ = any((each.message, each.remedy) != (first.message, first.remedy) for each in alike)
    return f"{pods_of(alike)}{'. The first' * differ}: {first.message.rstrip('.')}."


def show_by_cause(out: Printer, heading: str, problems: list[Problem], *, most: int | None) -> None:
    if groups := by_cause(problems, exactly=not most):
        out.heading(heading)
    for alike in groups[:most]:
        out.paragraph(styled(title_of(alike[0]), "yellow"), f" {words_of(alike)}", indent=2, hanging=2)
        show_remedy(out, alike[0].remedy)
    rest = Counter(each.reason for alike in groups[most or len(groups) :] for each in alike)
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
    pods = list(dict.fromkeys(f"{each.namespace}/{each.pod}" for each in problems))
    named, more = ", ".join(pods[:_PODS_NAMED]), len(pods) - _PODS_NAMED
    return f"{named} and {counted(more, 'more pod')}" if more > 0 else named
