import os
from contextlib import ExitStack

import pytest

from kube_rebalancer.sandbox.binaries import DEFAULT_VERSION
from kube_rebalancer.sandbox.control_plane import Sandbox
from kube_rebalancer.sandbox.processes import isolated_environment
from tests.support.cluster import Cluster
from tests.support.fake.commands import Driven
from tests.support.forking import start_forked
from tests.support.stubs import StubApi

# Several control planes share a few cores. Without these, a good part of their time goes to
# collecting garbage and to threads that look for work.
os.environ.setdefault("GOGC", "400")
os.environ.setdefault("GOMAXPROCS", "1")
os.environ.setdefault("GODEBUG", "gcshrinkstackoff=1")
# Queuing costs the API server time on each request. The bare clusters and the demo keep it on.
NO_FAIR_QUEUING = ["--enable-priority-and-fairness=false"]


def pytest_addoption(parser):
    parser.addoption("--kubernetes", default=DEFAULT_VERSION, help="the sandbox's version")
    parser.addoption("--kills", type=int, default=2, help="random kills of the operator")
    parser.addoption("--faults", type=int, default=1, help="random faults for each way of moving")
    parser.addoption("--drain-faults", type=int, default=2, help="drains with faults, for each drainer")
    parser.addoption("--nights", type=int, default=1, help="patch nights to kill and resume")
    parser.addoption("--oracle-pods", type=int, default=200, help="pods to check against the real scheduler")
    parser.addoption("--drains", type=int, default=3, help="clusters to drain, or to take nodes from")
    parser.addoption("--first-seed", type=int, default=0, help="of the oracle's clusters, and the faults")


def pytest_collection_modifyitems(items):
    """Long tests go first and those with no sandbox last, so that all workers end together."""

    def turn(item):
        if "bare_cluster" in item.fixturenames:
            return 0
        if item.get_closest_marker("early"):
            return 2 if "cluster" in item.fixturenames else 1
        return 3 if "cluster" in item.fixturenames else 4

    items.sort(key=turn)


@pytest.fixture(autouse=True)
def _no_ambient_cluster(request, monkeypatch, shared_cluster):
    monkeypatch.setenv("KUBECONFIG", "/dev/null")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)
    if "cluster" not in request.fixturenames:
        shared_cluster.stop()


@pytest.fixture
def no_ambient_proxy(monkeypatch):
    """Not for every test: those that install or download may need the proxy."""
    for name in [each for each in os.environ if each.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


@pytest.fixture
def stub():
    with StubApi() as server:
        yield server


@pytest.fixture
def world_of(capsys):
    """Builds a cluster in memory from objects."""
    with ExitStack() as ending:

        def build(*objects):
            world = Driven(capsys, *objects)
            ending.callback(world.clock.end)
            return world

        yield build


class ForkingCluster(Cluster):
    """Not for the benchmarks, which measure start-up and memory as well."""

    def start_command(self, name, *arguments):
        processes = self.sandbox.processes
        processes.stop(name)
        return processes.adopt(name, start_forked(arguments, processes.log_of(name), isolated_environment()))


class SharedCluster:
    """A worker's sandbox. It is started on demand, and kept for as long as one test after another uses it."""

    def __init__(self, version):
        self.version = version
        self.cluster = None

    def get(self):
        if self.cluster is None:
            self.cluster = ForkingCluster(Sandbox(self.version, NO_FAIR_QUEUING).__enter__())
            self.cluster.install_operator()
        return self.cluster

    def stop(self):
        if self.cluster:
            self.cluster.sandbox.__exit__()
            self.cluster = None


@pytest.fixture(scope="session")
def shared_cluster(pytestconfig):
    shared = SharedCluster(pytestconfig.getoption("--kubernetes"))
    yield shared
    shared.stop()


@pytest.fixture
def cluster(shared_cluster):
    """An empty cluster, with deploy/install.yaml applied."""
    cluster = shared_cluster.get()
    yield cluster
    cluster.print_operator_logs()
    cluster.wipe()


@pytest.fixture
def bare_cluster(request, pytestconfig):
    """A cluster with nothing of ours in it, which the test may reconfigure."""
    marker = request.node.get_closest_marker("api_server")
    with Sandbox(pytestconfig.getoption("--kubernetes"), marker.args if marker else ()) as sandbox:
        cluster = ForkingCluster(sandbox)
        yield cluster
        cluster.print_operator_logs()
