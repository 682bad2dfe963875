"""When the operator runs, when it stops, and what it reports."""

import json
from datetime import UTC, datetime, timedelta
from types import SimpleNamespace

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.operator.policy.run_observer import RunObserver
from kube_rebalancer.operator.policy.status import StatusWriter
from tests.support.builders import OURS, deployment, node, piled, policy, taint
from tests.support.commands import moved_apps, outcomes
from tests.support.proxy import Proxy

POLICY = kinds.POLICY.path(name="test")


def start_idle(cluster, *objects, server=None, **spec):
    """An operator whose first run, on a balanced cluster, is behind it."""
    cluster.arrange(*objects)
    cluster.operate(server=server)
    cluster.add(policy(**spec))
    assert cluster.await_run()["moves"] == []
    cluster.await_condition("Progressing", "Idle")


def even(names="ab"):
    return [*map(node, names), deployment("web", "500m", on=dict.fromkeys(names, 1))]


def window(opens_in, closes_in):
    now = datetime.now(UTC)
    return {
        "start": f"{now + timedelta(hours=opens_in):%H:%M}",
        "end": f"{now + timedelta(hours=closes_in):%H:%M}",
    }


def test_a_rolling_upgrade_gets_one_run_after_its_last_node(cluster):
    start_idle(cluster, *even("abcde"), trigger={"settle": "3s"})
    for name in "abcde":
        cluster.drain([name])
        cluster.await_settled()
        assert len(cluster.status()["history"]) == 1
        cluster.uncordon([name])
    assert "waiting until" in cluster.await_condition("Progressing", "Settling")["message"]
    run = cluster.await_run(2)
    cluster.await_condition("Progressing", "Idle")
    assert run["trigger"] == "NodeReturned"
    assert set(outcomes(run)) == {"Moved"}
    assert cluster.layout() == dict.fromkeys("abcde", 1)
    assert len(cluster.status()["history"]) == 2


def test_a_cordon_evacuates_nothing_and_delays_a_run_by_max_wait_at_most(cluster):
    cluster.arrange(*piled(), node("c"), deployment("other", "1", on={"b": 2}))
    cluster.cordon(["a"])
    pods = cluster.pod_names("app0") | cluster.pod_names("app1")
    cluster.operate()
    cluster.add(policy(trigger={"maxWait": "1h"}))
    assert "a is cordoned" in cluster.await_condition("Progressing", "Maintenance")["message"]
    assert "lastRun" not in cluster.status()

    cluster.patch(POLICY, {"spec": {"trigger": {"maxWait": "1s"}}})
    assert moved_apps(cluster.await_run()) == ["other"]
    assert pods <= cluster.pod_names()
    assert cluster.status()["observedGeneration"] == 2


def test_a_node_that_returns_while_the_watch_is_cut_still_gets_its_run(cluster):
    with Proxy(cluster.sandbox) as proxy:
        start_idle(cluster, *even(), server=proxy.url)
        proxy.before = lambda request: 503 if "watch=true" in request.path else None
        proxy.cut_watches()
        cluster.drain(["b"])
        cluster.await_settled()
        cluster.uncordon(["b"])
        proxy.before = lambda request: None
        assert outcomes(cluster.await_run(2)) == ["Moved"]


def test_an_added_node_and_a_node_that_is_ready_again_each_make_a_run_due(cluster):
    start_idle(cluster, node("a"), deployment("web", "1", on={"a": 2}))
    cluster.add(node("b"))
    run = cluster.await_run(2)
    assert (run["trigger"], outcomes(run)) == ("NodeAdded", ["Moved"])
    for ready in ("Unknown", "True"):
        cluster.set_status(kinds.NODE, "b", {"conditions": [{"type": "Ready", "status": ready}]})
    assert cluster.await_run(3)["trigger"] == "NodeReturned"


def test_an_interval_runs_without_any_event(cluster):
    cluster.arrange(*even())
    cluster.operate()
    cluster.add(policy(trigger={"events": [], "interval": "1s"}))
    assert cluster.await_run(3)["trigger"] == "Interval"


def test_what_holds_a_run_back_is_named_and_only_some_of_it_yields_to_the_run_annotation(cluster):
    cluster.arrange(*piled())
    pods = cluster.pod_names()
    cluster.operate()
    cluster.add(policy(suspend=True, annotations={"run": "early"}, trigger={"windows": [window(2, 3)]}))
    cluster.await_condition("Progressing", "Suspended")

    cluster.patch(
        POLICY,
        {
            "metadata": {"annotations": {OURS + "pause": "true", OURS + "run": None}},
            "spec": {"suspend": False},
        },
    )
    cluster.wait(lambda: cluster.status()["observedGeneration"] == 2, "the change to be seen")
    assert cluster.condition("Progressing")["reason"] == "Suspended"

    cluster.annotate({"pause": None, "dry-run": "no"})
    cluster.await_condition("Progressing", "DryRun")
    assert cluster.run_now("preview") is None

    cluster.annotate({"dry-run": "FALSE"})
    cluster.await_condition("Progressing", "OutsideWindow")
    assert cluster.pod_names() == pods
    run = cluster.run_now()
    assert (run["trigger"], outcomes(run)) == ("Requested", ["Moved"] * 2)


@pytest.mark.parametrize(
    ("ending", "interfere"),
    [
        ("Suspended", lambda cluster: cluster.patch(POLICY, {"spec": {"suspend": True}})),
        ("DryRun", lambda cluster: cluster.annotate({"dry-run": "true"})),
        (
            "Maintenance",
            lambda cluster: cluster.patch(
                kinds.NODE.path(name="a"), {"spec": {"taints": [taint("karpenter.sh/disrupted")]}}
            ),
        ),
        (None, lambda cluster: cluster.api.write("DELETE", POLICY, {})),
    ],
    ids=["suspend", "dry-run", "maintenance", "delete"],
)
def test_a_move_in_flight_finishes_and_no_more_start(cluster, ending, interfere):
    cluster.arrange(*piled(apps=3))
    cluster.kubelet.hold()
    cluster.operate()
    cluster.add(policy(limits={"maxConcurrent": 1}, trigger={"windows": [window(-1, 1)]}))
    cluster.await_surge("app0")
    interfere(cluster)
    cluster.kubelet.release()
    if ending:
        run = cluster.await_run()
        assert (run["result"], outcomes(run)) == (ending, ["Moved"])
        assert "dueSince" in cluster.status()
    else:
        cluster.wait(
            lambda: "PolicyChanged: the policy was changed or deleted" in cluster.log(), "the run to end"
        )
    cluster.assert_whole({"app0": 2, "app1": 2, "app2": 2})
    assert cluster.layout() == {"a": 5, "b": 1}


def test_a_closed_window_stops_a_run_unless_it_was_requested(cluster):
    # Windows go by whole minutes, so this asks the run's supervisor and does not wait for one to close.
    (stored,) = cluster.add(policy(trigger={"windows": [window(-2, -1)]}))

    def stop(requested):
        status = StatusWriter(cluster.api, stored)
        services = SimpleNamespace(api=cluster.api, metrics=None, health=None, urgent=None)
        return RunObserver(services, parse_policy(stored), status, requested=requested).should_stop()

    assert stop(requested=False).ending == "WindowClosed"
    assert stop(requested=True) is None


def test_the_older_of_two_policies_owns_a_node_and_a_preview_owns_nothing(cluster):
    cluster.arrange(*piled())
    cluster.add(policy("first", suspend=True), policy("second"))
    pods = cluster.pod_names()
    cluster.operate()
    assert cluster.await_run(name="second")["moves"] == []
    assert (
        "2 selected nodes to the older policy first"
        in cluster.await_condition("Ready", "Overlapping", "second")["message"]
    )
    assert cluster.pod_names() == pods

    cluster.annotate({"dry-run": "true"}, "first")
    assert outcomes(cluster.await_run(2, name="second")) == ["Moved"] * 2
    assert cluster.condition("Ready", "second")["reason"] == "Valid"


def test_lists_in_the_status_stop_at_100_with_a_count_of_the_rest(cluster):
    cluster.arrange(*(node(f"n{number}") for number in range(103)))
    cluster.operate()
    cluster.add(policy(annotations={"dry-run": "true"}))
    cluster.await_condition("Balanced", "WithinTolerance")
    plan = cluster.status()["plan"]
    assert (len(plan["nodes"]), plan["omitted"]) == (100, {"nodes": 3})


def test_an_idle_operator_lists_no_pods_writes_only_its_lease_and_logs_json_on_request(cluster):
    cluster.arrange(*even())
    with Proxy(cluster.sandbox) as proxy:
        cluster.operate("--log-format=json", server=proxy.url)
        cluster.add(policy())
        cluster.await_run()
        cluster.await_condition("Progressing", "Idle")
        idle_from = len(proxy.requests)
        cluster.wait(
            lambda: sum(each.method == "PUT" for each in proxy.requests[idle_from:]) >= 3, "three renewals"
        )
        idle = proxy.requests[idle_from:]
        assert cluster.endpoint("/healthz") == cluster.endpoint("/readyz") == "ok\n"
    assert [
        each
        for each in idle
        if "/pods" in each.path or (each.method != "GET" and "/leases/" not in each.path)
    ] == []
    assert not any(each.method != "GET" and "/nodes" in each.path for each in proxy.requests)
    assert any("Leading" in json.loads(line)["message"] for line in cluster.log().splitlines())
