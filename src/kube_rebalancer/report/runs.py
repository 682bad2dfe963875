"""What a run or a recovery did, as a person reads it in a terminal."""

from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.moves.recovery import Recovery
from kube_rebalancer.report.text import Printer, styled
from kube_rebalancer.run.result import MoveResult, RunResult


def show_move_result(out: Printer, result: MoveResult) -> None:
    style = "green" if result.outcome == Outcome.MOVED else "red" if result.outcome.failed else "yellow"
    out.line(styled(result.summary(), style))


def show_run(out: Printer, result: RunResult) -> None:
    out.line(styled(result.summary(), "bold green" if result.succeeded else "bold red"))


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
