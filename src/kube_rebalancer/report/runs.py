"""What a run or a recovery did, as a person reads it in a terminal."""

from kube_rebalancer.model.values.words import counted
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.moves.recovery import Recovery
from kube_rebalancer.planning.output.plan import Skipped, State
from kube_rebalancer.planning.review.reviewed_steps import Outlook
from kube_rebalancer.planning.review.saved_plan import SavedPlan
from kube_rebalancer.report.plan_detail import show_every_move
from kube_rebalancer.report.text import Printer, styled
from kube_rebalancer.run.result import Ending, MoveResult, RunResult


def show_move_result(out: Printer, result: MoveResult) -> None:
    style = "green" if result.outcome == Outcome.MOVED else "red" if result.outcome.failed else "yellow"
    out.paragraph(styled(result.summary(), style), hanging=2)


def show_skipped(out: Printer, skipped: list[Skipped], verb: str = "is skipped") -> None:
    for each in skipped:
        line = f"{each.namespace}/{each.pod} on {each.node} {verb}: {each.reason}: {each.message}"
        out.paragraph(styled(line, "yellow"), hanging=2)


def show_outlook(out: Printer, plan: SavedPlan, outlook: Outlook) -> None:
    before, after = outlook.imbalance.before, outlook.imbalance.after
    holding = f"{len(outlook.holding)} of its {counted(plan.move_count, 'move')} can be made now"
    effect = (
        f", which would take the imbalance from {before:g} to {after:g} points" if outlook.holding else ""
    )
    out.paragraph(styled(f"Plan {plan.id}: {holding}{effect}.", "bold cyan"))
    show_every_move(out, outlook.holding, plan.id)


def show_run(out: Printer, result: RunResult) -> None:
    show_skipped(out, result.skipped)
    settled = result.result == Ending.COMPLETED and result.state != State.BLOCKED
    colour = "red" if not result.succeeded else "green" if settled else "yellow"
    out.paragraph(styled(result.summary(), f"bold {colour}"))


def show_recovery(out: Printer, recovery: Recovery) -> None:
    if not recovery.leftovers:
        out.line("Nothing was left behind.")
        return
    done = "would" if recovery.dry_run else "done"
    rows = (
        (each.kind, f"{each.namespace}/{each.name}", each.action, each.error or done)
        for each in recovery.leftovers
    )
    out.table(("KIND", "NAME", "ACTION", "RESULT"), rows)
