"""A drain's forecast and its result, as a person reads them in a terminal."""

from collections import Counter

from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.planning.drain.forecast import DrainPlan
from kube_rebalancer.planning.output.plan import PlannedMove
from kube_rebalancer.report.grouping import strategies_of
from kube_rebalancer.report.problems import pods_of, show_by_cause
from kube_rebalancer.report.runs import show_skipped
from kube_rebalancer.report.text import Printer, either, styled
from kube_rebalancer.run.chronicle import WorkloadAccount
from kube_rebalancer.run.maintenance.result import MaintenanceResult
from kube_rebalancer.run.sources.drain.result import DrainResult
from kube_rebalancer.scheduler.landing import Certainty

_MOST_CAUSES, _MOST_WARNINGS = 4, 2
_MOST_SHORT = 20
_LINES, _LINES_OF_A_CAUSE = 24, 4


def show_forecast(out: Printer, plan: DrainPlan, *, detail: bool = False) -> None:
    """On about one screen, with the gravest first."""
    out.paragraph(
        styled(plan.verdict(), "bold yellow" if plan.problems or plan.missing_flags else "bold green")
    )
    if plan.savings:
        named = [f"The spare nodes are {a_few(plan.nodes, len(plan.nodes) if detail else _MOST_SHORT)}."]
        out.notes([*named * (len(plan.nodes) > 3), *plan.savings.sentences()])
    show_by_cause(out, "Problems", plan.problems, most=None if detail else _MOST_CAUSES)
    show_by_cause(out, "Warnings", plan.warnings, most=None if detail else _MOST_WARNINGS)
    taken = _LINES_OF_A_CAUSE * (len(plan.problems) + len(plan.warnings))
    show_moves(out, plan.moves, listed=detail or len(plan.moves) + taken <= _LINES)
    if detail:
        show_by_cause(
            out, "Without replacements first, as in `kubectl drain`", plan.without_surges, most=None
        )
    elif further := Counter(each.reason for each in plan.without_surges):
        tally = ", ".join(f"{count} {reason}" for reason, count in further.most_common())
        out.heading("Without replacements first", f", as in `kubectl drain`: also {tally}")
        for reason in further if not plan.problems else ():
            alike = [each for each in plan.without_surges if each.reason == reason]
            out.paragraph(f"{reason}: {pods_of(alike)}", indent=2, hanging=2)
    needs = [f"The drain needs {' '.join(plan.missing_flags)}."] if plan.missing_flags else []
    out.notes([*needs, *plan.notes])


def show_moves(
    out: Printer, moves: list[PlannedMove], *, listed: bool = True, heading: str = "Moves"
) -> None:
    if moves and listed:
        out.heading(heading)
        rows = ((f"{each.namespace}/{each.pod}", each.strategy, destination_of(each)) for each in moves)
        out.table(("POD", "STRATEGY", "TO"), rows, indent=2)
    elif moves:
        out.heading(heading, f": {counted(len(moves), 'pod')}, {strategies_of(moves)}; `--detail` lists them")


def destination_of(move: PlannedMove) -> str:
    if move.certainty == Certainty.NEW_NODE:
        return "a new node"
    return "probably " * (move.certainty == Certainty.SAMPLED) + either(move.candidates or [move.to])


def show_drain(out: Printer, result: DrainResult) -> None:
    show_skipped(out, result.remaining, "stays")
    show_ending(out, result, result.account)
    if result.savings:
        out.paragraph(f"Free to be removed: {result.savings.summary()}.")


def show_ending(
    out: Printer, result: DrainResult | MaintenanceResult, account: list[WorkloadAccount]
) -> None:
    short = [each for each in account if each.shortages]
    rows = [
        (
            f"{each.namespace}/{each.name}",
            *(f"{n:g}" for n in (each.pods_replaced, each.seconds_short, each.seconds_down)),
        )
        for each in short[:_MOST_SHORT]
    ]
    if rows:
        out.table(("WORKLOAD", "PODS REPLACED", "SECONDS SHORT", "SECONDS DOWN"), rows)
    if rest := len(short[_MOST_SHORT:]):
        out.paragraph(f"and {rest} more that were short; `-o json` and `--report` have each")
    if spared := len(account) - len(short):
        out.paragraph(f"Never short of a replica: {counted(spared, 'workload')}.")
    if result.restarted_jobs:
        out.paragraph(f"Cut short, to start again: {a_few(result.restarted_jobs)}.", hanging=2)
    for each in result.lost_volumes:
        out.paragraph(
            styled(f"{each.namespace}/{each.pod} has lost its emptyDir {each.volume}.", "yellow"), hanging=2
        )
    out.paragraph(styled(result.summary(), "bold green" if result.succeeded else "bold red"))
    if result.cordoned:
        out.paragraph(
            f"Still cordoned; to undo that: kubectl uncordon {' '.join(result.cordoned)}", hanging=2
        )
