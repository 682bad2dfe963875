"""Which nodes are balanced together, when a pod may cross between pools, and what is said of each."""

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.planning.state.pools import pool_key
from tests.support.builders import deployment, node, on_nodes, piled, pod, singles, taint
from tests.support.commands import cli, reasons, staying
from tests.support.offline import as_list, changed, expand, plan_of, snapshot_of

ARCH, OS = "kubernetes.io/arch", "kubernetes.io/os"
FALLBACK = taint("fallback", "PreferNoSchedule")


def pools(plan):
    return {pool["name"]: pool["state"] for pool in plan["pools"]}


def destinations(plan):
    return [move["to"] for move in plan["moves"]]


def beside_arm(*workloads):
    return expand([node("a", labels={ARCH: "amd64"}), node("arm", labels={ARCH: "arm64"}), *workloads])


def read_node(built):
    return snapshot_of([built]).get(kinds.NODE, "", built["metadata"]["name"])


def true(*conditions):
    return {"status": {"conditions": [{"type": each, "status": "True"} for each in conditions]}}


@pytest.mark.parametrize("steering", [False, True])
@pytest.mark.parametrize(
    ("other", "name"),
    [
        ({"labels": {ARCH: "arm64"}}, "arm64"),
        ({"labels": {OS: "windows"}}, "windows"),
        ({"status": {"nodeInfo": {"architecture": "arm64"}}}, "arm64"),
    ],
)
def test_an_idle_node_of_another_platform_is_another_pool_and_gets_nothing(other, name, steering):
    plan = plan_of(expand([node("a"), node("idle", **other), deployment("web", on={"a": 6})]), steering)
    assert pools(plan) == {"default": "WithinTolerance", name: "WithinTolerance"}
    assert plan["moves"] == []


@pytest.mark.parametrize("strategy", ["Surge", "Evict", "ScaleCycle"])
def test_a_pod_stays_if_the_scheduler_might_put_it_on_another_architecture(strategy):
    plan = plan_of(beside_arm(node("b"), deployment("web", on={"a": 6})), strategy=strategy)
    assert (plan["state"], reasons(plan, "web")) == ("Blocked", {"WouldLeavePool"})
    assert "architecture that it is not known to run on" in staying(plan, "web")[0]["message"]


def test_steering_balances_a_pool_beside_an_idle_node_of_another_architecture():
    objects = beside_arm(node("b"), deployment("web", on={"a": 6}))
    assert destinations(plan_of(objects, steering=True)) == ["b"] * 3
    assert [each["summary"] for each in plan_of(objects)["advice"]] == ["Turn on steering"]


def test_a_ready_sibling_is_evidence_for_its_own_workload_only():
    plan = plan_of(beside_arm(deployment("both", on={"a": 3, "arm": 1}), deployment("web", on={"a": 4})))
    assert [(move["workload"]["name"], move["to"]) for move in plan["moves"]] == [("both", "arm")]


@pytest.mark.parametrize(
    "state", [{"status": {"conditions": []}}, {"metadata": {"deletionTimestamp": "2029-01-01T00:00:00Z"}}]
)
def test_a_sibling_that_does_not_serve_is_no_evidence(state):
    objects = beside_arm(deployment("both", on={"arm": 1, "a": 5}))
    assert plan_of(changed(objects, "Pod", "both-0", **state))["moves"] == []


@pytest.mark.parametrize(
    ("affinity", "moves"),
    [
        (on_nodes(ARCH, "amd64", "arm64"), 2),
        (on_nodes(ARCH, "amd64", "arm64", weight=1), 2),
        (on_nodes("kubernetes.io/hostname", "a", "arm"), 0),
    ],
)
def test_an_affinity_is_evidence_if_it_names_the_architecture(affinity, moves):
    plan = plan_of(beside_arm(deployment("web", on={"a": 4}, affinity=affinity)))
    assert destinations(plan) == ["arm"] * moves


def test_a_cluster_that_is_all_arm_is_one_pool():
    nodes = [node(name, labels={ARCH: "arm64"}) for name in "ab"]
    plan = plan_of(expand([*nodes, *singles(4)]))
    assert (pools(plan), plan["moveCount"]) == ({"default": "Fixable"}, 2)


@pytest.mark.parametrize(
    ("uneven", "name", "other"), [("linux", "default", "windows"), ("windows", "windows", "default")]
)
def test_each_pool_has_its_own_state_and_the_verdict_names_the_one_that_it_speaks_of(uneven, name, other):
    idle = "windows" if uneven == "linux" else "linux"
    nodes = [node(each, labels={OS: uneven if each in "ab" else idle}) for each in "abcd"]
    objects = expand([*nodes, *singles(4, nodeSelector={OS: uneven})])
    assert pools(plan_of(objects)) == {name: "Fixable", other: "WithinTolerance"}
    screen = " ".join(cli("plan", "-f", "-", stdin=as_list(objects)).stdout.split())
    assert f"2 moves would take the imbalance of pool {name} from 40 to 0 points." in screen


def test_a_pool_that_is_blocked_is_not_hidden_by_one_that_can_be_fixed():
    windows = [node(name, labels={OS: "windows"}) for name in "cd"]
    objects = [node("a"), node("b"), *windows, *singles(4, nodeSelector={"kubernetes.io/hostname": "a"})]
    objects.append(deployment("win", on={"c": 4}, nodeSelector={OS: "windows"}))
    assert pools(plan_of(expand(objects))) == {"default": "Blocked", "windows": "Fixable"}


def on_fallback(layout, **fields):
    workloads = [deployment(f"app{number}", "400m", on=layout, **fields) for number in range(4)]
    return expand([node("a", taints=[FALLBACK]), node("b"), node("c"), *workloads])


@pytest.mark.parametrize("steering", [False, True])
def test_every_pod_leaves_a_node_that_prefers_none(steering):
    plan = plan_of(on_fallback({"a": 2}), steering)
    assert [move["reason"] for move in plan["moves"]] == ["Preference"] * 8
    assert sorted(destinations(plan)) == ["b"] * 4 + ["c"] * 4
    after = plan_of(on_fallback({"b": 1, "c": 1}), steering)
    assert (after["state"], after["moves"]) == ("WithinTolerance", [])


def test_pods_that_tolerate_the_soft_taint_stay():
    plan = plan_of(on_fallback({"a": 2}, tolerations=[{"key": "fallback", "operator": "Exists"}]))
    assert (plan["state"], plan["moves"]) == ("WithinTolerance", [])


def test_a_pool_label_that_pods_do_not_select_is_pointed_out_once_and_steering_is_advised():
    nodes = [node(name, labels={"group": group}) for name, group in zip("abc", "xxy", strict=True)]
    objects = expand([*nodes, *singles(8), pod("resident", "400m", "800Mi", on="b")])
    plan = plan_of(objects, balance={"poolBy": ["group"]})
    assert reasons(plan, "one") == {"WouldLeavePool"}
    (note,) = plan["notes"]
    assert note.startswith("balance.poolBy names group, but 8 pods do not select nodes by it")
    (advice,) = plan["advice"]
    assert (advice["steering"], advice["patch"], advice["imbalance"]) == (True, {"spec": {}}, 10)


@pytest.mark.parametrize(
    "mark",
    [
        {"taints": [taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule", "1700000000")]},
        true("Ready", "MaintenancePlanned"),
    ],
)
def test_a_node_that_may_be_removed_is_no_destination_but_is_not_under_maintenance(mark):
    marked = node("b", **mark)
    assert (read_node(marked).maintenance, read_node(marked).unwell) == (None, None)
    assert pool_key(read_node(marked), PolicySpec()) == "default"
    assert destinations(plan_of(expand([node("a"), marked, node("c"), *singles(4)]), True)) == ["c", "c"]


@pytest.mark.parametrize(
    "mark",
    [
        {"taints": [taint("UpdateInProgress", "PreferNoSchedule")]},
        {"taints": [taint("node.cluster.x-k8s.io/outdated-revision", "PreferNoSchedule")]},
        true("Ready", "DrainInProgress"),
        true("Ready", "Drained"),
        true("Ready", "MaintenanceInProgress"),
        true("Ready", "GracefulNodeShutdownInProgress"),
    ],
)
def test_the_marks_of_an_upgrade_are_maintenance(mark):
    assert read_node(node("b", **mark)).maintenance
    plan = plan_of(expand([node("a"), node("b", **mark), *singles(4)]), True)
    assert ([each["name"] for each in plan["nodes"]], plan["moves"]) == (["a"], [])


@pytest.mark.parametrize("key", ["node.cilium.io/agent-not-ready", "node.cluster.x-k8s.io/uninitialized"])
def test_a_node_that_is_starting_is_unwell_and_no_pool_of_its_own(key):
    starting = node("b", taints=[taint(key)])
    assert (read_node(starting).unwell, read_node(starting).maintenance) == (f"tainted {key}", None)
    assert pool_key(read_node(starting), PolicySpec()) == "default"
    assert list(pools(plan_of([node("a"), starting]))) == ["default"]


def test_only_the_ready_condition_makes_a_node_ready_and_a_false_one_marks_nothing():
    assert read_node(node("b", **true("MaintenancePlanned"))).unwell == "not Ready"
    conditions = [{"type": "Ready", "status": "True"}, {"type": "Drained", "status": "False"}]
    assert read_node(node("b", status={"conditions": conditions})).unfit is None


@pytest.mark.parametrize(
    ("resource", "pool_count"),
    [
        ("smarter-devices/uinput", 1),
        ("example.com/output", 1),
        ("example.com/migration-slots", 1),
        ("vpc.amazonaws.com/efa", 1),
        ("nvidia.com/gpu", 2),
        ("nvidia.com/mig-1g.5gb", 2),
        ("gpu.intel.com/i915", 2),
        ("aws.amazon.com/neuroncore", 2),
        ("google.com/tpu", 2),
    ],
)
def test_only_a_whole_word_for_an_accelerator_splits_a_pool(resource, pool_count):
    assert len(plan_of([node("a"), node("b", offers={resource: "4"})])["pools"]) == pool_count


def test_a_move_is_found_although_the_emptiest_nodes_would_gain_nothing_from_it():
    small = [node(f"small{number:02}", "1") for number in range(29)]
    objects = [node("a"), node("large", "64"), *small, pod("ballast", "8", on="large")]
    objects += [deployment(f"big{number}", "1500m", on={"a": 1}) for number in range(2)]
    plan = plan_of(expand(objects), balance={"resources": ["cpu"]})
    assert (plan["state"], destinations(plan)) == ("Fixable", ["large", "large"])


def test_a_node_at_its_limit_of_pods_is_named():
    objects = changed(expand(piled(cpu="10m")), "Node", "a", status={"allocatable": {"pods": "4"}})
    assert any(note.startswith("a is at its limit of 4 pods") for note in plan_of(objects)["notes"])
