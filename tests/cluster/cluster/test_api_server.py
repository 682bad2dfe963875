"""Tests that restart or reconfigure the API server, and so have a sandbox to themselves."""

import pytest

from tests.support.builders import piled, policy
from tests.support.commands import error_line, outcomes
from tests.support.proxy import Proxy
from tests.support.witness import Witness


# Without its cache a restarted server replays etcd's history, so the witness misses nothing.
@pytest.mark.api_server("--watch-cache=false")
def test_a_run_survives_a_restart_of_the_api_server(bare_cluster):
    cluster = bare_cluster
    cluster.install_operator()
    for strategy, trigger in (("Surge", b"handed-over"), ("ScaleCycle", b"scaled-down")):
        cluster.arrange(*piled(apps=4, cpu="400m"))
        replicas, stopped = cluster.replicas(), []

        def stop_server(request, trigger=trigger, stopped=stopped):
            if request.is_move_step and trigger in request.body and not stopped:
                cluster.sandbox.processes.stop("kube-apiserver")
                stopped.append(request)

        with Proxy(cluster.sandbox, after=stop_server) as proxy, Witness(cluster.sandbox) as witness:
            cluster.add(policy(strategy=strategy))
            operator = cluster.operate(server=proxy.url)
            cluster.wait(lambda stopped=stopped: stopped, "a move to be under way")
            cluster.sandbox.start_api_server()
            cluster.await_condition("Balanced", "WithinTolerance")
            cluster.assert_whole(replicas)
            assert operator.poll() is None
        assert witness.emptied == []
        assert strategy == "ScaleCycle" or witness.dipped == []
        cluster.wipe()


@pytest.mark.api_server("--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
def test_under_owner_reference_enforcement_a_surge_can_be_undone_or_is_not_started(bare_cluster):
    cluster = bare_cluster
    cluster.install_operator()
    cluster.arrange(*piled(apps=1, cpu="1"))
    originals = cluster.pod_names()
    cluster.kubelet.hold()
    cluster.operate()
    cluster.add(policy(limits={"readyTimeout": "1s"}))

    with Witness(cluster.sandbox) as witness:
        (move,) = cluster.await_run()["moves"]
        assert move["outcome"] == "NotPermitted"
        assert "RBAC must grant delete on pods" in move["message"]
        # This would be enough to hand the pod over, but not to take it back.
        cluster.grant({"apiGroups": [""], "resources": ["pods"], "verbs": ["delete"]})
        (move,) = cluster.run_now("half")["moves"]
        assert move["outcome"] == "NotPermitted"
        assert "replicasets/finalizers" in move["message"]
    assert witness.arrived == []

    cluster.grant({"apiGroups": ["apps"], "resources": ["replicasets/finalizers"], "verbs": ["update"]})
    (move,) = cluster.run_now("all")["moves"]
    assert move["outcome"] == "NotReady"
    assert "undone, and the old pod stays" in move["message"]
    cluster.assert_whole({"app0": 2})
    assert cluster.pod_names() == originals


def test_without_the_crd_the_operator_says_so_and_apply_works(bare_cluster):
    cluster = bare_cluster
    cluster.arrange(*piled())
    assert "CRD is not installed" in error_line(cluster.cli("operator", code=1))
    assert "Using the default policy." in cluster.cli("plan").stderr
    assert outcomes(cluster.apply()) == ["Moved"] * 2
