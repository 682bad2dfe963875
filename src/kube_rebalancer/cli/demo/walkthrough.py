"""A patch night in the sandbox, and the same cluster for the user's own commands."""

import os
import shlex
import sys
from contextlib import redirect_stderr
from datetime import timedelta
from pathlib import Path

from kube_rebalancer.cli.commands.drain import DrainCommand
from kube_rebalancer.cli.commands.maintain import Maintain
from kube_rebalancer.cli.commands.maintenance_start import Selection
from kube_rebalancer.cli.demo.shop import HOLDS_DATA, shop_objects
from kube_rebalancer.cli.inputs import Inputs
from kube_rebalancer.cli.process import catching_signals
from kube_rebalancer.cluster.snapshot_reader import read_view
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.moves.steering.direct_surge import DirectSteering
from kube_rebalancer.planning.drain.request import DrainRequest
from kube_rebalancer.planning.output.plan import Plan
from kube_rebalancer.planning.output.summary import verdict
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.report.maintenance_screen import show_maintenance
from kube_rebalancer.report.text import Printer
from kube_rebalancer.run.maintenance.result import MaintenanceResult
from kube_rebalancer.run.maintenance.wave import Procedure
from kube_rebalancer.sandbox.admin import Admin
from kube_rebalancer.sandbox.control_plane import Sandbox
from kube_rebalancer.sandbox.reboot import REBOOT, write_reboot_program

# The defaults wait for minutes, as suits a real cluster.
_POLICY: Json = {
    "apiVersion": names.API_VERSION,
    "kind": kinds.POLICY.name,
    "metadata": {"name": "demo"},
    "spec": {
        "allow": ["StatefulSets"],
        "limits": {"minOverlap": "1s", "cooldown": "0s"},
        "protect": {"minPodAge": "0s"},
    },
}


def run_demo() -> None:
    out = Printer()
    out.heading("1. Starting a real Kubernetes control plane on loopback, and a small shop in it")
    out.paragraph("It has five services with emptyDir volumes, a database, and disruption budgets.")
    with Sandbox() as sandbox:
        admin = Admin(sandbox)
        _open_shop(admin)
        _show_loads(out, _plan_now(admin))

        out.heading("2. Patch night", f": kube-rebalancer maintain --all --steering -- {REBOOT}")
        result = _maintain(admin)

        out.heading("3. The account")
        show_maintenance(out, result)
        if not result.succeeded:
            raise RebalancerError(f"the maintenance did not succeed: {result.message}")

        out.heading("4. The balance afterwards")
        admin.await_settled()
        _show_loads(out, left := _plan_now(admin))
        out.paragraph(verdict(left))


def hold_open() -> None:
    """The same shop, for the commands of docs/first-run.md."""
    with Sandbox() as sandbox, catching_signals() as interrupt:
        admin = Admin(sandbox)
        _open_shop(admin)
        folders = Path(sys.executable).parent, sandbox.programs, write_reboot_program(sandbox).parent
        programs = os.pathsep.join(map(str, folders))
        print("# The practice cluster runs until you press Ctrl-C. In another terminal, paste this line:")
        settings = f"KUBECONFIG={shlex.quote(str(sandbox.kubeconfig))} PATH={shlex.quote(programs)}"
        print(f'export {settings}{os.pathsep}"$PATH"', flush=True)
        interrupt.wait()


def _open_shop(admin: Admin) -> None:
    """Without the service that keeps uploads in an emptyDir, which no node could be drained of unharmed."""
    admin.install_operator()
    admin.create([*(each for each in shop_objects() if each["metadata"]["name"] != HOLDS_DATA), _POLICY])
    admin.await_settled()


def _maintain(admin: Admin) -> MaintenanceResult:
    policy, request = parse_policy(_POLICY), DrainRequest(node_names=(), node_selector=())
    inputs = Inputs(view=read_view(admin.api), policy=policy, policy_title="")
    drain = DrainCommand(
        inputs=inputs, api=admin.api, request=request, confirmed=True, steering=DirectSteering()
    )
    command, minute = [str(write_reboot_program(admin.sandbox))], timedelta(minutes=1)
    procedure = Procedure(command=command, awaits_reboot=True, node_timeout=minute, ready_timeout=minute)
    with redirect_stderr(sys.stdout):
        return Maintain(
            drain=drain, selection=Selection.parse(request, "1", resume=False), procedure=procedure
        ).carry_out()


def _plan_now(admin: Admin) -> Plan:
    view = read_view(admin.api)
    return make_plan(view.snapshot, parse_policy(_POLICY).spec, Situation(now=view.taken_at))


def _show_loads(out: Printer, plan: Plan) -> None:
    rows = ((node.name, out.bar(node.before["cpu"]), out.bar(node.before["memory"])) for node in plan.nodes)
    out.table(("NODE", "CPU REQUESTED", "MEMORY REQUESTED"), rows)
    out.line(f"Imbalance: {plan.imbalance.before:g} points")
