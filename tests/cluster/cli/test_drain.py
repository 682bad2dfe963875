"""The `drain` command."""

import json
import signal

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import (
    OURS,
    apart,
    budget,
    deployment,
    job,
    mounting,
    near,
    node,
    pod,
    policy,
    singles,
)
from tests.support.commands import error_line, outcomes
from tests.support.drainers import (
    EVERYTHING,
    assert_emptied_with_no_dip,
    busy_node,
    drain,
    is_cordoned,
    start_drain,
)
from tests.support.proxy import Proxy
from tests.support.witness import Witness

ON_DISRUPTION = {"onPodConditions": [{"type": "DisruptionTarget"}]}
RECREATE = {"strategy": {"type": "Recreate"}}


def daemon_set():
    built = deployment("agent", "10m", kind="DaemonSet")
    del built["spec"]["replicas"], built["on"]
    return built


@pytest.mark.parametrize("flags", [(), ("--steering",)], ids=["unsteered", "steered"])
def test_a_node_is_emptied_with_no_dip_and_each_pod_is_replaced_once(cluster, flags):
    cluster.arrange(*busy_node())
    with Witness(cluster.sandbox) as witness:
        result = drain(cluster, "a", *flags)
        assert not cluster.api.items(kinds.POD.path(), fieldSelector="spec.nodeName=a")
    assert_emptied_with_no_dip(cluster, witness)
    assert (result["result"], result["cordoned"], outcomes(result)) == ("Completed", ["a"], ["Moved"] * 9)
    assert {move["certainty"] == "Steered" for move in result["moves"]} == {bool(flags)}
    assert cluster.cooldowns() == {}


def test_pods_that_cannot_surge_are_evicted_one_of_a_workload_at_a_time(cluster):
    stateful = deployment(
        "db", "100m", on={"a": 2}, kind="StatefulSet", own={"podManagementPolicy": "Parallel"}
    )
    recreated = deployment("queue", "100m", on={"a": 3}, own=RECREATE)
    others = [pod("bare", on="a"), pod("done", on="a"), daemon_set()]
    cluster.arrange(node("a"), node("b"), stateful, recreated, budget("queue", maxUnavailable=1), *others)
    cluster.wait(lambda: [each["status"]["phase"] for each in cluster.pods()] == ["Running"] * 9, "all pods")
    cluster.set_status(kinds.POD, "done", {"phase": "Succeeded"})
    with Witness(cluster.sandbox) as witness:
        result = drain(cluster, "a", *EVERYTHING)
    assert (witness.fewest["db"], witness.fewest["queue"], witness.fewest["agent"]) == (1, 2, 2)
    assert sorted(outcomes(result)) == ["Evicted"] * 2 + ["Moved"] * 5
    assert cluster.layout() == {"a": 1, "b": 6}


def test_what_kubectl_would_refuse_is_refused_before_anything_changes(cluster):
    scratch = deployment("web", on={"a": 1}, **mounting(files="/data"))
    cluster.arrange(node("a"), node("b"), scratch, pod("bare", on="a"), daemon_set())
    cluster.wait(lambda: cluster.layout("agent") == {"a": 1, "b": 1}, "the DaemonSet")
    before = cluster.pod_names()
    for missing in EVERYTHING:
        given = [flag for flag in EVERYTHING if flag != missing]
        assert missing in cluster.kubectl("drain", "a", "--dry-run=client", *given, code=1).stderr
        line = error_line(cluster.cli("drain", "a", "--yes", *given, code=1))
        assert [flag for flag in EVERYTHING if flag in line] == [missing]
    assert "did you mean" not in error_line(
        cluster.cli("drain", "a", "nowhere", "--yes", *EVERYTHING, code=2)
    )
    assert "matches no node" in error_line(cluster.cli("drain", "-l", "x=y", "--yes", code=2))
    assert "Declined" in cluster.cli("drain", "a", *EVERYTHING, stdin="n\n").stdout
    assert "nobody to ask" in cluster.cli("drain", "a", *EVERYTHING, code=2).stderr
    assert (is_cordoned(cluster, "a"), cluster.pod_names()) == (False, before)


def test_a_drain_goes_on_when_its_budget_is_loosened(cluster):
    cluster.arrange(node("a"), node("b"), deployment("web", on={"a": 1}), budget("web", maxUnavailable=0))
    with Witness(cluster.sandbox) as witness:
        process = start_drain(cluster, "a")
        cluster.await_words("Waiting: default/web")
        cluster.patch(kinds.BUDGET.path("default", "web"), {"spec": {"maxUnavailable": 1}})
        assert outcomes(cluster.finish_apply(process)) == ["Moved"]
    assert witness.dipped == []


def test_an_interrupted_drain_leaves_nothing_in_flight_and_names_the_cordoned_nodes(cluster):
    cluster.arrange(*map(node, "abc"), *singles(2), deployment("web", on={"b": 1}))
    before = cluster.pod_names()
    cluster.kubelet.hold()
    process = start_drain(cluster, "a", "node/b")
    cluster.wait(lambda: len(cluster.handed_over()) == 3, "the Surges")
    process.send_signal(signal.SIGINT)
    result = cluster.finish_apply(process, code=1)
    assert (result["result"], result["cordoned"], len(result["remaining"])) == ("Interrupted", ["a", "b"], 3)
    assert "still cordoned: a, b" in cluster.log("apply")
    cluster.assert_whole({"one0": 1, "one1": 1, "web": 1})
    assert (cluster.pod_names(), cluster.lease_holder()) == (before, "")


@pytest.mark.parametrize("flags", [(), ("--steering",)], ids=["unsteered", "steered"])
def test_a_drain_surges_what_a_rebalance_would_leave_alone(cluster, flags):
    shielded = deployment("shielded", on={"a": 1}, annotations={OURS + "skip": "true"})
    short = deployment("short", on={"a": 1, "b": 1})
    follower = deployment("follower", on={"a": 1}, affinity=near("shielded"))
    cluster.arrange(*map(node, "abc"), shielded, short, follower, deployment("paused", on={"a": 1}))
    cluster.patch(kinds.DEPLOYMENT.path("default", "paused"), {"spec": {"paused": True}})
    ill = next(each for each in cluster.pods("short") if each["spec"]["nodeName"] == "b")
    cluster.set_status(
        kinds.POD, ill["metadata"]["name"], {"conditions": [{"type": "Ready", "status": "False"}]}
    )
    with Witness(cluster.sandbox) as witness:
        result = drain(cluster, "a", *flags, protect={"minPodAge": "1h"}, suspend=True)
    assert [(move["strategy"], move["outcome"]) for move in result["moves"]] == [("Surge", "Moved")] * 4
    assert witness.dipped == []
    assert cluster.layout("follower") == cluster.layout("shielded")


def test_a_pod_that_fits_nowhere_goes_last_and_is_named(cluster):
    cluster.arrange(
        node("a"), node("b"), deployment("lone", on={"a": 1, "b": 1}, affinity=apart("lone")), *singles(1)
    )
    result = drain(cluster, "a")
    assert [(move["workload"]["name"], move["outcome"]) for move in result["moves"]] == [
        ("one0", "Moved"),
        ("lone", "Evicted"),
    ]
    assert [name[:12] for name in result["unready"]] == ["default/lone"]


def test_the_selectors_and_the_grace_period_mean_what_they_do_to_kubectl(cluster):
    nodes = [node("a", labels={"batch": "1"}), node("b")]
    cluster.arrange(*nodes, *singles(2), deployment("sole", on={"a": 1}, own=RECREATE))
    with Proxy(cluster.sandbox) as proxy:
        flags = ["-l", "batch in (1,2)", "--pod-selector=app!=one1", "--grace-period=7", "--force=true"]
        cluster.finish_apply(cluster.start_run("drain", proxy.url, *flags))
    evictions = [json.loads(each.body) for each in proxy.requests if "/eviction" in each.path]
    assert {each["deleteOptions"]["gracePeriodSeconds"] for each in evictions} == {7}
    assert (cluster.layout(), cluster.layout("one1")) == ({"a": 1, "b": 2}, {"a": 1})


def test_an_operator_stands_aside_for_the_command_and_then_leads_again(cluster):
    cluster.arrange(node("a"), node("b"), *singles(2))
    cluster.add(policy(annotations={"dry-run": "true"}))
    cluster.operate()
    cluster.operate(name="standby")
    cluster.wait(lambda: "plan" in cluster.status(), "the operator")
    assert outcomes(drain(cluster, "a")) == ["Moved"] * 2
    cluster.wait(lambda: cluster.lease_holder().startswith("operator"), "an operator to lead")


def test_a_steered_drain_sends_no_pod_to_a_node_that_is_remembered_as_failed(cluster):
    cluster.arrange(*map(node, "abc"), *singles(6), deployment("ballast", "1", on={"c": 1}))
    cluster.kubelet.hold_on("b")
    drain(cluster, "a", "--steering", "--pod-selector=app=one0", code=1, limits={"readyTimeout": "3s"})
    assert list(cluster.cooldowns()) == ["/Node/b"]
    cluster.await_settled()
    with Witness(cluster.sandbox) as witness:
        drain(cluster, "a", "--steering")
    assert ({place for _, place in witness.arrived}, witness.dipped) == ({"c"}, [])


@pytest.mark.parametrize(
    "own",
    [
        {"backoffLimit": 0},
        {"backoffLimit": 1},
        {"backoffLimit": 0, "podFailurePolicy": {"rules": [{"action": "Ignore", **ON_DISRUPTION}]}},
        {"podFailurePolicy": {"rules": [{"action": "FailJob", **ON_DISRUPTION}]}},
        {"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 0},
        {"completionMode": "Indexed", "completions": 1, "backoffLimitPerIndex": 1},
    ],
    ids=["no retry", "a retry", "ignored", "failed", "none for the index", "one for the index"],
)
def test_the_forecast_knows_whether_the_job_controller_will_fail_a_job(cluster, own):
    cluster.arrange(node("a"), node("b"), job("batch", on={"a": 1}, own=own))
    cluster.wait(lambda: cluster.pods()[0]["status"]["phase"] == "Running", "its pod")
    plan = cluster.ask("drain", "a", "--dry-run")
    cluster.await_scheduler()
    cluster.cordon(["a"])
    (old,) = cluster.pods()
    cluster.kubelet.stop_delay = 30
    cluster.evict(old)
    # The stand-in kubelet reports no ending, and a Job with a failure policy waits for one.
    cluster.set_status(kinds.POD, old["metadata"]["name"], {"phase": "Failed"})

    def fate():
        conditions = cluster.api.get(kinds.JOB.path("default", "batch"))["status"].get("conditions", ())
        return "failed" if any(each["type"] == "Failed" for each in conditions) else cluster.layout()["b"]

    assert (cluster.until(fate, "the Job to fail or retry") == "failed") == bool(plan["problems"])


def test_a_drain_ends_with_an_account_in_json_and_as_a_page(cluster, tmp_path):
    only = deployment("only", on={"a": 1}, own={"strategy": {"type": "Recreate"}})
    cluster.arrange(node("a"), node("b"), only, deployment("web", on={"a": 2}))
    cluster.kubelet.start_delay = 1
    with Witness(cluster.sandbox) as witness:
        down, spared = drain(cluster, "a", f"--report={tmp_path / 'drain.html'}")["account"]
    assert (down["name"], down["secondsDown"]) == (
        "only",
        pytest.approx(witness.seconds_down["only"], abs=0.5),
    )
    assert (spared["podsReplaced"], spared["secondsShort"], down["secondsDown"] >= 0.9) == (2, 0, True)
    assert '<rect class="down"' in (tmp_path / "drain.html").read_text()
