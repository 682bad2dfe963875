"""The pods that must stay, and what lets them go."""

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import (
    OURS,
    budget,
    container,
    deployment,
    mount,
    node,
    piled,
    pod,
    policy,
    resource,
    selector,
    volume,
)
from tests.support.commands import moved_apps, outcomes, reasons, staying
from tests.support.witness import Witness

GPU = "nvidia.com/gpu"


def crowded(*objects):
    """Node a is so full that anything which may leave it will."""
    size = {"cpu": "16", "offers": {GPU: "4"}}
    return [node("a", **size), node("b", **size), pod("ballast", "8", on="a"), *objects]


def test_system_pods_count_as_load_and_stay(cluster):
    template = deployment("x", "100m")["spec"]["template"]
    job = {
        **template,
        "metadata": {"labels": {"app": "job"}},
        "spec": {**template["spec"], "restartPolicy": "Never", "nodeName": "a"},
    }
    cluster.arrange(
        *crowded(),
        resource(
            "apps/v1", "DaemonSet", "agent", "default", spec={"selector": selector("x"), "template": template}
        ),
        resource("batch/v1", "Job", "job", "default", spec={"template": job}),
        pod("mirror", "100m", on="a", metadata={"annotations": {"kubernetes.io/config.mirror": "abc"}}),
        deployment(
            "dns", "100m", on={"a": 2}, namespace="kube-system", priorityClassName="system-cluster-critical"
        ),
        deployment("db", "100m", on={"a": 1}, kind="StatefulSet"),
        deployment("loose", "100m", on={"a": 2}, kind="ReplicaSet"),
        deployment("model", on={"a": 2}, containers=[container("100m", resources={"limits": {GPU: 1}})]),
        deployment("logs", "100m", on={"a": 2}, volumes=[{"name": "logs", "hostPath": {"path": "/var/log"}}]),
        deployment("batch", "100m", on={"a": 2}, schedulerName="volcano"),
    )
    cluster.wait(lambda: cluster.layout() == {"a": 15, "b": 1}, "the DaemonSet and the Job")
    plan = cluster.plan()
    assert (plan["state"], plan["moves"]) == ("Blocked", [])
    assert plan["nodes"][0]["before"]["cpu"] == round(9400 / 160, 1)
    expected = {
        "agent": "DaemonSet",
        "job": "Job",
        "mirror": "MirrorPod",
        "ballast": "BarePod",
        "dns": "SystemCritical",
        "db": "StatefulSet",
        "loose": "UnknownOwner",
        "model": "Devices",
        "logs": "LocalStorage",
        "batch": "Unpredictable",
    }
    assert {app: reasons(plan, app) for app in expected} == {
        app: {reason} for app, reason in expected.items()
    }
    assert len(plan["skipped"]) == 16

    lifted = cluster.plan(allow=["SystemCritical", "Devices", "LocalStorage", "StatefulSets", "Downtime"])
    assert set(moved_apps(lifted)) == {"dns", "db", "model", "logs"}


def test_opt_outs_are_honoured_by_their_meaning(cluster):
    autoscaler, karpenter = "cluster-autoscaler.kubernetes.io/safe-to-evict", "karpenter.sh/do-not-disrupt"
    stay = [
        {autoscaler: "false"},
        {karpenter: "true"},
        {karpenter: "2h"},
        {OURS + "skip": "true"},
        {OURS + "skip": "yes"},
    ]
    stay.append({"descheduler.alpha.kubernetes.io/prefer-no-eviction": ""})
    go = [{autoscaler: "true"}, {karpenter: "false"}, {karpenter: "1ms"}, {OURS + "skip": "False"}]
    go.append({"descheduler.alpha.kubernetes.io/evict": "true"})
    skip = {"annotations": {OURS + "skip": "true"}}
    cluster.arrange(
        *crowded(resource("v1", "Namespace", "fenced", metadata=skip)),
        *(deployment(f"stay{at}", "100m", on={"a": 1}, annotations=marks) for at, marks in enumerate(stay)),
        *(deployment(f"go{at}", "100m", on={"a": 1}, annotations=marks) for at, marks in enumerate(go)),
        deployment("stay-workload", "100m", on={"a": 1}, metadata=skip),
        deployment("stay-namespace", "100m", on={"a": 1}, namespace="fenced"),
    )
    plan = cluster.plan()
    assert moved_apps(plan) == [f"go{at}" for at in range(len(go))]
    assert reasons(plan, "stay") == {"OptedOut"}


@pytest.mark.parametrize("minimum", [None, 1, "100%"])
def test_a_single_replica_moves_by_surge_with_no_gap_and_by_nothing_else(cluster, minimum):
    cluster.arrange(
        *crowded(
            deployment("solo", on={"a": 1}), *([budget("solo", minAvailable=minimum)] if minimum else [])
        )
    )
    for strategy in ("Evict", "ScaleCycle"):
        assert reasons(cluster.plan(strategy=strategy), "solo") == {"LastReplica"}
    with Witness(cluster.sandbox) as witness:
        run = cluster.apply(limits={"minOverlap": "1s"})
    assert [(move["strategy"], move["outcome"]) for move in run["moves"]] == [("Surge", "Moved")]
    assert (witness.fewest["solo"], witness.most["solo"], witness.written) == (1, 2, [])
    assert cluster.layout("solo") == {"b": 1}


def test_a_pod_that_must_not_run_twice_stays_unless_downtime_is_allowed(cluster):
    cluster.arrange(
        *crowded(*volume("data")),
        deployment("recreate", on={"a": 1}, own={"strategy": {"type": "Recreate"}}),
        deployment("nosurge", on={"a": 1}, own={"strategy": {"rollingUpdate": {"maxSurge": 0}}}),
        deployment("claimed", on={"a": 1}, volumes=mount("data")),
    )
    apps = ["claimed", "nosurge", "recreate"]
    auto, surge = cluster.plan(), cluster.plan(strategy="Surge", allow=["Downtime"])
    assert all(
        reasons(auto, app) == {"LastReplica"} and reasons(surge, app) == {"CannotSurge"} for app in apps
    )
    assert "ReadWriteOnce" in staying(auto, "claimed")[0]["message"]

    cluster.kubectl("annotate", "deployment/recreate", OURS + "allow=LocalStorage, Downtime")
    cluster.await_settled()
    assert moved_apps(cluster.plan()) == ["recreate"]
    with Witness(cluster.sandbox) as witness:
        run = cluster.apply(allow=["Downtime"])
    assert moved_apps(run) == apps
    assert {(move["strategy"], move["outcome"]) for move in run["moves"]} == {("Evict", "Moved")}
    assert [witness.most[app] for app in apps] == [1, 1, 1]


def test_a_stateful_set_moves_by_eviction_once_its_namespace_allows_it(cluster):
    namespace = resource(
        "v1", "Namespace", "stateful", metadata={"annotations": {OURS + "allow": "StatefulSets"}}
    )
    db = deployment("db", "1", on={"a": 2}, kind="StatefulSet", namespace="stateful")
    cluster.arrange(namespace, node("a"), node("b"), db)
    with Witness(cluster.sandbox) as witness:
        (move,) = cluster.apply()["moves"]
    assert (move["strategy"], move["outcome"], move["replacement"]) == ("Evict", "Moved", move["pod"])
    assert cluster.layout() == {"a": 1, "b": 1}
    assert witness.fewest["db"] == 1


def test_a_pod_that_cannot_move_yet_is_tried_again_later(cluster):
    cluster.arrange(*crowded(*(deployment(app, on={"a": 1}) for app in ("unready", "rolling", "paused"))))
    assert reasons(cluster.plan(protect={"minPodAge": "1h"}), "paused") == {"TooYoung"}

    def set_ready(status):
        cluster.set_status(
            kinds.POD,
            min(cluster.pod_names("unready")),
            {"conditions": [{"type": "Ready", "status": status}]},
        )

    set_ready("False")
    cluster.kubelet.hold()
    cluster.kubectl("rollout", "restart", "deployment/rolling")
    cluster.kubectl("rollout", "pause", "deployment/paused")
    cluster.operate()
    cluster.add(policy())
    cluster.await_condition("Progressing", "Retrying")
    status = cluster.status()
    assert (status["lastRun"]["moves"], status["plan"]["state"], "dueSince" in status) == (
        [],
        "Fixable",
        True,
    )
    assert reasons(status["plan"], "unready") == {"NotReady"}
    assert reasons(status["plan"], "paused") == {"WorkloadUnsettled"}
    assert "WorkloadUnsettled" in reasons(status["plan"], "rolling")

    set_ready("True")
    cluster.kubectl("rollout", "resume", "deployment/paused")
    cluster.kubelet.release()
    cluster.wait(lambda: cluster.layout("paused") == cluster.layout("unready") == {"b": 1}, "the later moves")
    cluster.await_condition("Progressing", "Idle")
    assert cluster.status()["lastRun"]["trigger"] == "Retry"


def test_two_budgets_on_one_pod_are_both_named_and_the_run_goes_on(cluster):
    cluster.arrange(*piled())
    cluster.add(budget("first", "app0", maxUnavailable=1), budget("second", "app0", minAvailable=1))
    plan = cluster.plan()
    assert reasons(plan, "app0") == {"MultipleBudgets"}
    assert "first and second" in staying(plan, "app0")[0]["message"]
    assert set(moved_apps(cluster.apply())) == {"app1"}


@pytest.mark.parametrize("strategy", ["Evict", "ScaleCycle"])
def test_a_budget_over_several_workloads_limits_what_is_in_flight(cluster, strategy):
    shared = budget("shared", minAvailable=5)
    shared["spec"]["selector"] = {"matchLabels": {"tier": "web"}}
    cluster.arrange(*piled(apps=3, labels={"tier": "web"}), shared)
    cluster.kubelet.start_delay = 0.7
    with Witness(cluster.sandbox) as witness:
        assert outcomes(cluster.apply(strategy=strategy)) == ["Moved"] * 3
    assert witness.fewest_in_all == 5
