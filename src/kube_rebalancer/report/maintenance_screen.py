"""A maintenance's forecast and its result, as a person reads them in a terminal."""

from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.planning.drain.problems import gravest_first
from kube_rebalancer.planning.maintenance.night import MaintenancePlan, Prospect
from kube_rebalancer.report.drain_screen import show_ending, show_moves
from kube_rebalancer.report.grouping import strategies_of
from kube_rebalancer.report.problems import show_by_cause
from kube_rebalancer.report.text import Printer, styled
from kube_rebalancer.run.maintenance.result import MaintenanceResult

_MOST_WAVES, _MOST_CAUSES, _MOST_WARNINGS = 12, 3, 2


def suffering(plan: MaintenancePlan) -> dict[str, list[Prospect]]:
    """By what they suffer."""
    dipping = [each for each in plan.workloads if each.fewest_ready < each.ready and each.kind != "Job"]
    groups = {
        "Down while they restart": [each for each in dipping if not each.fewest_ready],
        "Short of a replica for a while": [each for each in dipping if each.fewest_ready],
    }
    return {title: each for title, each in groups.items() if each}


def show_maintenance_plan(out: Printer, plan: MaintenancePlan, *, detail: bool = False) -> None:
    out.paragraph(
        styled(plan.verdict(), "bold yellow" if plan.problems or plan.missing_flags else "bold green")
    )
    show_by_cause(
        out, "Problems", sorted(plan.problems, key=gravest_first), most=None if detail else _MOST_CAUSES
    )
    show_by_cause(out, "Warnings", plan.warnings, most=None if detail else _MOST_WARNINGS)
    steps = [(f"Wave {number}", ", ".join(e.nodes), e.moves) for number, e in enumerate(plan.waves, 1)]
    last = [("Rebalance", "", plan.rebalance)] * bool(plan.rebalance)
    if detail:
        for title, nodes, moves in (*steps, *last):
            show_moves(out, moves, heading=f"{title} {nodes}")
    else:
        rows = [
            (
                title,
                a_few(nodes.split(", "), 3),
                f"{counted(len(moves), 'pod')}, {strategies_of(moves)}" if moves else "none",
            )
            for title, nodes, moves in (*steps[:_MOST_WAVES], *last)
        ]
        out.line()
        out.table(("STEP", "NODES", "MOVES"), rows, indent=2)
        if rest := len(steps[_MOST_WAVES:]):
            out.paragraph(f"and {counted(rest, 'more wave')}; `--detail` shows each", indent=2)
    most = len(plan.workloads) if detail else 5
    harm = [
        f"{k}: {a_few([f'{e.namespace}/{e.name}' for e in hit], most)}." for k, hit in suffering(plan).items()
    ]
    needs = [f"It needs {' '.join(plan.missing_flags)}."] * bool(plan.missing_flags)
    out.notes([*(harm or ["No workload is short of a replica at any time."]), *needs, *plan.notes])


def show_maintenance(out: Printer, result: MaintenanceResult) -> None:
    show_ending(out, result, result.workloads)
