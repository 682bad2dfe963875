"""The webhook, the gate and the nomination."""

import base64
import http.client
import json
import ssl

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import BIN_PACKING, node, piled, pod, policy, singles
from tests.support.commands import outcomes
from tests.support.proxy import Proxy
from tests.support.webhooks import enable_steering, issue_certificate
from tests.support.witness import Witness


def test_steered_pods_land_as_planned_even_against_a_bin_packing_scheduler(cluster, tmp_path):
    cluster.arrange(*map(node, "abc"), *singles(6), profile=BIN_PACKING)
    replicas = cluster.replicas()
    cluster.operate(*enable_steering(cluster, tmp_path))
    with Witness(cluster.sandbox) as witness:
        cluster.add(policy())
        run = cluster.await_run()
    assert outcomes(run) == ["Moved"] * 4
    assert all(move["certainty"] == "Steered" and move["landedOn"] == move["to"] for move in run["moves"])
    assert cluster.layout() == {"a": 2, "b": 2, "c": 2}
    assert witness.dipped == []
    cluster.assert_whole(replicas)

    cluster.scale("one0", 3)
    cluster.assert_whole({**replicas, "one0": 3})


def test_with_the_webhook_unreachable_pods_are_scheduled_normally(cluster, tmp_path):
    cluster.arrange(*piled())
    flags = enable_steering(cluster, tmp_path)
    issue_certificate(tmp_path)  # The API server does not trust this one.
    cluster.operate(*flags)
    cluster.add(policy())
    run = cluster.await_run()
    assert outcomes(run) == ["Moved"] * 2
    assert sorted(move["certainty"] for move in run["moves"]) == ["Exact", "Steered"]
    cluster.assert_whole({"app0": 2, "app1": 2})


def test_an_unsteered_pod_that_lands_badly_is_undone_and_is_no_failure(cluster, tmp_path):
    cluster.arrange(
        node("a"), node("b"), *singles(1), pod("ballast", "2", "4Gi", on="a"), profile=BIN_PACKING
    )
    originals, flags = cluster.pod_names(), enable_steering(cluster, tmp_path)
    issue_certificate(tmp_path)
    cluster.operate(*flags)
    cluster.add(policy())
    missed = cluster.await_run()["moves"][0]
    assert (missed["certainty"], missed["outcome"], missed.get("mispredicted")) == ("Steered", "Missed", None)
    assert cluster.pod_names() == originals


@pytest.mark.parametrize("moment", ["gated", "nominated"])
def test_a_kill_between_gate_and_release_loses_nothing_and_the_successor_removes_the_gate(
    cluster, tmp_path, moment
):
    cluster.arrange(*piled(apps=1, cpu="1"))
    flags = enable_steering(cluster, tmp_path)

    def strike(request):
        if (
            request.is_move_step
            and (b"nominatedNodeName" if moment == "gated" else b"schedulingGates") in request.body
        ):
            operator.kill()
            return 500
        return None

    with Proxy(cluster.sandbox, before=strike) as proxy, Witness(cluster.sandbox) as witness:
        operator = cluster.operate(*flags, server=proxy.url)
        cluster.add(policy())
        assert operator.wait(60) == -9
        assert sum("schedulingGates" in each["spec"] for each in cluster.pods()) == 1
        cluster.annotate({"pause": "true"})
        cluster.expire_lease()
        cluster.operate()
        cluster.wait(lambda: not cluster.traces(), "the recovery")
        cluster.assert_whole({"app0": 2})
    assert witness.dipped == []


def test_the_webhook_allows_whatever_it_is_sent_and_reloads_its_certificate(cluster, tmp_path):
    flags = enable_steering(cluster, tmp_path)
    cluster.operate(*flags)
    cluster.wait(lambda: cluster.endpoint("/readyz"), "the operator")
    authority = base64.b64decode(issue_certificate(tmp_path)).decode()
    connection = http.client.HTTPSConnection(
        flags[0].partition("=")[2], context=ssl.create_default_context(cadata=authority)
    )
    unarmed = {"request": {"uid": "1", "operation": "CREATE", "object": pod("other")}}
    for body in (
        b"",
        b"\xff",
        b"[]",
        b'{"request": {"uid": "1", "object": null}}',
        json.dumps(unarmed).encode(),
    ):
        connection.request("POST", "/steer", body)
        response = json.load(connection.getresponse())["response"]
        assert response["allowed"] is True
        assert "patch" not in response


def test_the_leader_label_moves_to_the_leader_and_goes_when_it_stops(cluster, tmp_path, monkeypatch):
    label = "kube-rebalancer.io/leader"
    cluster.arrange(node("a"), pod("old", on="a", metadata={"labels": {label: "true"}}), pod("new", on="a"))
    monkeypatch.setenv("POD_NAME", "new")
    monkeypatch.setenv("POD_NAMESPACE", "default")

    def labelled():
        return [each["metadata"]["name"] for each in cluster.api.items(kinds.POD.path(), labelSelector=label)]

    operator = cluster.operate(*enable_steering(cluster, tmp_path))
    cluster.wait(lambda: labelled() == ["new"], "the label to move")
    operator.terminate()
    assert operator.wait(30) == 0
    assert labelled() == []
