"""A drain's forecast and its result, as a person reads them in a terminal."""

from collections import Counter

from kube_rebalancer.planning.drain.forecast import DrainPlan
from kube_rebalancer.report.problems import pods_of, show_problems, show_warnings
from kube_rebalancer.report.runs import show_skipped
from kube_rebalancer.report.text import Printer, either, styled
from kube_rebalancer.run.sources.drain.result import DrainResult
from kube_rebalancer.scheduler.landing import Certainty


def show_forecast(out: Printer, plan: DrainPlan) -> None:
    out.paragraph(
        styled(plan.verdict(), "bold yellow" if plan.problems or plan.missing_flags else "bold green")
    )
    if plan.moves:
        out.heading("Moves")
        rows = (
            (
                f"{move.namespace}/{move.pod}",
                move.strategy,
                ("probably " if move.certainty == Certainty.SAMPLED else "")
                + either(move.candidates or [move.to]),
            )
            for move in plan.moves
        )
        out.table(("POD", "STRATEGY", "TO"), rows, indent=2)
    if plan.problems:
        out.heading("Problems")
        show_problems(out, plan.problems)
    if further := Counter(each.reason for each in plan.without_surges):
        tally = ", ".join(f"{count} {reason}" for reason, count in further.most_common())
        out.heading("Without replacements first", f", as in `kubectl drain`: also {tally}")
        for reason in further:
            out.paragraph(
                f"{reason}: {pods_of([e for e in plan.without_surges if e.reason == reason])}",
                indent=2,
                hanging=2,
            )
    show_warnings(out, plan.warnings)
    needs = [f"The drain needs {' '.join(plan.missing_flags)}."] if plan.missing_flags else []
    out.notes([*needs, *plan.notes])


def show_drain(out: Printer, result: DrainResult) -> None:
    show_skipped(out, result.remaining, "stays")
    for each in result.lost_volumes:
        out.paragraph(
            styled(f"{each.namespace}/{each.pod} has lost its emptyDir {each.volume}.", "yellow"), hanging=2
        )
    out.paragraph(styled(result.summary(), "bold green" if result.succeeded else "bold red"))
    if result.cordoned:
        out.paragraph(
            f"Still cordoned; to undo that: kubectl uncordon {' '.join(result.cordoned)}", hanging=2
        )
