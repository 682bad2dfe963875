"""The flags of `drain`, which are kubectl's wherever they mean something here. `maintain` shares them."""

import os
from datetime import timedelta
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer
from typer.core import TyperCommand

from kube_rebalancer.cli import options
from kube_rebalancer.cli.options import EXIT_FOUND, OUTPUT, Output, source_of
from kube_rebalancer.model.errors import InputError, RebalancerError, quoted

if TYPE_CHECKING:
    from kube_rebalancer.cli.commands.drain import DrainCommand
    from kube_rebalancer.cli.inputs import Inputs
    from kube_rebalancer.planning.drain.request import DrainRequest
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

NodeSelector = Annotated[
    str | None, typer.Option("--selector", "-l", metavar="LABELS", help="The nodes, in place of names.")
]
DryRun = Annotated[bool, typer.Option("--dry-run", help="Only forecast it.")]
Check = Annotated[bool, typer.Option("--check", help="With --dry-run, exit 3 on a problem or a refusal.")]
FailOn = Annotated[
    list[str] | None,
    typer.Option(metavar="SEVERITY,...", help="With --check, only these count: Stuck, Loss, Outage."),
]
Detail = Annotated[bool, typer.Option("--detail", help="Show every move, problem and warning.")]
Report = Annotated[str | None, typer.Option(metavar="FILE.html", help="Save the account as a page.")]
IgnoreDaemonSets = Annotated[bool, typer.Option("--ignore-daemonsets", help="Leave the pods of DaemonSets.")]
DeleteEmptyDirData = Annotated[
    bool, typer.Option("--delete-emptydir-data", help="Also take pods whose emptyDir may hold data.")
]
Force = Annotated[
    bool, typer.Option("--force", help="Also take pods that nothing replaces, or whose Job would fail.")
]
AllowPending = Annotated[
    bool, typer.Option("--allow-pending", help="Accept that a workload has no replica that can start.")
]
IgnoreCooldowns = Annotated[
    bool, typer.Option("--ignore-cooldowns", help="Also use nodes on which a replacement has failed.")
]
PodSelector = Annotated[str, typer.Option(metavar="LABELS", help="Take only these pods.")]
GracePeriod = Annotated[int, typer.Option(metavar="SECONDS", help="If negative, each pod's own.")]
Timeout = Annotated[str, typer.Option(metavar="DURATION", help="For the drain of each node. 0s is none.")]
SkipWait = Annotated[
    int, typer.Option(metavar="SECONDS", help="Do not wait for pods that are overdue by this much.")
]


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
    selector: NodeSelector = None,
    spare: Annotated[
        bool, typer.Option("--spare", help="Choose the most nodes that the rest can do without.")
    ] = False,
    dry_run: DryRun = False,
    check: Check = False,
    fail_on: FailOn = None,
    detail: Detail = False,
    report: Report = None,
    ignore_daemonsets: IgnoreDaemonSets = False,
    delete_emptydir_data: DeleteEmptyDirData = False,
    force: Force = False,
    allow_pending: AllowPending = False,
    ignore_cooldowns: IgnoreCooldowns = False,
    pod_selector: PodSelector = "",
    grace_period: GracePeriod = -1,
    timeout: Timeout = "0s",
    skip_wait_for_delete_timeout: SkipWait = 0,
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
    from kube_rebalancer.cli.commands.drain import for_spare_nodes, forecast
    from kube_rebalancer.cli.output import emit
    from kube_rebalancer.model.kube.kinds import DRAIN_KINDS
    from kube_rebalancer.report.drain_screen import show_drain, show_forecast

    if spare and (nodes or pod_selector):
        raise InputError("--spare chooses whole nodes itself; to narrow its choice, give --selector")
    if (selector is not None or not spare) and bool(nodes) == bool(selector and selector.strip()):
        raise InputError("name the nodes or give --selector, and not both")
    if disable_eviction:
        raise InputError("--disable-eviction would override disruption budgets, which only kubectl does")
    request, severities = request_of(call), severities_of(call)
    inputs = source_of(call).gather(policy, DRAIN_KINDS, any_will_do=not spare)
    if spare:
        request = for_spare_nodes(inputs, request, steering=steering)
    if dry_run:
        plan = forecast(inputs, request, steering=steering)
        emit(plan, output, partial(show_forecast, detail=detail))
        raise typer.Exit(EXIT_FOUND if check and plan.fails(severities) else 0)
    result = command_of(call, inputs, request).carry_out()
    emit(result, output, show_drain)
    if report:
        from kube_rebalancer.report.html import account_page

        save_report(report, account_page(result))
    if not result.succeeded:
        raise RebalancerError(result.complaint())


def request_of(call: typer.Context) -> "DrainRequest":
    """Checks all the shared flags, so that none is found wrong once the cluster has been read."""
    from kube_rebalancer.model.values.selector_text import parse_selector
    from kube_rebalancer.planning.drain.request import DrainRequest

    given, overdue = call.params, call.params["skip_wait_for_delete_timeout"]
    if (given["check"] or given["files"] or given["example"]) and not given["dry_run"]:
        raise InputError("--check, -f and --example need --dry-run")
    if max(given["grace_period"], overdue) >= 2**31:
        raise InputError("--grace-period and --skip-wait-for-delete-timeout must be below 2147483648")
    if (report := given["report"]) is not None:
        path = Path(report)
        if given["dry_run"]:
            raise InputError("--report is for the account afterwards, which --dry-run has not")
        if os.path.isdir(path) or not os.access(path if os.path.exists(path) else path.parent, os.W_OK):  # noqa: PTH110, PTH112
            raise InputError(f"--report: {quoted(report)} cannot be written")
    options.duration("--timeout", given["timeout"])
    return DrainRequest(
        node_names=given["nodes"] or (),
        node_selector=None if given["nodes"] else parse_selector(given["selector"] or "").compile(),
        pod_selector=parse_selector(given["pod_selector"]).compile(),
        ignore_daemonsets=given["ignore_daemonsets"],
        delete_emptydir_data=given["delete_emptydir_data"],
        force=given["force"],
        allow_pending=given["allow_pending"],
        ignore_cooldowns=given["ignore_cooldowns"],
        skip_terminating_after=timedelta(seconds=max(overdue, 0)),
    )


def severities_of(call: typer.Context) -> "list[Severity]":
    from kube_rebalancer.planning.output.plan import Severity

    if (lists := call.params["fail_on"]) and not call.params["check"]:
        raise InputError("--fail-on needs --check")
    known = {each.lower(): each for each in Severity}
    words = [word.strip().lower() for word in ",".join(lists or known).split(",")]
    for word in (each for each in words if each not in known):
        raise InputError(f"--fail-on: {quoted(word)} is not one of {', '.join(Severity)}")
    return [known[word] for word in words]


def command_of(call: typer.Context, inputs: "Inputs", request: "DrainRequest") -> "DrainCommand":
    from kube_rebalancer.cli.commands.drain import DrainCommand
    from kube_rebalancer.cli.steering import direct_steering

    given = call.params
    assert inputs.api, "the offline flags need --dry-run"
    return DrainCommand(
        inputs=inputs,
        api=inputs.api,
        request=request,
        confirmed=given["yes"],
        steering=direct_steering(inputs.api) if given["steering"] else None,
        grace_period=given["grace_period"] if given["grace_period"] >= 0 else None,
        seconds_for_a_node=options.duration("--timeout", given["timeout"]).total_seconds(),
        detail=given["detail"],
    )


def save_report(path: str, page: bytes) -> None:
    try:
        Path(path).write_bytes(page)
    except OSError as error:
        raise RebalancerError(f"--report: {quoted(path)} could not be written: {error.strerror}") from None
