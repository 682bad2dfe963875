"""A move marks a running pod with annotations alone, and recovery finds those without reading every pod."""

import json

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import OURS, deployment, node, piled, policy
from tests.support.charts import enable_direct_steering
from tests.support.commands import cli, error_line, outcomes
from tests.support.proxy import Proxy
from tests.support.webhooks import enable_steering
from tests.support.witness import Witness

FIRST_TO_GO = {
    OURS + "move": "v2.first-to-go",
    OURS + "move-record": '{"version":1}',
    "controller.kubernetes.io/pod-deletion-cost": "-2147483647",
}


def annotate_a_pod(cluster, app, annotations):
    path = kinds.POD.path("default", min(cluster.pod_names(app)))
    return path, cluster.patch(path, {"metadata": {"annotations": annotations}})


@pytest.mark.parametrize("way", ["Surge", "webhook", "direct", "ScaleCycle"])
def test_no_running_pods_labels_change_in_a_move_or_in_its_undoing(cluster, tmp_path, way):
    cluster.arrange(*piled(apps=1, cpu="1"))
    flags = enable_steering(cluster, tmp_path) if way == "webhook" else []
    cluster.operate(*([enable_direct_steering(cluster)] if way == "direct" else flags))
    with Witness(cluster.sandbox) as witness:
        if way == "ScaleCycle":
            cluster.add(policy(strategy=way))
            run = cluster.await_run()
        else:
            cluster.kubelet.hold()
            cluster.add(policy(strategy="Surge", limits={"readyTimeout": "2s"}))
            assert "undone, and the old pod stays" in cluster.await_run()["moves"][0]["message"]
            cluster.kubelet.release()
            cluster.assert_whole({"app0": 2})
            run = cluster.run_now()
        assert outcomes(run) == ["Moved"]
        cluster.assert_whole({"app0": 2})
    assert bool(witness.nominated) == (way in ("webhook", "direct"))
    assert witness.relabelled == set()


@pytest.mark.parametrize(
    ("field", "mark"), [("labels", "handed-over"), ("annotations", "v2.handed-over")], ids=["old", "new"]
)
def test_the_service_account_undoes_a_surge_in_either_format(cluster, field, mark):
    """These literals are what releases leave in clusters. They must never need to change."""
    cluster.arrange(node("a"), *(deployment(app, "100m", on={"a": 2}) for app in ("surged", "scaled")))
    originals, old = cluster.pod_names(), cluster.pods("surged")[0]["metadata"]
    uid = cluster.api.get(kinds.DEPLOYMENT.path("default", "surged"))["metadata"]["uid"]
    parent = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "surged", "uid": uid, "controller": True}
    record = {"version": 1, "owner": old["ownerReferences"][0], "siblings": sorted(originals)}
    handover = {"annotations": {OURS + "move-record": json.dumps(record)}, "ownerReferences": [parent]}
    handover.setdefault(field, {})[OURS + "move"] = mark
    cluster.patch(kinds.POD.path("default", old["name"]), {"metadata": handover})
    annotate_a_pod(cluster, "scaled", FIRST_TO_GO)
    cluster.await_surge("surged")
    listed = json.loads(cluster.cli("recover", "--dry-run", "-o", "json").stdout)["leftovers"]
    assert [each["action"] for each in listed] == ["return it to its ReplicaSet", "restore its deletion cost"]
    with Witness(cluster.sandbox) as witness:
        cli("recover", f"--kubeconfig={cluster.operator_kubeconfig()}")
        cluster.assert_whole({"surged": 2, "scaled": 2})
    assert cluster.pod_names() == originals
    assert witness.relabelled == ({old["name"]} if field == "labels" else set())


def test_a_mark_of_a_newer_format_stops_all_moves_and_is_left_untouched(cluster):
    cluster.arrange(*piled())
    path, marked = annotate_a_pod(cluster, "app0", FIRST_TO_GO | {OURS + "move": "v3.first-to-go"})
    pods = cluster.pod_names()
    done = cluster.cli("apply", "--yes", "--policy=-", stdin=json.dumps(policy()), code=1)
    assert "mark that this release does not know" in error_line(done)
    assert (cluster.api.get(path), cluster.pod_names()) == (marked, pods)


def test_a_workload_with_an_annotated_pod_is_not_planned_for(cluster):
    cluster.arrange(*piled())
    annotate_a_pod(cluster, "app0", FIRST_TO_GO)
    assert {move["workload"]["name"] for move in cluster.plan()["moves"]} == {"app1"}


def test_recovery_searches_all_pods_once_for_each_hold_of_the_lease(cluster):
    def searches():
        return sum("PartialObjectMetadata" in each.accept for each in proxy.requests)

    cluster.arrange(*piled())
    with Proxy(cluster.sandbox) as proxy:
        cluster.operate(server=proxy.url)
        cluster.add(policy())
        assert outcomes(cluster.await_run()) == ["Moved"] * 2
        # A mark that the leader did not make is seen by one run, and undone by the next.
        annotate_a_pod(cluster, "app0", FIRST_TO_GO)
        cluster.run_now("sees")
        cluster.run_now("undoes")
        cluster.assert_whole({"app0": 2, "app1": 2})
        assert searches() == 1

        annotate_a_pod(cluster, "app0", FIRST_TO_GO)
        cluster.expire_lease()
        cluster.wait(lambda: not cluster.traces(), "the new holder to recover")
        assert searches() == 2
