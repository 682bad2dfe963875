"""A status that says what is so, also when the operator is gone or cannot be reached."""

import json
from datetime import UTC, datetime

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node, policy, singles
from tests.support.drainers import answers, ask_to_evict, guard, install_guard, start_kubectl_drain


def leader_check(cluster):
    checks = json.loads(cluster.cli("preflight", "-o", "json", code=None).stdout)["checks"]
    return next(each["status"] for each in checks if each["name"] == "leader")


def test_a_clean_stop_says_so_and_preflight_sees_that_nobody_leads(cluster, tmp_path):
    cluster.arrange(node("a"), node("b"), *singles(1))
    assert leader_check(cluster) == "Off"
    operator = guard(cluster, tmp_path)
    confirmed = datetime.fromisoformat(cluster.status()["confirmedAt"])
    assert ((datetime.now(UTC) - confirmed).total_seconds() < 90, leader_check(cluster)) == (True, "Ok")
    operator.terminate()
    assert operator.wait(30) == 0
    stopped = [
        (cluster.condition(each)["status"], cluster.condition(each)["reason"])
        for each in ("Ready", "Guarding")
    ]
    assert (stopped, leader_check(cluster)) == ([("False", "OperatorStopped")] * 2, "Failed")
    cluster.operate(*cluster.flags_of["operator"])
    cluster.await_condition("Ready", "Valid")
    cluster.await_condition("Guarding", "Armed")


def test_a_guard_that_the_api_server_cannot_reach_is_not_armed(cluster, tmp_path):
    cluster.arrange(node("a"))
    flags = install_guard(cluster, tmp_path)
    path = "/apis/admissionregistration.k8s.io/v1/validatingwebhookconfigurations/kube-rebalancer"
    hooks = cluster.api.get(path)["webhooks"]
    elsewhere = {**hooks[0]["clientConfig"], "url": f"https://127.0.0.1:{cluster.sandbox.port}/no-webhook"}
    cluster.patch(path, {"webhooks": [{**hooks[0], "clientConfig": elsewhere}]})
    cluster.operate(*flags)
    cluster.add(policy(evacuate={"when": ["Eviction"]}))
    assert cluster.await_condition("Guarding", "Unreachable")["status"] == "False"
    cluster.patch(path, {"webhooks": hooks})
    cluster.await_condition("Guarding", "Armed")


def test_the_last_drain_names_the_evictions_that_were_let_through_with_their_reasons(cluster, tmp_path):
    stateful = (
        deployment(name, on={on: 1}, kind="StatefulSet") for name, on in (("db", "a"), ("queue", "c"))
    )
    cluster.arrange(*map(node, "abc"), *singles(1), *stateful)
    cluster.cordon(["c"])
    guard(cluster, tmp_path)
    assert start_kubectl_drain(cluster, "c").wait(60) == 0
    (passed,) = cluster.until(lambda: cluster.status().get("lastDrain"), "the account")["letThrough"]
    assert (passed["pod"], passed["decision"]) == ("queue-0", "CannotSurge")
    assert "cannot run a pod twice" in passed["message"]
    assert start_kubectl_drain(cluster, "a").wait(60) == 0
    last = cluster.until(lambda: (found := cluster.status()["lastDrain"])["moves"] and found, "the move")
    assert "db-0" in [each["pod"] for each in last["letThrough"]]


def test_the_evictions_of_an_exempt_drainer_are_never_held(cluster, tmp_path):
    cluster.arrange(node("a"), node("b"), *singles(1))
    values = "guard.exemptGroups={system:masters}", 'guard.exemptUsers={it\'s "odd"}'
    cluster.operate(*install_guard(cluster, tmp_path, *values))
    cluster.add(policy(evacuate={"when": ["Eviction"]}))
    cluster.await_condition("Guarding", "Armed")
    cluster.cordon(["a"])
    assert (ask_to_evict(cluster, cluster.pods()[0])[0], answers(cluster, "Held")) == (201, 0)


def test_on_a_spot_node_the_guard_lets_go_in_time_for_the_grace_period(cluster, tmp_path):
    spot = node("a", labels={"eks.amazonaws.com/capacityType": "SPOT"})
    cluster.arrange(spot, node("b"), *singles(1, terminationGracePeriodSeconds=102))
    guard(cluster, tmp_path)
    cluster.kubelet.hold()
    assert start_kubectl_drain(cluster, "a").wait(60) == 0
    assert (answers(cluster, "Held"), answers(cluster, "Expired")) == (1, 1)
    assert cluster.api.items(kinds.POD.path(), fieldSelector="spec.nodeName=a") == []


def test_a_drain_that_follows_another_at_once_has_an_account_of_its_own(cluster, tmp_path):
    cluster.arrange(*map(node, "abc"), *singles(1), deployment("db", on={"c": 1}, kind="StatefulSet"))
    guard(cluster, tmp_path, trigger={"events": ["NodeReturned"]})
    cluster.await_run()
    cluster.cordon(["a", "c"])
    ask_to_evict(cluster, *cluster.pods("one0"))
    cluster.until(lambda: cluster.status().get("lastDrain", {}).get("moves"), "the move")
    cluster.uncordon(["a"])
    cluster.await_condition("Progressing", "Maintenance")  # It has seen a return, and waits for c.
    ask_to_evict(cluster, *cluster.pods("db"))
    last = cluster.until(lambda: (found := cluster.status()["lastDrain"]).get("letThrough") and found, "db-0")
    assert (last["nodes"], last["moves"]) == (["c"], [])
