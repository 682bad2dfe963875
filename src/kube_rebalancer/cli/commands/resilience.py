"""`resilience`: the sudden loss of each node and each zone."""

from functools import partial
from typing import Annotated

import typer

from kube_rebalancer.cli import options
from kube_rebalancer.cli.options import EXIT_FOUND, OUTPUT, PlanOutput, source_of


def resilience(
    call: typer.Context,
    output: Annotated[PlanOutput, OUTPUT] = PlanOutput.TABLE,
    files: options.Files = None,
    example: options.Example = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 3 if a pod would stay Pending.")] = False,
    detail: Annotated[bool, typer.Option("--detail", help="Show every loss that would do harm.")] = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Show which workloads would go down, and which pods stay Pending, if a node or a zone were lost."""
    from kube_rebalancer.cli.output import emit, write
    from kube_rebalancer.planning.resilience.failures import assess_resilience
    from kube_rebalancer.report.resilience_screen import show_resilience

    view, _ = source_of(call).read()
    result = assess_resilience(view.snapshot)
    if output == PlanOutput.HTML:
        from kube_rebalancer.report.html import resilience_page

        write(resilience_page(result, taken_at=view.taken_at))
    else:
        emit(result, output, partial(show_resilience, detail=detail))
    if check and any(each.pending for each in result.failures):
        raise typer.Exit(EXIT_FOUND)
