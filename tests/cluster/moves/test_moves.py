"""Moves that meet trouble: the workload changes under them, or the replacement never serves."""

import json
import signal

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node, piled, policy
from tests.support.commands import error_line, outcomes
from tests.support.proxy import Proxy
from tests.support.witness import Witness

COST = "controller.kubernetes.io/pod-deletion-cost"
WEB = kinds.DEPLOYMENT.path("default", "web")


@pytest.fixture
def surging(cluster):
    """`apply` in the middle of a Surge of one of web's two pods, whose replacement is not yet Ready."""
    cluster.arrange(node("a"), node("b"), deployment("web", "1", on={"a": 2}))
    cluster.kubelet.hold()
    originals = cluster.pod_names()
    process = cluster.start_apply()
    return process, cluster.await_surge("web"), originals


def test_when_replacements_never_become_ready_every_original_survives(cluster):
    cluster.arrange(*piled(apps=8, cpu="200m", annotations={COST: "7"}))
    originals, replicas = cluster.pod_names(), cluster.replicas()
    cluster.kubelet.hold()
    with Witness(cluster.sandbox) as witness:
        run = cluster.apply(code=1, limits={"readyTimeout": "1s", "maxConcurrent": 1})
    assert (run["result"], outcomes(run)) == ("TooManyFailures", ["NotReady"] * 3)
    assert "3 moves in a row failed" in run["message"]
    assert witness.dipped == []
    cluster.await_settled()
    assert (cluster.pod_names(), cluster.replicas(), cluster.handed_over()) == (originals, replicas, [])
    assert [each["metadata"]["annotations"] for each in cluster.pods()] == [{COST: "7"}] * 16


def test_undoing_removes_the_replacement_even_when_it_is_ready(cluster, surging):
    process, _, originals = surging
    process.kill()
    cluster.kubelet.release()
    cluster.wait(lambda: cluster.api.get(WEB)["status"].get("availableReplicas") == 2, "the replacement")
    cluster.expire_lease()
    preview = cluster.cli("recover", "--dry-run").stdout
    assert "return it to its ReplicaSet" in preview
    assert cluster.handed_over()
    cluster.cli("recover")
    cluster.assert_whole({"web": 2})
    assert cluster.pod_names() == originals
    assert cluster.cli("recover").stdout == "Nothing was left behind.\n"


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_undoes_the_move_and_frees_the_lease(cluster, surging, sign):
    process, _, originals = surging
    process.send_signal(sign)
    run = cluster.finish_apply(process, code=1)
    assert (run["result"], outcomes(run)) == ("Interrupted", ["Interrupted"])
    assert cluster.lease_holder() == ""
    cluster.assert_whole({"web": 2})
    assert cluster.pod_names() == originals


@pytest.mark.parametrize(
    "command", [["apply", "--yes", "--policy=-"], ["recover"]], ids=["a second apply", "recover"]
)
def test_another_writer_gives_way_to_an_apply_which_goes_on_undisturbed(cluster, surging, command):
    first, old, _ = surging
    pods, holder = cluster.pod_names(), cluster.lease_holder()
    refused = cluster.cli(*command, stdin=json.dumps(policy()), code=1)
    assert error_line(refused).endswith(f"is held by {holder}")
    assert (cluster.lease_holder(), cluster.pod_names()) == (holder, pods)
    assert [each["metadata"]["name"] for each in cluster.handed_over()] == [old["metadata"]["name"]]
    cluster.kubelet.release()
    assert outcomes(cluster.finish_apply(first)) == ["Moved"]
    cluster.assert_whole({"web": 2})


@pytest.mark.parametrize("replicas", [1, 3])
def test_scaling_a_deployment_mid_surge_undoes_the_surge(cluster, surging, replicas):
    with Witness(cluster.sandbox) as witness:
        cluster.scale("web", replicas)
        assert outcomes(cluster.finish_apply(surging[0])) == ["WorkloadChanged"]
        cluster.kubelet.release()
        cluster.assert_whole({"web": replicas})
    assert witness.fewest["web"] == min(replicas, 2)
    assert list(cluster.cooldowns()) == ["default/Deployment/web"]


def test_a_rollout_mid_surge_leaves_no_old_pod(cluster, surging):
    process, _, originals = surging
    cluster.kubectl("set", "image", "deployment/web", "app=example.invalid/app:2")
    assert outcomes(cluster.finish_apply(process)) == ["WorkloadChanged"]
    cluster.kubelet.release()
    cluster.assert_whole({"web": 2})
    assert not cluster.pod_names() & originals


@pytest.mark.parametrize("cascade", ["background", "foreground"])
def test_deleting_the_deployment_mid_surge_leaks_no_pod(cluster, surging, cascade):
    cluster.kubectl("delete", "deployment/web", f"--cascade={cascade}", "--wait=false")
    assert outcomes(cluster.finish_apply(surging[0])) == ["WorkloadChanged"]
    cluster.wait(lambda: not cluster.api.items(kinds.POD.path()), "the pods to go")


def test_with_a_sibling_evicted_our_eviction_waits_for_its_replacement_too(cluster, surging):
    process, old, originals = surging
    (ours,) = cluster.pod_names() - originals
    with Witness(cluster.sandbox) as witness:
        cluster.evict(
            next(
                each
                for each in cluster.pods()
                if each["metadata"]["name"] in originals - {old["metadata"]["name"]}
            )
        )
        cluster.wait(lambda: len(cluster.pod_names() - originals) == 2, "the sibling's replacement")
        cluster.set_status(
            kinds.POD, ours, {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        )
        cluster.kubelet.start_delay = 0
        cluster.await_words("cannot go yet: too few of the other replicas were available")
        assert cluster.api.get(WEB)["status"]["availableReplicas"] == 1
        assert old["metadata"]["name"] in cluster.pod_names()
        cluster.kubelet.release()
        assert outcomes(cluster.finish_apply(process))[0] == "Moved"
    assert witness.fewest["web"] == 1
    cluster.assert_whole({"web": 2})


def test_a_drain_takes_the_handed_over_pod_like_any_other(cluster, surging):
    process, old, _ = surging
    cluster.evict(old)
    cluster.kubelet.release()
    assert outcomes(cluster.finish_apply(process)) == ["Moved"]
    cluster.assert_whole({"web": 2})


@pytest.mark.parametrize("counts", [[5], [5, 1]], ids=["another count", "back to ours"])
def test_a_count_that_someone_sets_mid_cycle_stands(cluster, counts):
    cluster.arrange(node("a", "8"), node("b", "8"), deployment("web", "1", on={"a": 2}))

    def interfere(request):
        if request.is_move_step and b'"replicas": 1' in request.body:
            for count in counts:
                cluster.scale("web", count)

    with Proxy(cluster.sandbox, after=interfere) as proxy:
        run = cluster.finish_apply(cluster.start_apply(proxy.url, strategy="ScaleCycle"))
    assert outcomes(run) == ["WorkloadChanged"]
    cluster.assert_whole({"web": counts[-1]})
