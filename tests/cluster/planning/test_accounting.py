"""What counts as load, and what a replacement will ask for."""

import json
import re
from decimal import Decimal

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import CONTROL_PLANE, container, deployment, node, piled, pod, resource, taint
from tests.support.commands import moved_apps, outcomes, reasons, staying

GPU = "nvidia.com/gpu"
MIB = 2**20


def big_node(name):
    capacity = {"cpu": "8", "memory": "32099244Ki"}
    return node(name, "7800m", "29270956Ki", status={"capacity": capacity})


def usage(cluster):
    return {each["name"]: each["resources"] for each in cluster.ask("nodes")["nodes"]}


def described(cluster, name):
    """The requests under "Allocated resources" in `kubectl describe node`."""
    units = {"": 1, "m": Decimal("0.001"), "k": 1000, "M": 10**6, "Ki": 2**10, "Mi": 2**20, "Gi": 2**30}
    table = cluster.kubectl("describe", "node", name).stdout.split("Allocated resources:")[1]
    rows = re.findall(r"(?m)^  (\S+) +(\d+)([A-Za-z]*) ", table)
    return {key: int(size) * units[unit] * (1000 if key == "cpu" else 1) for key, size, unit in rows}


def test_load_and_fit_use_allocatable_and_explain_shows_the_reservation(cluster):
    cluster.arrange(big_node("a"), pod("half", "3900m", on="a"), pod("large", memory="30Gi"))
    resources = usage(cluster)["a"]
    assert resources["cpu"] == {
        "capacity": 8000,
        "reserved": 200,
        "allocatable": 7800,
        "requested": 3900,
        "free": 3900,
    }
    assert resources["memory"]["reserved"] == 2762 * MIB
    assert cluster.plan()["nodes"][0]["before"]["cpu"] == 50

    conditions = cluster.until(
        lambda: cluster.api.get(kinds.POD.path("default", "large"))["status"].get("conditions"), "a verdict"
    )
    explanation = cluster.ask("explain", "default/large")
    assert explanation["summary"] == "0/1 nodes are available: 1 Insufficient memory."
    assert conditions[0]["message"].startswith(explanation["summary"])
    (verdict,) = explanation["nodes"]
    assert (verdict["fits"], verdict["reasons"], verdict["score"]) == (False, ["Insufficient memory"], None)
    assert verdict["shortages"]["memory"]["reserved"] == 2762 * MIB
    assert verdict["shortages"]["memory"]["short"] == 30 * 2**30 - 29270956 * 1024
    table = cluster.cli("explain", "default/large").stdout
    assert explanation["summary"] in table
    assert "2762Mi" in table


def test_millicores_gpus_and_pending_pods_count_but_finished_ones_do_not(cluster):
    cluster.kubelet.hold(lambda labels: "held" in labels)
    cluster.arrange(
        node("a", offers={GPU: "2"}),
        deployment("small", "100m", on={"a": 10}),
        pod("gpu", on="a", containers=[container(resources={"limits": {GPU: "1"}})]),
        pod("pending", "50m", on="a", metadata={"labels": {"held": ""}}),
        pod("done", "2", on="a", metadata={"labels": {"held": ""}}, restartPolicy="Never"),
    )
    cluster.set_status(kinds.POD, "done", {"phase": "Succeeded"})
    requested = {name: room["requested"] for name, room in usage(cluster)["a"].items()}
    assert requested == {"cpu": 1050, "memory": 0, "pods": 12, GPU: 1}


def test_nodes_agrees_with_kubectl_describe(cluster):
    sidecar = container("70m", "33Mi", "proxy", restartPolicy="Always")
    cluster.arrange(
        big_node("a"),
        node("b", offers={GPU: "4", "ephemeral-storage": "100Gi", "hugepages-2Mi": "1Gi"}),
        resource(
            "node.k8s.io/v1",
            "RuntimeClass",
            "heavy",
            handler="heavy",
            overhead={"podFixed": {"cpu": "11m", "memory": "7M"}},
        ),
        deployment("plain", "0.333", "129e6", on={"a": 3, "b": 1}),
        deployment(
            "init", "100m", "64Mi", on={"a": 1}, initContainers=[sidecar, container("1", "10Mi", "migrate")]
        ),
        deployment("overhead", "1m", "1Ki", on={"a": 1, "b": 2}, runtimeClassName="heavy"),
        pod(
            "limits",
            on="b",
            containers=[
                container(
                    resources={
                        "limits": {GPU: 3, "memory": "1G", "hugepages-2Mi": "4Mi", "ephemeral-storage": "1Gi"}
                    }
                )
            ],
        ),
    )
    for name, resources in usage(cluster).items():
        theirs = {key: size for key, size in described(cluster, name).items() if size}
        ours = {
            key: room["requested"] for key, room in resources.items() if room["requested"] and key != "pods"
        }
        assert ours == theirs
        assert len(ours) >= 2


def test_a_sidecar_counts_beside_the_container(cluster):
    sidecar = container("1", name="proxy", restartPolicy="Always")
    cluster.arrange(
        node("a"),
        node("b"),
        deployment("mesh", "1", on={"a": 2}, initContainers=[sidecar]),
        pod("ballast", "2500m", on="b"),
    )
    assert usage(cluster)["a"]["cpu"]["requested"] == 4000
    plan = cluster.plan()
    assert (plan["state"], plan["moves"]) == ("Blocked", [])
    assert {each["message"] for each in staying(plan, "mesh")} == {
        "0/2 nodes are available: 2 Insufficient cpu."
    }


def test_the_control_plane_is_outside_the_balance(cluster):
    cluster.arrange(
        node("control", labels={CONTROL_PLANE: ""}, taints=[taint(CONTROL_PLANE)]),
        node("a"),
        node("b"),
        pod("etcd", "200m", on="control"),
        deployment("web", "200m", on={"a": 17, "b": 8}),
    )
    run = cluster.apply()
    assert run["imbalance"]["before"] == 45
    assert run["imbalance"]["after"] <= 10
    assert {(move["from"], move["landedOn"]) for move in run["moves"]} == {("a", "b")}


def test_an_imbalance_of_memory_alone_is_acted_on(cluster):
    heavy = [deployment(f"heavy{number}", "50m", "1700Mi", on={"a": 1}) for number in range(4)]
    cluster.arrange(
        node("a", memory="8000Mi"),
        node("b", memory="8000Mi"),
        *heavy,
        pod("cpu-a", "1", on="a"),
        pod("cpu-b", "1200m", "1200Mi", on="b"),
    )
    assert cluster.plan()["pools"][0]["before"] == {"cpu": 0, "memory": 70}
    run = cluster.apply()
    assert outcomes(run) == ["Moved"] * 2
    assert run["imbalance"] == {"before": 70, "after": 15}


def test_pods_without_requests_are_counted_and_named(cluster):
    cluster.arrange(
        node("a"), node("b"), deployment("free", None, on={"a": 4, "b": 3}), pod("sized", "1m", on="a")
    )
    for command in ("nodes", "plan"):
        report = " ".join(cluster.cli(command).stdout.split())
        assert "7 of 8 pods request no CPU or memory" in report
        assert "every figure is of requests" in report


@pytest.mark.parametrize("node_size", ["4", "16"])
def test_a_pod_resized_in_place_is_replaced_at_its_template_size(cluster, node_size):
    cluster.arrange(node("a", "8"), node("b", node_size), deployment("big", "8", on={"a": 1}))
    (name,) = cluster.pod_names()
    resize = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]}}
    cluster.kubectl("patch", "pod", name, "--subresource=resize", "-p", json.dumps(resize))
    cluster.add(pod("ballast", "5", on="a"))
    assert usage(cluster)["a"]["cpu"]["requested"] == 7000
    explanation = cluster.ask("explain", f"default/{name}")
    assert explanation["requests"] == {"cpu": 8000}
    assert [each["fits"] for each in explanation["nodes"]] == [False, node_size == "16"]
    if node_size == "4":
        assert explanation["skipped"]["reason"] == "NoFit"
        assert cluster.apply()["moves"] == []


def test_a_limit_range_added_since_sizes_the_replacement(cluster):
    cluster.arrange(*piled(apps=1, cpu=None))
    limits = [{"type": "Container", "defaultRequest": {"cpu": "300m"}, "default": {"memory": "1Gi"}}]
    cluster.add(resource("v1", "LimitRange", "defaults", "default", spec={"limits": limits}))
    predicted = cluster.ask("explain", f"default/{min(cluster.pod_names())}")["requests"]
    assert outcomes(cluster.apply()) == ["Moved"]
    real = usage(cluster)["b"]
    assert (
        predicted
        == {"cpu": real["cpu"]["requested"], "memory": real["memory"]["requested"]}
        == {"cpu": 300, "memory": 2**30}
    )


def quota(pods):
    return resource("v1", "ResourceQuota", "pods", "default", spec={"hard": {"pods": str(pods)}})


def await_quota_use(cluster, pods):
    cluster.wait(
        lambda: cluster.api.items(kinds.QUOTA.path())[0]["status"].get("used") == {"pods": str(pods)},
        "the quota",
    )


def test_a_full_quota_rules_out_a_surge_but_not_an_eviction(cluster):
    cluster.arrange(*piled(apps=1, cpu="1"))
    cluster.add(quota(2))
    await_quota_use(cluster, 2)
    assert reasons(cluster.plan(strategy="Surge"), "app0") == {"Quota"}
    assert [(move["strategy"], move["outcome"]) for move in cluster.apply()["moves"]] == [("Evict", "Moved")]


def test_surges_take_turns_for_the_last_place_in_a_quota(cluster):
    cluster.arrange(*piled(apps=3))
    cluster.add(quota(7))
    await_quota_use(cluster, 6)
    run = cluster.apply(strategy="Surge")
    assert outcomes(run) == ["Moved"] * 3
    assert moved_apps(run) == ["app0", "app1", "app2"]
