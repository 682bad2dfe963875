"""The guard makes other people's drains start replacements first, and never makes one worse."""

import re
import signal

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.withdrawal import is_withdrawn
from tests.support.builders import (
    budget,
    deployment,
    node,
    piled,
    policy,
    service,
    singles,
)
from tests.support.charts import enable_direct_steering
from tests.support.drainers import (
    CLIENTS,
    answers,
    ask_to_evict,
    assert_emptied_with_no_dip,
    await_guard_in_force,
    busy_node,
    guard,
    install_guard,
    start_drain,
    start_kubectl_drain,
)
from tests.support.witness import Witness

ALLOWED = 201, ""


def is_held(answer):
    return answer[0] == 429 and "evict.kube-rebalancer.io" in answer[1]


def refusals_in(log):
    """Of the pod that kubectl was refused most often. It asks again after five seconds."""
    pods = re.findall(r'error when evicting pods/"([^"]+)"', log)
    return max(map(pods.count, pods), default=0)


@pytest.mark.parametrize("steered", [False, True], ids=["default install", "direct steering"])
def test_plain_kubectl_drain_empties_a_node_with_no_dip(cluster, tmp_path, steered):
    cluster.arrange(*busy_node())
    guard(cluster, tmp_path, *([enable_direct_steering(cluster)] if steered else []))
    with Witness(cluster.sandbox) as witness:
        cluster.kubectl("drain", "a", "--timeout=90s")
    assert_emptied_with_no_dip(cluster, witness)
    assert len(witness.nominated) == 9 * steered
    assert answers(cluster, "Held") >= 9
    result = cluster.until(lambda: cluster.status().get("lastDrain"), "the result")
    assert "EvictionHeld" in [each["reason"] for each in cluster.events(result["moves"][0]["pod"])]
    cluster.wait(lambda: "a" in cluster.status().get("heldSince", {}), "the drain to be recorded")
    cluster.uncordon(["a"])
    cluster.wait(lambda: "heldSince" not in cluster.status(), "the drain to be forgotten")


@pytest.mark.parametrize("name", CLIENTS)
def test_a_client_that_retries_and_gives_up_empties_a_node_with_no_dip(cluster, tmp_path, name):
    cluster.arrange(*busy_node())
    guard(cluster, tmp_path)
    with Witness(cluster.sandbox) as witness:
        assert CLIENTS[name].drain(cluster, "a")
    assert_emptied_with_no_dip(cluster, witness)


@pytest.fixture
def guarded(cluster, tmp_path):
    """Gives a pod's first answer, and the decision that was counted for it."""

    def first_answer(app, decision, on="a", **how):
        before = answers(cluster, decision)
        victim = next(each for each in cluster.pods(app) if each["spec"].get("nodeName") == on)
        return ask_to_evict(cluster, victim, **how), answers(cluster, decision) - before

    def start(*objects, **spec):
        cluster.arrange(node("a"), node("b"), *objects)
        guard(cluster, tmp_path, **spec)
        cluster.cordon(["a"])
        return first_answer

    return start


def test_both_forms_of_dry_run_pass_at_once_and_start_nothing(cluster, guarded):
    ask = guarded(*singles(1))
    assert ask("one0", "DryRun", dryRun="All") == (ALLOWED, 1)
    assert ask("one0", "DryRun", options={"dryRun": ["All"]}) == (ALLOWED, 1)
    assert "error" not in cluster.kubectl("drain", "a", "--dry-run=server").stderr
    assert (answers(cluster, "Held"), cluster.metric("guard_held_pods"), cluster.layout()) == (0, 0, {"a": 1})


def test_our_own_pods_and_evictions_pass_at_once(cluster, guarded):
    ours = deployment("ours", on={"a": 1}, labels={"app.kubernetes.io/name": "kube-rebalancer"})
    ask = guarded(ours, *singles(1))
    assert ask("ours", "Own") == (ALLOWED, 1)
    assert is_held(ask("one0", "Held")[0])
    cluster.wait(lambda: "a" not in cluster.layout(), "the Surge")
    assert (answers(cluster, "Own"), answers(cluster, "Held")) == (2, 1)


def test_a_policy_in_dry_run_only_records_what_it_would_have_held(cluster, guarded):
    ask = guarded(*singles(1), annotations={"dry-run": "true"})
    (name,) = cluster.pod_names()
    assert ask("one0", "WouldHold") == (ALLOWED, 1)
    assert [each["reason"] for each in cluster.until(lambda: cluster.events(name), "the Event")] == [
        "EvictionWouldBeHeld"
    ]
    assert cluster.events("one0") == []


def test_no_budget_is_overridden(cluster, guarded):
    ask = guarded(deployment("frozen", on={"a": 2}), budget("frozen", maxUnavailable=0))
    before = cluster.pod_names()
    cluster.wait(lambda: "disruption budget" in ask("frozen", "Held")[0][1], "the budget's own refusal")
    assert (cluster.pod_names(), cluster.traces()) == (before, [])


def test_a_pod_that_cannot_surge_is_withdrawn_and_evicted_but_only_while_its_drainer_asks(cluster, guarded):
    db = deployment("db", on={"a": 1, "b": 1}, kind="StatefulSet")
    ask = guarded(db, service("db"), budget("db", maxUnavailable=0), limits={"withdrawal": "2s"})
    assert is_held(ask("db", "Held")[0])
    cluster.await_words("it goes when its drainer asks again", "operator")
    cluster.patch(kinds.BUDGET.path("default", "db"), {"spec": {"maxUnavailable": 1}})
    cluster.wait(
        lambda: cluster.api.get(kinds.BUDGET.path("default", "db"))["status"]["disruptionsAllowed"], "room"
    )
    assert (cluster.layout(), any(map(is_withdrawn, cluster.pods()))) == ({"a": 1, "b": 1}, False)
    with Witness(cluster.sandbox) as witness:
        draining = start_kubectl_drain(cluster, "a")
        cluster.wait(lambda: any(map(is_withdrawn, cluster.pods())), "the withdrawal")
        assert draining.wait(60) == 0
        cluster.await_settled()
    assert (cluster.layout(), witness.removed) == ({"b": 2}, [("db", "a")])


def test_a_drainer_that_asks_again_by_name_is_told_that_the_pod_is_gone_and_evicts_no_successor(
    cluster, guarded
):
    db = deployment("db", on={"a": 1, "b": 1}, kind="StatefulSet")
    ask = guarded(db, service("db"), limits={"withdrawal": "1s"})
    (old,) = (each for each in cluster.pods() if each["spec"].get("nodeName") == "a")
    assert is_held(ask("db", "Held")[0])
    cluster.wait(lambda: cluster.layout() == {"b": 2}, "the replacement")
    assert (ask_to_evict(cluster, old)[0], answers(cluster, "Gone"), cluster.layout()) == (404, 1, {"b": 2})


def test_with_room_for_only_one_the_other_is_let_through_at_its_next_try(cluster, tmp_path):
    cluster.arrange(node("a"), node("b", "2"), *singles(2, "1500m"))
    guard(cluster, tmp_path)
    with Witness(cluster.sandbox) as witness:
        assert start_kubectl_drain(cluster, "a").wait(60) == 0
    assert (len(witness.dipped), answers(cluster, "Expired"), answers(cluster, "NoFit")) == (1, 0, 1)
    assert (cluster.layout(), cluster.traces()) == ({"b": 1, None: 1}, [])


def test_a_replacement_that_never_starts_delays_the_drain_by_no_more_than_max_delay(cluster, tmp_path):
    cluster.arrange(node("a"), node("b"), *singles(1), deployment("web", on={"a": 2}))
    guard(cluster, tmp_path, evacuate={"maxDelay": "14s"})
    cluster.kubelet.hold()
    assert start_kubectl_drain(cluster, "a").wait(60) == 0
    assert 1 <= refusals_in(cluster.log("kubectl")) <= 14 // 5
    assert answers(cluster, "Expired") == 3
    cluster.wait(lambda: cluster.metric("moves_in_flight") == 0, "the Surges to be given up")
    cluster.kubelet.release()
    cluster.assert_whole({"one0": 1, "web": 2})


def test_a_surge_that_fails_lets_its_pod_through_before_max_delay(cluster, guarded):
    ask = guarded(*singles(1), limits={"readyTimeout": "2s"})
    cluster.kubelet.hold()
    cluster.wait(lambda: ask("one0", "Held")[0] == ALLOWED, "the release")
    assert answers(cluster, "SurgeFailed") == 1
    cluster.wait(lambda: cluster.traces() == [], "the ReplicaSet to drop the replacement")


@pytest.mark.parametrize("sign", [signal.SIGKILL, signal.SIGSTOP], ids=["killed", "frozen"])
def test_a_drain_ends_at_its_next_try_when_the_operator_stops_in_mid_surge(cluster, tmp_path, sign):
    cluster.arrange(node("a"), node("b"), *singles(1), deployment("web", on={"a": 2}))
    operator = guard(cluster, tmp_path)
    cluster.kubelet.hold()
    draining = start_kubectl_drain(cluster, "a")
    cluster.wait(lambda: len(cluster.handed_over()) == 2, "the Surges")
    operator.send_signal(sign)
    refused = refusals_in(cluster.log("kubectl"))
    assert draining.wait(60) == 0
    assert refusals_in(cluster.log("kubectl")) <= max(refused, 1) + 1
    cluster.kubelet.release()
    cluster.assert_whole({"one0": 1, "web": 2})


def test_a_replica_that_is_not_the_leader_holds_nothing(cluster, tmp_path):
    cluster.arrange(node("a"), node("b"), *singles(2))
    cluster.add(policy(evacuate={"when": ["Eviction"]}, balance={"tolerancePoints": 100}))
    cluster.operate(name="leader")
    cluster.await_condition("Guarding", "NoWebhook")
    cluster.operate(*install_guard(cluster, tmp_path))
    await_guard_in_force(cluster)
    assert "error" not in cluster.kubectl("drain", "a").stderr
    assert answers(cluster, "NotGuarded") == 2


def test_a_new_leader_counts_the_delay_from_where_the_old_one_began(cluster, tmp_path):
    cluster.arrange(node("a"), node("b"), *singles(1))
    cluster.cordon(["a"])
    cluster.add(policy(evacuate={"when": ["Eviction"]}))
    cluster.set_status(kinds.POLICY, "test", {"heldSince": {"a": "2020-01-01T00:00:00Z"}})
    cluster.operate(*install_guard(cluster, tmp_path))
    cluster.await_condition("Guarding", "Armed")
    await_guard_in_force(cluster)
    assert (ask_to_evict(cluster, cluster.pods()[0]), answers(cluster, "Expired")) == (ALLOWED, 1)


@pytest.mark.early
def test_a_run_with_a_slow_move_in_another_pool_gives_way_to_a_drain(cluster, tmp_path):
    edge = {"labels": {"kubernetes.io/arch": "arm64"}}
    sole = deployment("sole", on={"c": 1}, nodeSelector=edge["labels"])
    plain = piled(1, 2, "1", nodeSelector={"tier": "plain"})[2:]
    cluster.arrange(
        *(node(name, labels={"tier": "plain"}) for name in "ab"),
        *plain,
        node("c", **edge),
        node("d", **edge),
        sole,
    )
    cluster.kubelet.hold(lambda labels: labels["app"] == "app0")
    cluster.add(policy(evacuate={"when": ["Eviction"]}))
    cluster.operate(*install_guard(cluster, tmp_path))
    cluster.await_surge("app0")
    await_guard_in_force(cluster)
    with Witness(cluster.sandbox) as witness:
        cluster.kubectl("drain", "c", "--timeout=90s")
    assert (witness.dipped, cluster.layout("sole")) == ([], {"d": 1})
    assert cluster.status()["history"][-1]["result"] == "Maintenance"


@pytest.mark.early
def test_another_drain_is_guarded_while_the_command_waits_at_a_budget(cluster, tmp_path):
    frozen = deployment("frozen", on={"b": 1}), budget("frozen", maxUnavailable=0)
    cluster.arrange(*map(node, "abc"), *singles(2), *frozen)
    guard(cluster, tmp_path)
    with Witness(cluster.sandbox) as witness:
        command = start_drain(cluster, "b")
        cluster.await_words("Waiting: default/frozen")
        cluster.kubectl("drain", "a", "--timeout=90s")
        cluster.patch(kinds.BUDGET.path("default", "frozen"), {"spec": {"maxUnavailable": 1}})
        assert cluster.finish_apply(command)["result"] == "Completed"
    assert (witness.dipped, cluster.layout(), cluster.traces()) == ([], {"c": 3}, [])


def test_a_command_waits_for_a_drain_that_is_being_guarded_and_both_get_done(cluster, tmp_path):
    cluster.arrange(*map(node, "abc"), *singles(1), deployment("web", on={"b": 1}))
    cluster.cordon(["b"])
    guard(cluster, tmp_path)
    cluster.kubelet.hold()
    with Witness(cluster.sandbox) as witness:
        kubectl = start_kubectl_drain(cluster, "a")
        cluster.await_surge("one0")
        command = start_drain(cluster, "b")
        cluster.await_words("Waiting for the operator")
        cluster.kubelet.release()
        assert (kubectl.wait(60), cluster.finish_apply(command)["result"]) == (0, "Completed")
    assert (witness.dipped, cluster.layout()) == ([], {"c": 2})
