from concurrent.futures import ThreadPoolExecutor

import pytest

from kube_rebalancer.sandbox.binaries import DEFAULT_VERSION
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.cluster import Cluster
from tests.support.installations import install_all


def pytest_addoption(parser):
    parser.addoption("--kubernetes", default=DEFAULT_VERSION, help="the sandbox's version")
    parser.addoption("--kills", type=int, default=4, help="random kills of the operator")
    parser.addoption("--faults", type=int, default=1, help="random faults for each way of moving")
    parser.addoption("--oracle-pods", type=int, default=400, help="pods to check against the real scheduler")
    parser.addoption("--first-seed", type=int, default=0, help="of the oracle's clusters, and the faults")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """One worker takes every test that needs a sandbox, and the other takes the rest."""
    for item in items:
        item.add_marker(
            pytest.mark.xdist_group("sandbox" if "shared_cluster" in item.fixturenames else "offline")
        )
    # Those that stop the shared sandbox go last, so that it is started only once.
    items.sort(key=lambda item: "cluster" not in item.fixturenames)


@pytest.fixture(autouse=True)
def _no_ambient_cluster(monkeypatch):
    monkeypatch.setenv("KUBECONFIG", "/dev/null")
    monkeypatch.delenv("KUBERNETES_SERVICE_HOST", raising=False)


class SharedCluster:
    """One sandbox at a time: a test that needs its own stops the shared one first."""

    def __init__(self, version):
        self.version = version
        self.cluster = None

    def get(self):
        if self.cluster is None:
            self.cluster = Cluster(Sandbox(self.version).__enter__())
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


@pytest.fixture(scope="session")
def installations(request, tmp_path_factory):
    """A future. Installing takes minutes, so it goes on while other tests wait for pods."""
    if not any("test_installation" in item.nodeid for item in request.session.items):
        yield None
        return
    with ThreadPoolExecutor(1) as installer:
        yield installer.submit(install_all, tmp_path_factory.mktemp("installations"))


@pytest.fixture
def cluster(shared_cluster, installations):
    """An empty cluster, with deploy/install.yaml applied."""
    cluster = shared_cluster.get()
    yield cluster
    cluster.print_operator_logs()
    cluster.wipe()


@pytest.fixture
def bare_cluster(shared_cluster):
    """A cluster with nothing of ours in it, which the test may reconfigure."""
    shared_cluster.stop()
    with Sandbox(shared_cluster.version) as sandbox:
        cluster = Cluster(sandbox)
        yield cluster
        cluster.print_operator_logs()
