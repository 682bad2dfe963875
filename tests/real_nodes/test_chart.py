"""The built image, as the chart's pods on real nodes."""

import pytest

from kube_rebalancer.model import names
from kube_rebalancer.model.kube import kinds
from tests.support.builders import budget, policy
from tests.support.charts import CHART, NAMESPACE, helm
from tests.support.commands import ROOT, run
from tests.support.images import Image
from tests.support.real.cluster import WITHDRAWING, RealCluster, server
from tests.support.real.sandbox import RealSandbox
from tests.support.real.traffic import Traffic

pytestmark = pytest.mark.timeout(1800)


@pytest.fixture
def installed(pytestconfig, tmp_path):
    run(ROOT / "tests" / "neighbours" / "install-buildah")
    program, archive = helm(), tmp_path / "operator.tar"
    Image(pytestconfig.cache.mkdir("image")).save(archive, "example.invalid/kube-rebalancer:test")
    settings = (
        "image.repository=example.invalid/kube-rebalancer,image.tag=test",
        "guard.enabled=true,steering.enabled=true",
    )
    with RealSandbox() as sandbox:
        sandbox.load_image(archive)
        flags = [
            f"--kubeconfig={sandbox.kubeconfig}",
            f"--namespace={NAMESPACE}",
            "--create-namespace",
            "--wait",
        ]
        run(program, "install", "kube-rebalancer", CHART, *flags, *(f"--set={each}" for each in settings))
        yield RealCluster(sandbox)
        print(
            *(
                each
                for each in sandbox.processes.log_of("kube-apiserver").read_text().splitlines()
                if "failing open" in each
            ),
            sep="\n",
        )
        for host in sandbox.nodes.values():
            print(host.shell(f"tail -n 40 /var/log/pods/{NAMESPACE}_*/*/*.log || true"))


def test_the_operator_guards_the_drain_of_its_own_node_and_rebalances_afterwards(installed):
    cluster, apps = installed, ("one", "slow", "web")

    def leaders():
        found = cluster.api.items(kinds.POD.path(NAMESPACE), labelSelector=names.LEADER_LABEL)
        return [each["spec"]["nodeName"] for each in found]

    (node,) = cluster.until(leaders, "a leader")
    slow = server("slow", 1, probe=False, listens_after=3, cpu="300m")
    cluster.start_on(
        node,
        *server("one", 1, cpu="300m"),
        budget("one", minAvailable=1),
        *slow,
        *server("web", 3, cpu="200m"),
    )
    cluster.add(policy(evacuate={"when": ["Eviction"]}, trigger={"settle": "1h"}, **WITHDRAWING))
    cluster.await_condition("Guarding", "Armed")
    with Traffic(cluster, *apps) as traffic:
        cluster.kubectl("drain", node, "--timeout=180s")
        cluster.await_settled()
        assert node not in {*cluster.layout(), *leaders()}
        cluster.uncordon([node])
        cluster.patch(kinds.POLICY.path(name="test"), {"spec": {"trigger": {"settle": "2s"}}})
        run = cluster.await_run()
        cluster.await_settled()
    assert {(move["outcome"], move["certainty"]) for move in run["moves"]} == {("Moved", "Steered")}
    assert cluster.layout()[node] > 0
    assert (traffic.failures("new"), cluster.traces()) == ({}, [])
