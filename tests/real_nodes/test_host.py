"""Real nodes leave nothing on the machine."""

import subprocess
import sys
from pathlib import Path

import pytest

from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.sandbox.processes import isolated_environment, poll_until
from tests.support.commands import ROOT, run
from tests.support.real import hosts

HOLD_OPEN = """
import signal
from tests.support.real.cluster import RealCluster, server
from tests.support.real.hosts import shell
from tests.support.real.sandbox import RealSandbox
with RealSandbox(nodes=1) as sandbox:
    RealCluster(sandbox).start_on("node-1", *server("web", 1))
    routes = shell("ip route") + sandbox.nodes["node-1"].shell("ip route")
    print(sandbox.folder.name, "default" in routes, flush=True)
    signal.pause()
"""


def machine():
    settings = [Path("/proc/sys", each).read_text() for each in ("vm/overcommit_memory", "kernel/panic")]
    links = run("ip", "-brief", "link", env={"PATH": hosts.PATH}).stdout
    return (
        settings,
        links,
        Path("/proc/mounts").read_text(),
        sorted(Path("/sys/fs/cgroup").rglob("kube-reb*")),
    )


def test_they_have_no_route_out_and_a_kill_leaves_no_process_cgroup_mount_link_or_file(tmp_path):
    before, environment = machine(), {**isolated_environment(), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [sys.executable, "-c", HOLD_OPEN], cwd=ROOT, env=environment, stdout=subprocess.PIPE, text=True
    ) as owner:
        folder, has_route_out = owner.stdout.readline().split()
        assert machine() != before
        owner.kill()
    assert has_route_out == "False"
    # A cgroup can be removed only once its last process has ended.
    assert poll_until(lambda: machine() == before and not list(tmp_path.iterdir()), 60)
    assert folder not in run("ps", "-eo", "args").stdout


def test_what_the_machine_lacks_is_named(monkeypatch):
    monkeypatch.setattr(hosts.os, "geteuid", lambda: 1000)
    monkeypatch.setattr(hosts, "_own_cgroups", lambda: {"": "/"})
    with pytest.raises(RebalancerError, match="real nodes need root; and cgroup v1"):
        hosts.require_support()
