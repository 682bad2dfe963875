"""What a run or a recovery did, as a person reads it in a terminal."""

from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.moves.recovery import Recovery
from kube_rebalancer.planning.plan import State
from kube_rebalancer.report.text import Printer, styled
from kube_rebalancer.run.result import Ending, MoveResult, RunResult


def show_move_result(out: Printer, result: MoveResult) -> None:
    style = "green" if result.outcome == Outcome.MOVED else "red" if result.outcome.failed else "yellow"
    out.paragraph(styled(result.summary(), style), hanging=2)


def show_run(out: Printer, result: RunResult) -> None:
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
