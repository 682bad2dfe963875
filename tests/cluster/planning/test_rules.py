"""Affinity, anti-affinity, spread and volumes: never broken, and repaired where they are."""

import pytest

from tests.support.builders import (
    ZONE,
    apart,
    deployment,
    mount,
    near,
    node,
    on_nodes,
    pod,
    resource,
    spread,
    taint,
    volume,
)
from tests.support.commands import moved_apps, outcomes, reasons


def purposes(run):
    assert set(outcomes(run)) == {"Moved"}
    return [move["reason"] for move in run["moves"]]


def test_host_anti_affinity_keeps_a_replica_where_it_is(cluster):
    solo = deployment("solo", "1", on={"a": 1, "b": 1}, affinity=apart("solo"))
    cluster.arrange(node("a"), node("b"), solo, deployment("web", "250m", on={"a": 8}))
    assert set(moved_apps(cluster.apply())) == {"web"}
    assert cluster.layout("solo") == {"a": 1, "b": 1}


def test_the_anti_affinity_of_a_pod_on_the_idle_node_counts_too(cluster):
    hermit = pod("hermit", on="b", affinity=apart("web"))
    cluster.arrange(node("a"), node("b"), hermit, deployment("web", "1", on={"a": 3}))
    explanation = cluster.ask("explain", f"default/{min(cluster.pod_names('web'))}")
    assert explanation["nodes"][1]["reasons"] == ["node(s) didn't satisfy existing pods anti-affinity rules"]
    assert cluster.plan()["moves"] == []


@pytest.mark.parametrize(
    ("rule", "purpose"),
    [
        ({"affinity": apart("web", weight=100)}, "Preference"),
        ({"topologySpreadConstraints": spread("web")}, "Preference"),
        ({"affinity": apart("web")}, "RequiredRule"),
        ({"topologySpreadConstraints": spread("web", hard=True)}, "RequiredRule"),
        ({}, "ReplicaSpread"),
    ],
    ids=["preferred anti-affinity", "soft spread", "required anti-affinity", "hard spread", "no rule"],
)
def test_replicas_at_2_1_0_take_one_move_although_requests_look_balanced(cluster, rule, purpose):
    cluster.arrange(*map(node, "abc"), deployment("web", "10m", on={"a": 2, "b": 1}, **rule))
    assert cluster.plan(balance={"repairRules": False, "spreadReplicas": False})["state"] == "WithinTolerance"
    assert purposes(cluster.apply()) == [purpose]
    assert cluster.layout() == {"a": 1, "b": 1, "c": 1}


def test_repairs_are_made_in_order_of_weight(cluster):
    cluster.arrange(
        node("a"),
        node("b", labels={"disk": "fast"}),
        deployment("crowded", "10m", on={"a": 2}),
        deployment("fond", "10m", on={"a": 1}, affinity=on_nodes("disk", "fast", weight=10)),
        deployment("strict", "10m", on={"a": 1}, affinity=on_nodes("disk", "fast")),
    )
    run = cluster.apply(limits={"maxConcurrent": 1})
    assert purposes(run) == ["RequiredRule", "Preference", "ReplicaSpread"]
    assert cluster.layout() == {"a": 1, "b": 3}


@pytest.mark.parametrize("weight", [None, 50])
def test_a_pod_is_brought_back_to_the_pod_that_it_wants_to_be_near(cluster, weight):
    anchor = pod("anchor", on="b", metadata={"labels": {"app": "anchor"}})
    cluster.arrange(
        node("a"),
        node("b"),
        anchor,
        deployment("web", "10m", on={"a": 1}, affinity=near("anchor", weight=weight)),
    )
    assert purposes(cluster.apply()) == ["Preference" if weight else "RequiredRule"]
    assert cluster.layout("web") == {"b": 1}


def test_a_workload_with_a_pending_replica_is_left_alone(cluster):
    down = node("c", zone="west", taints=[taint("node.kubernetes.io/unreachable")])
    web = deployment("web", "500m", on={"a": 2}, nodeSelector={})
    cluster.arrange(node("a", zone="east"), node("b", zone="east"), down, web)
    cluster.stop_scheduler()
    cluster.scale("web", 3)
    cluster.wait(lambda: cluster.layout("web")[None], "a Pending replica")
    cluster.wait(lambda: cluster.plan()["moves"] == [], "the Deployment's status")
    plan = cluster.plan()
    assert reasons(plan, "web") == {"WorkloadUnsettled"}
    assert (plan["state"], plan["moreLater"]) == ("Fixable", True)


def test_a_pod_stays_in_the_zone_of_its_volume(cluster):
    cluster.arrange(
        node("a", zone="east"),
        node("b", zone="west"),
        *volume("data", mode="ReadWriteMany", zone="east"),
        deployment("web", "1", on={"a": 3}, volumes=mount("data")),
    )
    explanation = cluster.ask("explain", f"default/{min(cluster.pod_names())}")
    assert explanation["nodes"][1]["reasons"] == ["node(s) didn't match PersistentVolume's node affinity"]
    assert cluster.plan()["moves"] == []


def virtual(name, zone):
    return node(
        name,
        "10000",
        "4Ti",
        zone=zone,
        labels={"type": "virtual-kubelet"},
        taints=[taint("virtual-kubelet.io/provider")],
    )


def test_with_only_virtual_nodes_there_are_no_pools_and_explain_still_works(cluster):
    cluster.arrange(
        virtual("cloud", "west"),
        deployment("web", "1", on={"cloud": 1}, tolerations=[{"operator": "Exists"}]),
    )
    assert cluster.plan()["state"] == "NoPools"
    explanation = cluster.ask("explain", f"default/{min(cluster.pod_names())}")
    assert explanation["landing"] == ["cloud"]
    assert explanation["skipped"]["message"] == "its node is virtual"


def test_a_replacement_that_would_have_to_preempt_is_not_started(cluster):
    urgent = resource("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=1000)
    cluster.add(urgent)
    web = deployment("web", "1", on={"a": 4}, priorityClassName="urgent")
    cluster.arrange(node("a"), node("b"), web, pod("victim", "3500m", on="b"))
    plan = cluster.plan()
    assert (plan["moves"], reasons(plan, "web")) == ([], {"NoFit"})


def test_virtual_nodes_are_outside_the_balance_but_their_pods_count_for_zone_rules(cluster):
    rival = pod("rival", "1", on="cloud", metadata={"labels": {"app": "rival"}})
    web = deployment("web", "1", on={"a": 2}, affinity=apart("rival", ZONE))
    cluster.arrange(node("a", zone="east"), node("b", zone="west"), virtual("cloud", "west"), rival, web)
    plan = cluster.plan()
    assert [pool["nodes"] for pool in plan["pools"]] == [2]
    assert (plan["moves"], reasons(plan, "web")) == ([], {"WouldReturn"})
