"""Moves under a real Argo CD, with self-heal and prune."""

from contextlib import contextmanager

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.argo_cd import APPLICATION, NAMESPACE, ArgoCd, shown
from tests.support.builders import deployment, node, piled, policy, resource
from tests.support.charts import CHART, enable_direct_steering
from tests.support.commands import outcomes, reasons
from tests.support.drainers import guard, start_kubectl_drain
from tests.support.recording import Recording
from tests.support.releases import HOME, VALUES
from tests.support.witness import Witness

REPLICAS = {"sole": 1, "web": 3}
WORKLOADS = [deployment(app, own={"replicas": count}) for app, count in REPLICAS.items()]


@pytest.fixture
def cluster(bare_cluster):
    bare_cluster.install_operator()
    return bare_cluster


@pytest.fixture
def argo(cluster, tmp_path_factory):
    """Its application's pods are all on a, and b is empty."""
    cluster.add(node("a"))
    argo = ArgoCd(cluster, tmp_path_factory.mktemp("argo"))
    argo.deploy(*WORKLOADS)
    cluster.add(node("b"))
    return argo


@contextmanager
def undisturbed(cluster, argo):
    """Argo CD finds nothing to sync or prune, and no workload dips. The set gains each health shown."""
    healths, last_sync = set(), argo.status()["operationState"]
    with (
        Recording(cluster.sandbox, APPLICATION.path(NAMESPACE)) as recording,
        Witness(cluster.sandbox) as witness,
    ):
        yield healths
        cluster.assert_whole(REPLICAS)
        argo.await_shown("Synced", "Healthy")
        assert argo.refresh() == ("Synced", "Healthy")
    for application in (state["shop"] for state in recording.states):
        status = application["status"]
        assert (shown(status)[0], status.get("conditions")) == ("Synced", None)
        assert (application.get("operation"), status["operationState"]) == (None, last_sync)
        assert {each["kind"] for each in status["resources"]} <= {"Deployment", "RebalancePolicy"}
        healths.add(shown(status)[1])
    assert witness.dipped == witness.written == []
    assert {place for _, place in witness.removed} == {"a"}


def look_in_mid_surge(cluster, argo, health):
    """The replacement is kept from starting until Argo CD has seen the extra pod."""
    cluster.wait(lambda: cluster.layout()["b"], "a replacement")
    argo.await_shown("Synced", health)
    assert argo.refresh() == ("Synced", health)
    assert cluster.layout()["a"] == sum(REPLICAS.values())
    cluster.kubelet.release()


@pytest.mark.parametrize("steered", [False, True], ids=["default install", "direct steering"])
def test_a_rebalance_leaves_the_application_synced_and_nothing_is_pruned(cluster, argo, steered):
    argo.deploy(*WORKLOADS, policy())
    flags = [enable_direct_steering(cluster)] if steered else []
    cluster.kubelet.hold()
    with undisturbed(cluster, argo) as healths:
        cluster.operate(*flags)
        look_in_mid_surge(cluster, argo, "Healthy" if steered else "Progressing")
        assert outcomes(cluster.await_run()) == ["Moved"] * 2
        cluster.run_now()
    assert cluster.layout() == {"a": 2, "b": 2}
    assert healths == ({"Healthy"} if steered else {"Healthy", "Progressing"})


def test_a_guarded_drain_leaves_the_application_synced_and_nothing_is_pruned(cluster, argo, tmp_path):
    guard(cluster, tmp_path)
    cluster.kubelet.hold()
    with undisturbed(cluster, argo) as healths:
        draining = start_kubectl_drain(cluster, "a")
        look_in_mid_surge(cluster, argo, "Progressing")
        assert draining.wait(90) == 0
    assert (cluster.layout(), healths) == ({"b": 4}, {"Healthy", "Progressing"})


def test_scale_cycle_leaves_alone_the_counts_that_argo_cd_would_heal(cluster, argo):
    assert reasons(cluster.plan(strategy="ScaleCycle"), "web") == {"ReplicasOwned"}
    cluster.scale("web", 2)
    cluster.wait(lambda: cluster.replicas() == REPLICAS, "the self-heal")
    # Pruning is in force too, or the other tests would prove nothing about it.
    argo.deploy(WORKLOADS[1])
    cluster.wait(lambda: cluster.replicas() == {"web": 3}, "the pruning")


def test_argo_cd_installs_the_chart_without_running_its_uninstall_hook(bare_cluster, tmp_path):
    cluster, ours = bare_cluster, "kube-rebalancer"
    cluster.arrange(resource("v1", "Namespace", ours), HOME, *piled())
    argo = ArgoCd(cluster, tmp_path)
    with Recording(cluster.sandbox, kinds.Resource("Job", "batch/v1", "jobs").path(ours)) as jobs:
        argo.deploy_chart(CHART, ours, VALUES)
        last_sync = argo.status()["operationState"]
        cluster.operate()
        assert outcomes(cluster.await_run()) == ["Moved"] * 2
        assert argo.refresh() == ("Synced", "Healthy")
    assert (jobs.states, cluster.replicas()[ours], argo.status()["operationState"]) == ([{}], 2, last_sync)
