"""The flags of `drain`, which are kubectl's wherever they mean something here."""

from datetime import timedelta
from functools import partial
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from kube_rebalancer.cli import options
from kube_rebalancer.cli.options import EXIT_FOUND, OUTPUT, Output, source_of
from kube_rebalancer.model.errors import InputError, quoted

if TYPE_CHECKING:
    from kube_rebalancer.planning.output.plan import Severity

_SWITCHES = (
    "--dry-run",
    "--force",
    "--ignore-daemonsets",
    "--delete-emptydir-data",
    "--allow-pending",
    "--disable-eviction",
)
_SETTINGS = {"true": True, "client": True, "server": True, "false": False, "none": False}


class KubectlSwitches(TyperCommand):
    """kubectl's switches take a value, as in --force=true and --dry-run=server. The last one counts."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        words: list[str] = []
        for word in args:
            switch, _, setting = word.partition("=")
            if switch in _SWITCHES and setting in _SETTINGS:
                words = [each for each in words if each != switch] + [switch] * _SETTINGS[setting]
            else:
                words.append(word)
        return super().parse_args(ctx, words)


def drain(
    call: typer.Context,
    nodes: Annotated[list[str] | None, typer.Argument(metavar="NODE...")] = None,
    selector: Annotated[
        str | None, typer.Option("--selector", "-l", metavar="LABELS", help="The nodes, in place of names.")
    ] = None,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only forecast it.")] = False,
    check: Annotated[
        bool, typer.Option("--check", help="With --dry-run, exit 3 on a problem or a refusal.")
    ] = False,
    fail_on: Annotated[
        list[str] | None,
        typer.Option(metavar="SEVERITY,...", help="With --check, only these count: Stuck, Loss, Outage."),
    ] = None,
    detail: Annotated[bool, typer.Option("--detail", help="Show every move, problem and warning.")] = False,
    ignore_daemonsets: Annotated[
        bool, typer.Option("--ignore-daemonsets", help="Leave the pods of DaemonSets.")
    ] = False,
    delete_emptydir_data: Annotated[
        bool, typer.Option("--delete-emptydir-data", help="Also take pods whose emptyDir may hold data.")
    ] = False,
    force: Annotated[
        bool, typer.Option("--force", help="Also take pods that nothing replaces, or whose Job would fail.")
    ] = False,
    allow_pending: Annotated[
        bool, typer.Option("--allow-pending", help="Accept that a workload has no replica that can start.")
    ] = False,
    ignore_cooldowns: Annotated[
        bool, typer.Option("--ignore-cooldowns", help="Also use nodes on which a replacement has failed.")
    ] = False,
    pod_selector: Annotated[str, typer.Option(metavar="LABELS", help="Take only these pods.")] = "",
    grace_period: Annotated[int, typer.Option(metavar="SECONDS", help="If negative, each pod's own.")] = -1,
    timeout: Annotated[str, typer.Option(metavar="DURATION", help="For each node. 0s is none.")] = "0s",
    skip_wait_for_delete_timeout: Annotated[
        int, typer.Option(metavar="SECONDS", help="Do not wait for pods that are overdue by this much.")
    ] = 0,
    disable_eviction: Annotated[bool, typer.Option("--disable-eviction", hidden=True)] = False,
    chunk_size: Annotated[int, typer.Option(hidden=True)] = 500,
    yes: options.Yes = False,
    steering: options.Steering = False,
    output: Annotated[Output, OUTPUT] = Output.TABLE,
    policy: options.PolicyChoice = None,
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Cordon nodes and empty them, starting each replacement first. Or forecast that."""
    from kube_rebalancer.cli.commands.drain import DrainCommand, forecast
    from kube_rebalancer.cli.output import emit
    from kube_rebalancer.cli.steering import direct_steering
    from kube_rebalancer.model.kube.kinds import DRAIN_KINDS
    from kube_rebalancer.model.values.selector_text import parse_selector
    from kube_rebalancer.planning.drain.request import DrainRequest
    from kube_rebalancer.report.drain_screen import show_forecast

    if bool(nodes) == bool(selector and selector.strip()):
        raise InputError("name the nodes or give --selector, and not both")
    if disable_eviction:
        raise InputError("--disable-eviction would override disruption budgets, which only kubectl does")
    if (check or files or example) and not dry_run:
        raise InputError("--check, -f and --example need --dry-run")
    if fail_on is not None and not check:
        raise InputError("--fail-on needs --check")
    severities = _severities(fail_on)
    if max(grace_period, skip_wait_for_delete_timeout) >= 2**31:
        raise InputError("--grace-period and --skip-wait-for-delete-timeout must be below 2147483648")
    seconds = options.duration("--timeout", timeout).total_seconds()
    request = DrainRequest(
        node_names=nodes or (),
        node_selector=None if nodes else parse_selector(selector or "").compile(),
        pod_selector=parse_selector(pod_selector).compile(),
        ignore_daemonsets=ignore_daemonsets,
        delete_emptydir_data=delete_emptydir_data,
        force=force,
        allow_pending=allow_pending,
        ignore_cooldowns=ignore_cooldowns,
        skip_terminating_after=timedelta(seconds=max(skip_wait_for_delete_timeout, 0)),
    )
    inputs = source_of(call).gather(policy, DRAIN_KINDS, any_will_do=True)
    if dry_run or not inputs.api:
        plan = forecast(inputs, request, steering=steering)
        emit(plan, output, partial(show_forecast, detail=detail))
        raise typer.Exit(EXIT_FOUND if check and plan.fails(severities) else 0)
    DrainCommand(
        inputs=inputs,
        api=inputs.api,
        request=request,
        confirmed=yes,
        steering=direct_steering(inputs.api) if steering else None,
        grace_period=grace_period if grace_period >= 0 else None,
        seconds_for_a_node=seconds,
        detail=detail,
    ).carry_out(output)


def _severities(lists: list[str] | None) -> "list[Severity]":
    from kube_rebalancer.planning.output.plan import Severity

    known = {each.lower(): each for each in Severity}
    words = [word.strip().lower() for word in ",".join(lists or known).split(",")]
    for word in (each for each in words if each not in known):
        raise InputError(f"--fail-on: {quoted(word)} is not one of {', '.join(Severity)}")
    return [known[word] for word in words]
