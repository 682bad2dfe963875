"""Forecasts and drains a node in the sandbox, returns it, and shows the operator putting things right."""

import os
import shlex
import sys
from contextlib import redirect_stderr
from pathlib import Path

import msgspec

from kube_rebalancer.cli.commands.drain import DrainCommand
from kube_rebalancer.cli.demo.shop import HOLDS_DATA, RETURNED, shop_objects
from kube_rebalancer.cli.inputs import Inputs
from kube_rebalancer.cli.process import catching_signals
from kube_rebalancer.cluster.client.api import MERGE_PATCH
from kube_rebalancer.cluster.snapshot_reader import read_view
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.drain.request import DrainRequest
from kube_rebalancer.planning.output.plan import Plan
from kube_rebalancer.planning.output.summary import verdict
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.report import runs
from kube_rebalancer.report.plan_screen import show_advice, show_plan
from kube_rebalancer.report.text import Printer
from kube_rebalancer.run.result import RunResult
from kube_rebalancer.sandbox.admin import Admin
from kube_rebalancer.sandbox.control_plane import Sandbox

_POLICY: Json = {
    "apiVersion": names.API_VERSION,
    "kind": kinds.POLICY.name,
    "metadata": {"name": "demo", "annotations": {names.DRY_RUN: "true"}},
    # The defaults wait for minutes, as suits a real cluster.
    "spec": {"trigger": {"settle": "1s"}, "limits": {"minOverlap": "1s"}, "protect": {"minPodAge": "0s"}},
}
_POLICY_PATH = kinds.POLICY.path(name="demo")


def run_demo() -> None:
    out = Printer()
    out.heading("1. Starting a real Kubernetes control plane on loopback, and a small shop in it")
    out.paragraph("It has six services with emptyDir volumes, a database, and disruption budgets.")
    with Sandbox() as sandbox:
        admin = Admin(sandbox)
        _open_shop(admin)
        _show_loads(out, _plan_now(admin))

        out.heading(
            f"2. Draining {RETURNED}: first the forecast, and then each replacement before its old pod"
        )
        _drain(admin)
        admin.await_settled()

        out.heading(f"3. Returning {RETURNED}. Kubernetes leaves it empty")
        admin.uncordon([RETURNED])
        _show_loads(out, _plan_now(admin))

        out.heading("4. Starting the operator with a policy in dry-run. Its status.plan says:")
        admin.start_operator()
        admin.create([_POLICY])
        show_plan(out, msgspec.convert(_await_status(admin, "plan"), Plan), stored_policy="demo")

        out.heading("5. Ending the dry-run. Each replacement serves before the old pod goes")
        admin.api.write(
            "PATCH", _POLICY_PATH, {"metadata": {"annotations": {names.DRY_RUN: None}}}, MERGE_PATCH
        )
        result = msgspec.convert(_await_status(admin, "lastRun"), RunResult)
        for move in result.moves:
            runs.show_move_result(out, move)

        out.heading("6. The result")
        admin.await_settled()
        left = _plan_now(admin)
        _show_loads(out, left)
        runs.show_run(out, result)
        if not result.succeeded:
            raise RebalancerError(f"the run did not succeed: {result.message}")

        out.heading("7. What is left, and what would help")
        out.paragraph(verdict(left))
        show_advice(out, left, "demo")


def hold_open() -> None:
    """The same shop, for the commands of docs/first-run.md."""
    with Sandbox() as sandbox, catching_signals() as interrupt:
        admin = Admin(sandbox)
        _open_shop(admin)
        admin.create([{**_POLICY, "metadata": {"name": "demo"}}])
        programs = os.pathsep.join(map(str, (Path(sys.executable).parent, sandbox.programs)))
        print("# The practice cluster runs until you press Ctrl-C. In another terminal, paste this line:")
        settings = f"KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))} PATH={shlex.quote(programs)}"
        print(f'export {settings}{os.pathsep}"$PATH"', flush=True)
        interrupt.wait()


def _open_shop(admin: Admin) -> None:
    """The service that keeps uploads in an emptyDir starts on a node that is not to be drained."""
    objects = shop_objects()
    uploads = [each for each in objects if each["metadata"]["name"] == HOLDS_DATA]
    admin.create([each for each in objects if each["kind"] in ("Namespace", "Node")])
    admin.cordon([RETURNED])
    admin.create(uploads)
    admin.await_settled()
    admin.uncordon([RETURNED])
    admin.create(
        [each for each in objects if each["kind"] not in ("Namespace", "Node") and each not in uploads]
    )
    admin.install_operator()
    admin.await_settled()


def _drain(admin: Admin) -> None:
    inputs = Inputs(view=read_view(admin.api), policy=parse_policy(_POLICY), policy_title="")
    request = DrainRequest(node_names=[RETURNED], node_selector=None)
    with redirect_stderr(sys.stdout):
        DrainCommand(inputs=inputs, api=admin.api, request=request, confirmed=True).carry_out("table")


def _await_status(admin: Admin, field: str) -> Json:
    def status() -> Json:
        if words := admin.sandbox.processes.last_words("operator"):
            raise RebalancerError(f"the operator exited: {words}")
        return dict(admin.api.get(_POLICY_PATH).get("status", {}))

    admin.wait(lambda: field in status(), f"status.{field}")
    return dict(status()[field])


def _plan_now(admin: Admin) -> Plan:
    view = read_view(admin.api)
    return make_plan(view.snapshot, parse_policy(_POLICY).spec, Situation(now=view.taken_at))


def _show_loads(out: Printer, plan: Plan) -> None:
    rows = ((node.name, out.bar(node.before["cpu"]), out.bar(node.before["memory"])) for node in plan.nodes)
    out.table(("NODE", "CPU REQUESTED", "MEMORY REQUESTED"), rows)
    out.line(f"Imbalance: {plan.imbalance.before:g} points")
