"""The flags of `maintain`, most of which are those of `drain`."""

import shutil
from enum import StrEnum
from functools import partial
from typing import Annotated, Any

import typer

from kube_rebalancer.cli import options
from kube_rebalancer.cli.commands import drain_flags as flags
from kube_rebalancer.cli.options import EXIT_FOUND, OUTPUT, PlanOutput, source_of
from kube_rebalancer.model.errors import InputError, RebalancerError, quoted


class WaitFor(StrEnum):
    REBOOT = "reboot"
    EXIT = "exit"


class WithCommand(flags.KubectlSwitches):
    """What follows `--` is the user's command, and none of our business."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        end = args.index("--") if "--" in args else len(args)
        ctx.meta["command"] = args[end + 1 :]
        return super().parse_args(ctx, args[:end])


def maintain(
    call: typer.Context,
    nodes: Annotated[list[str] | None, typer.Argument(metavar="NODE... -- COMMAND [ARG...]")] = None,
    selector: flags.NodeSelector = None,
    every_node: Annotated[bool, typer.Option("--all", help="Every node, in place of names.")] = False,
    max_unavailable: Annotated[str, typer.Option(metavar="N|P%", help="The most nodes in one wave.")] = "1",
    wait_for: Annotated[
        WaitFor, typer.Option(help="Whether a node is back only once it has rebooted.")
    ] = WaitFor.REBOOT,
    node_timeout: Annotated[
        str, typer.Option(metavar="DURATION", help="For the command, and again for its node's return.")
    ] = "30m",
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a maintenance that stopped.")] = False,
    rerun: Annotated[
        bool | None,
        typer.Option("--rerun/--no-rerun", help="With --resume, for a command that did not end well."),
    ] = None,
    abort: Annotated[bool, typer.Option("--abort", help="Take the marks of one off the nodes.")] = False,
    dry_run: flags.DryRun = False,
    check: flags.Check = False,
    fail_on: flags.FailOn = None,
    detail: flags.Detail = False,
    report: flags.Report = None,
    ignore_daemonsets: flags.IgnoreDaemonSets = False,
    delete_emptydir_data: flags.DeleteEmptyDirData = False,
    force: flags.Force = False,
    allow_pending: flags.AllowPending = False,
    ignore_cooldowns: flags.IgnoreCooldowns = False,
    pod_selector: flags.PodSelector = "",
    grace_period: flags.GracePeriod = -1,
    timeout: flags.Timeout = "1h",
    skip_wait_for_delete_timeout: flags.SkipWait = 0,
    yes: options.Yes = False,
    steering: options.Steering = False,
    output: Annotated[PlanOutput, OUTPUT] = PlanOutput.TABLE,
    policy: options.PolicyChoice = None,
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Drain each node, run a command for it, and wait for its return; then rebalance. Or forecast that."""
    from kube_rebalancer.cli.commands import maintenance_start
    from kube_rebalancer.cli.commands.maintain import Maintain
    from kube_rebalancer.cli.output import emit, write
    from kube_rebalancer.model.kube.kinds import DRAIN_KINDS
    from kube_rebalancer.report import html
    from kube_rebalancer.report.maintenance_screen import show_maintenance, show_maintenance_plan
    from kube_rebalancer.run.maintenance.wave import Procedure

    command: list[str] = call.meta["command"]
    choices = sum(map(bool, (nodes, selector and selector.strip(), every_node)))
    if abort:
        if choices or resume or dry_run or command or files or example:
            raise InputError("--abort stands alone")
        maintenance_start.abort(source_of(call).connect())
        return
    if choices != 1 and not (resume and not choices):
        raise InputError("name the nodes, or give --selector or --all, and only one of these")
    if rerun is not None and not resume:
        raise InputError("--rerun and --no-rerun need --resume")
    if not (dry_run or command):
        raise InputError("give the command for each node after --, such as: -- sh -c 'ssh \"$NODE\" ./patch'")
    if not dry_run and not shutil.which(command[0]):
        raise InputError(f"there is no program {quoted(command[0])}; the command runs with no shell")
    request, severities = flags.request_of(call), flags.severities_of(call)
    selection = maintenance_start.Selection.parse(request, max_unavailable, resume=resume)
    if not (node_span := options.duration("--node-timeout", node_timeout)):
        raise InputError("--node-timeout must be above 0s")
    inputs = source_of(call).gather(policy, DRAIN_KINDS, any_will_do=True)
    if dry_run:
        plan, _ = selection.plan(inputs, request, steering=steering)
        if output == PlanOutput.HTML:
            write(html.maintenance_page(plan, taken_at=inputs.view.taken_at))
        else:
            emit(plan, output, partial(show_maintenance_plan, detail=detail))
        raise typer.Exit(EXIT_FOUND if check and plan.fails(severities) else 0)
    procedure = Procedure(
        command=command,
        awaits_reboot=wait_for == WaitFor.REBOOT,
        node_timeout=node_span,
        ready_timeout=inputs.policy.spec.limits.ready_timeout,
    )
    drain = flags.command_of(call, inputs, request)
    result = Maintain(drain=drain, selection=selection, procedure=procedure, rerun=rerun).carry_out()
    if output == PlanOutput.HTML:
        write(html.account_page(result))
    else:
        emit(result, output, show_maintenance)
    if report:
        flags.save_report(report, html.account_page(result))
    if not result.succeeded:
        raise RebalancerError(result.message)
