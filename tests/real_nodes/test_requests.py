"""Moves on real nodes fail no request on a new connection."""

import time

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.replica_set import is_ready
from kube_rebalancer.moves.withdrawal import is_withdrawn
from tests.support.builders import budget, policy
from tests.support.commands import outcomes
from tests.support.drainers import drain, guard
from tests.support.real.cluster import WITHDRAWING, server
from tests.support.real.traffic import Traffic
from tests.support.webhooks import enable_steering


def test_a_drain_of_servers_that_exit_at_once_fails_no_new_connection(cluster):
    stateful = server("db", 2, kind="StatefulSet")
    cluster.start_on("node-2", *server("one", 1), budget("one", minAvailable=1), *server("web", 2), *stateful)
    with Traffic(cluster, "one", "web", "db") as traffic:
        assert outcomes(drain(cluster, "node-2", **WITHDRAWING)) == ["Moved"] * 5
        cluster.await_settled()
    assert traffic.failures("new") == {}
    assert min(traffic.sent.values()) > 100


def test_without_withdrawal_the_same_drain_fails_some(cluster):
    """Which shows that the other tests could fail."""
    names = [f"web{number}" for number in range(4)]
    cluster.start_on("node-2", *(each for name in names for each in server(name, 2)))
    with Traffic(cluster, *names) as traffic:
        drain(cluster, "node-2")
        cluster.await_settled()
    assert traffic.failures("new")


def test_the_guard_holds_a_pod_while_it_is_withdrawn(cluster, tmp_path):
    cluster.start_on("node-2", *server("one", 1), *server("web", 2), *server("db", 2, kind="StatefulSet"))
    guard(cluster, tmp_path, **WITHDRAWING)
    with Traffic(cluster, "one", "web", "db") as traffic:
        cluster.kubectl("drain", "node-2", "--timeout=120s")
        cluster.await_settled()
    assert traffic.failures("new") == {}


@pytest.mark.parametrize("strategy", ["Evict", "ScaleCycle"])
def test_a_rebalance_that_stops_the_old_pod_first_fails_none_either(cluster, strategy):
    cluster.start_on("node-2", *server("web", 3, cpu="400m"))
    with Traffic(cluster, "web") as traffic:
        assert outcomes(cluster.apply(strategy=strategy, **WITHDRAWING)) == ["Moved"] * 2
        cluster.await_settled()
    assert traffic.failures("new") == {}


@pytest.mark.parametrize("method", ["direct", "webhook"])
def test_a_steered_replacement_with_no_probe_gets_no_request_until_it_listens(cluster, tmp_path, method):
    cluster.start_on("node-2", *server("slow", 2, probe=False, listens_after=4, cpu="500m"))
    cluster.wait(lambda: cluster.age_of_newest_pod() > 8, "the servers to listen")
    with Traffic(cluster, "slow") as traffic:
        if method == "direct":
            run = cluster.apply("--steering", **WITHDRAWING)
        else:
            cluster.operate(*enable_steering(cluster, tmp_path))
            cluster.add(policy(**WITHDRAWING))
            run = cluster.await_run()
        cluster.await_settled()
    assert (outcomes(run), traffic.failures("new")) == (["Moved"], {})


def test_a_port_that_never_opens_delays_a_steered_move_and_does_not_block_it(cluster):
    cluster.start_on("node-2", *server("mute", 1, "pause", probe=False))
    result = drain(cluster, "node-2", "--steering", limits={"readyTimeout": "16s"})
    assert outcomes(result) == ["Deferred", "Moved"]
    assert "did not listen on port 8080 within 8s" in result["moves"][0]["message"]


@pytest.mark.parametrize("flags", [(), ("--steering",)], ids=["unsteered", "steered"])
def test_an_undo_withdraws_the_replacement_that_already_serves(cluster, flags):
    cluster.start_on("node-2", *server("web", 2, cpu="500m"))
    originals = cluster.pod_names()
    with Traffic(cluster, "web") as traffic:
        process = cluster.start_apply(None, *flags, limits={"withdrawal": "3s", "minOverlap": "5m"})
        cluster.wait(lambda: sum(map(is_ready, cluster.pods())) == 3, "the replacement to serve")
        sent = traffic.sent["web", "new"]
        cluster.wait(lambda: traffic.sent["web", "new"] > sent + 50, "it to get requests")
        process.terminate()
        assert outcomes(cluster.finish_apply(process, code=1)) == ["Interrupted"]
        cluster.assert_whole({"web": 2})
    assert (cluster.pod_names(), traffic.failures("new")) == (originals, {})


def test_after_a_kill_during_a_withdrawal_the_pod_is_back_in_its_service_by_itself(cluster):
    def endpoints():
        slices = cluster.api.items(
            kinds.Resource("EndpointSlice", "discovery.k8s.io/v1", "endpointslices").path("default"),
            labelSelector="kubernetes.io/service-name=web",
        )
        return sum(each["conditions"]["ready"] for part in slices for each in part["endpoints"])

    cluster.start_on("node-2", *server("web", 2, cpu="500m"))
    originals, process = (
        cluster.pod_names(),
        cluster.start_apply(strategy="Evict", limits={"withdrawal": "8s"}),
    )
    cluster.wait(lambda: endpoints() == 1 and any(map(is_withdrawn, cluster.pods())), "the withdrawal")
    process.kill()
    killed = time.monotonic()
    cluster.wait(lambda: endpoints() == 2, "the kubelet to put it back", 15)
    print(f"It was back after {time.monotonic() - killed:.1f} s.")
    assert (cluster.pod_names(), cluster.traces()) == (originals, [])
