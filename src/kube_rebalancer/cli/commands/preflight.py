"""The `preflight` command."""

from typing import Annotated

import typer

from kube_rebalancer.cli import options
from kube_rebalancer.cli.options import EXIT_FOUND, OUTPUT, Output, source_of


def preflight(
    call: typer.Context,
    output: Annotated[Output, OUTPUT] = Output.TABLE,
    policy: options.PolicyChoice = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Say what will work on this cluster, and how to cure the rest. Changes nothing."""
    from kube_rebalancer.cli.commands.preflight_inputs import survey_of
    from kube_rebalancer.cli.output import emit
    from kube_rebalancer.preflight.checks import run_checks
    from kube_rebalancer.preflight.result import Status
    from kube_rebalancer.report.preflight_screen import show_preflight

    result = run_checks(survey_of(source_of(call), policy))
    emit(result, output, show_preflight)
    if result.count(Status.FAILED):
        raise typer.Exit(EXIT_FOUND)
