"""The commands. Each imports what it needs when it runs."""

import atexit
import gc
import logging
import os
import sys
from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from kube_rebalancer import __version__
from kube_rebalancer.cli import options
from kube_rebalancer.cli.commands.convert import convert
from kube_rebalancer.cli.commands.drain_flags import KubectlSwitches, drain
from kube_rebalancer.cli.commands.maintain_flags import WithCommand, maintain
from kube_rebalancer.cli.commands.preflight import preflight
from kube_rebalancer.cli.commands.resilience import resilience
from kube_rebalancer.cli.options import (
    EXIT_FOUND,
    OUTPUT,
    DataOutput,
    LogFormat,
    Output,
    PlanOutput,
    source_of,
)
from kube_rebalancer.model.errors import InputError, RebalancerError

_BRIEF_COMMANDS = ("nodes", "plan", "explain", "resilience")

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)


@app.callback(invoke_without_command=True)
def root(
    call: typer.Context,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Drains Kubernetes nodes and rebalances the cluster, starting each replacement first."""
    if version or not call.invoked_subcommand:
        print(f"kube-rebalancer {__version__}" if version else call.get_help())
        raise typer.Exit
    if call.invoked_subcommand not in _BRIEF_COMMANDS:
        gc.enable()


@app.command()
def demo(
    practice: Annotated[
        bool, typer.Option("--practice", help="Only start the sandbox, and keep it for your own commands.")
    ] = False,
) -> None:
    """Watch a patch night in a local sandbox."""
    from kube_rebalancer.cli.demo.walkthrough import hold_open, run_demo

    if practice:
        hold_open()
    else:
        run_demo()


@app.command()
def nodes(
    call: typer.Context,
    output: Annotated[Output, OUTPUT] = Output.TABLE,
    policy: options.PolicyChoice = None,
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Show each node's capacity, what is reserved, and what pods request and use."""
    from kube_rebalancer.cli.output import emit
    from kube_rebalancer.model.kube import kinds
    from kube_rebalancer.planning.output.node_report import report_nodes
    from kube_rebalancer.report.nodes_screen import show_nodes

    inputs = source_of(call).gather(policy, (kinds.NODE, kinds.POD), any_will_do=True, with_usage=True)
    emit(report_nodes(inputs.view.snapshot, inputs.policy.spec, inputs.situation()), output, show_nodes)


@app.command()
def plan(
    call: typer.Context,
    output: Annotated[PlanOutput, OUTPUT] = PlanOutput.TABLE,
    policy: options.PolicyChoice = None,
    files: options.Files = None,
    example: options.Example = False,
    check: Annotated[bool, typer.Option("--check", help="Exit with 3 if there are moves.")] = False,
    namespaces: options.Namespaces = None,
    detail: options.Detail = False,
    no_advice: Annotated[bool, typer.Option("--no-advice", help="Do not try other policies.")] = False,
    steering: options.Steering = False,
    ignore_cooldowns: options.IgnoreCooldowns = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Show the moves that would restore the balance, and why the other pods stay."""
    from kube_rebalancer.cli.output import emit, write
    from kube_rebalancer.planning.planner import make_plan
    from kube_rebalancer.report.plan_screen import show_plan

    inputs = source_of(call).gather(policy)
    situation = inputs.situation(
        steering=steering, ignore_cooldowns=ignore_cooldowns, namespaces=namespaces or ()
    )
    if steering and inputs.api:
        from kube_rebalancer.cli.steering import live_steered_plan

        result = live_steered_plan(inputs.api, inputs, situation, advise=not no_advice)
    else:
        result = make_plan(inputs.view.snapshot, inputs.policy.spec, situation, advise=not no_advice)
    if output == PlanOutput.HTML:
        from kube_rebalancer.report.html import to_html

        write(
            to_html(
                result,
                policy=inputs.policy_title,
                taken_at=inputs.view.taken_at,
                stored_policy=inputs.stored_policy,
            )
        )
    else:
        emit(result, output, partial(show_plan, detail=detail, stored_policy=inputs.stored_policy))
    if check and result.moves:
        raise typer.Exit(EXIT_FOUND)


@app.command()
def explain(
    call: typer.Context,
    subject: Annotated[str, typer.Argument(metavar="NAMESPACE/POD|KIND/NAME")],
    namespace: Annotated[str | None, typer.Option("--namespace", "-n", help="That of KIND/NAME.")] = None,
    output: Annotated[Output, OUTPUT] = Output.TABLE,
    policy: options.PolicyChoice = None,
    files: options.Files = None,
    example: options.Example = False,
    steering: options.Steering = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Show why a pod, or each pod of a workload, fits a node or not, and whether it would be moved."""
    from kube_rebalancer.cli.object_lookup import find_named, split_name
    from kube_rebalancer.cli.output import emit
    from kube_rebalancer.planning.output.explain import Explainer
    from kube_rebalancer.report.explain_screen import show_explanation, show_workload

    prefix, name = split_name(subject)
    inputs = source_of(call).gather(policy)
    named = find_named(inputs.view.snapshot, prefix, name, namespace)
    explainer = Explainer(inputs.view.snapshot, inputs.policy.spec, inputs.situation(steering=steering))
    if named.workload:
        emit(explainer.explain_workload(named.namespace, named.workload, named.pods), output, show_workload)
    else:
        emit(explainer.explain_pod(named.pods[0]), output, show_explanation)


@app.command()
def apply(
    call: typer.Context,
    output: Annotated[Output, OUTPUT] = Output.TABLE,
    policy: options.PolicyChoice = None,
    yes: options.Yes = False,
    plan_file: Annotated[
        str | None,
        typer.Option("--plan", metavar="FILE", help="Make the moves of a saved plan, and no others."),
    ] = None,
    steering: options.Steering = False,
    namespaces: options.Namespaces = None,
    detail: options.Detail = False,
    wait: Annotated[
        str, typer.Option(metavar="DURATION", help="The longest to wait for pods that are too young to move.")
    ] = "5m",
    ignore_cooldowns: options.IgnoreCooldowns = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Rebalance once, with nothing installed in the cluster."""
    from kube_rebalancer.cli.commands.apply import Apply
    from kube_rebalancer.cli.steering import direct_steering
    from kube_rebalancer.files.saved import read_plan_file
    from kube_rebalancer.planning.review.saved_plan import check_cluster, parse_saved_plan

    longest_wait = options.duration("--wait", wait)
    if plan_file == "-" and (policy == "-" or not yes):
        other = "the policy" if policy == "-" else "your answer; add --yes, or name a file"
        raise InputError(f"standard input cannot hold both the plan and {other}")
    file = None if plan_file is None else read_plan_file(plan_file)
    saved = file and parse_saved_plan(file.json, file.place)
    inputs = source_of(call).gather(policy)
    assert inputs.api, "apply has no offline flags"
    if file and saved:
        check_cluster(saved, inputs.view.snapshot, file.place)
    applying = Apply(
        inputs=inputs,
        api=inputs.api,
        confirmed=yes,
        ignore_cooldowns=ignore_cooldowns,
        namespaces=namespaces or (),
        detail=detail,
        longest_wait=longest_wait,
        steering=direct_steering(inputs.api) if steering or (saved and saved.steering) else None,
    )
    if saved:
        applying.carry_out_saved(saved, output)
    else:
        applying.carry_out(output)


app.command(cls=KubectlSwitches)(drain)
app.command(cls=WithCommand)(maintain)
app.command()(resilience)


@app.command()
def snapshot(
    call: typer.Context,
    destination: Annotated[str, typer.Argument(metavar="[FILE]", help="Compressed if it ends in .gz.")] = "-",
    output: Annotated[DataOutput | None, OUTPUT] = None,
    policy: Annotated[
        str | None, typer.Option(metavar="FILE|NAME", help="Save the usage that it needs.")
    ] = None,
    files: options.Files = None,
    example: options.Example = False,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Save what planning needs, without env values, commands or unrelated annotations."""
    from kube_rebalancer.cli.commands.snapshot import save_snapshot

    save_snapshot(source_of(call), destination, output, policy)


app.command()(convert)
app.command()(preflight)


@app.command()
def recover(
    call: typer.Context,
    output: Annotated[Output, OUTPUT] = Output.TABLE,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Only list what would be undone.")] = False,
    stop_operator: Annotated[
        str | None,
        typer.Option(
            metavar="NAMESPACE/DEPLOYMENT", help="First scale the operator to zero, to uninstall it."
        ),
    ] = None,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Undo whatever an interrupted run left behind."""
    from kube_rebalancer.cli.commands.recover import recover_cluster

    recover_cluster(source_of(call), output=output, dry_run=dry_run, stop_operator=stop_operator)


@app.command()
def operator(
    call: typer.Context,
    health_addr: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve /healthz, /readyz and /metrics.")
    ] = None,
    webhook_addr: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Serve /evict and /steer.")
    ] = None,
    webhook_cert_dir: Annotated[
        Path | None, typer.Option(metavar="DIR", help="Holds tls.crt and tls.key.")
    ] = None,
    steering: Annotated[
        bool | None,
        typer.Option(
            "--steering/--no-steering", help="Steer with no webhook, by creating pods; or not at all."
        ),
    ] = None,
    log_format: Annotated[LogFormat, typer.Option(help="One JSON object a line, or text.")] = LogFormat.TEXT,
    kubeconfig: options.Kubeconfig = None,
    context: options.Context = None,
    state_namespace: options.StateNamespace = None,
) -> None:
    """Watch the nodes, and carry out the cluster's RebalancePolicies."""
    from kube_rebalancer.operator.memory import choose_allocator

    choose_allocator()

    from kube_rebalancer.cli.process import catching_signals, start_logging
    from kube_rebalancer.operator.main import Endpoints, operate

    start_logging(as_json=log_format == LogFormat.JSON)
    endpoints = Endpoints.parse(health_addr, webhook_addr, webhook_cert_dir)
    api = source_of(call).connect()
    with catching_signals() as interrupt:
        operate(api, endpoints, interrupt, direct_steering=steering)


def main() -> None:
    # What a brief command imports and reads lives until it ends, so collecting only costs time, at exit too.
    gc.disable()
    atexit.register(gc.freeze)
    # Our matrices are tiny, and a BLAS thread for each core would cost time and memory.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    logging.getLogger().addHandler(logging.NullHandler())
    sys.stdout.reconfigure(errors="backslashreplace")  # type: ignore[union-attr]
    name = "kubectl rebalance" if Path(sys.argv[0]).stem == "kubectl-rebalance" else "kube-rebalancer"
    try:
        sys.exit(app(standalone_mode=False, prog_name=name))
    except RebalancerError as error:
        _fail(str(error), error.exit_code)
    except typer.TyperException as error:
        _fail(f"{error.format_message().rstrip('.')}; see --help", InputError.exit_code)
    except (KeyboardInterrupt, typer.Abort):
        _fail("interrupted", 130)


def _fail(message: str, exit_code: int) -> None:
    from kube_rebalancer.report.text import plain

    print(f"error: {plain(message)}", file=sys.stderr)
    sys.exit(exit_code)
