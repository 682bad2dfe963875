"""An earlier release from the repository's own history, and what Helm has installed."""

import sys

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.processes import free_ports
from tests.support.builders import node, policy, taint
from tests.support.charts import NAMESPACE, helm
from tests.support.commands import ROOT, run

# A policy of the chart's, and the operator's own pods on a node that is not balanced.
HOME = node("home", taints=[taint("system")], labels={"system": "true"})
VALUES = {
    "defaultPolicy": {"enabled": True, "name": "test", "dryRun": False, "spec": policy()["spec"]},
    "nodeSelector": {"system": "true"},
    "tolerations": [{"key": "system"}],
}


def check_out(commit, folder):
    folder.mkdir()
    archive = folder.with_suffix(".tar")
    done = run("git", "archive", f"--output={archive}", commit, cwd=ROOT, code=None)
    assert done.returncode == 0, (
        f"this test needs commit {commit}; in a shallow clone, run `git fetch --unshallow`\n{done.stderr}"
    )
    run("tar", "-xf", archive, "-C", folder)
    return folder


def run_helm(cluster, *arguments, **options):
    private = {
        f"HELM_{name}_HOME": str(cluster.sandbox.folder / "helm") for name in ("CACHE", "CONFIG", "DATA")
    }
    return run(helm(), *arguments, f"--kubeconfig={cluster.sandbox.kubeconfig}", env=private, **options)


def on_loopback(arguments, port):
    assert any(each.startswith("--health-addr=") for each in arguments)
    return [f"--health-addr=127.0.0.1:{port}" if "--health-addr=" in each else each for each in arguments]


def start_installed_operator(cluster, name, checkout):
    """The sandbox runs no containers, so this runs the Deployment's command, as its service account."""
    environment = {"PYTHONPATH": str(checkout / "src")}
    loaded = run(sys.executable, "-c", "import kube_rebalancer as k; print(k.__file__)", env=environment)
    assert loaded.stdout.startswith(environment["PYTHONPATH"])
    installed = cluster.api.get(kinds.DEPLOYMENT.path(NAMESPACE, "kube-rebalancer"))
    (container,) = installed["spec"]["template"]["spec"]["containers"]
    (cluster.operators[name],) = free_ports(1)
    arguments = on_loopback(container["args"], cluster.operators[name])
    command = [sys.executable, "-m", "kube_rebalancer", *arguments]
    return cluster.sandbox.processes.start(
        name, [*command, f"--kubeconfig={cluster.operator_kubeconfig()}"], environment
    )
