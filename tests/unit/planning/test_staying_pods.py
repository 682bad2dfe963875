"""Pods that stay, because a move would achieve nothing, break a rule or override a budget."""

import pytest

from tests.support.builders import (
    ZONE,
    budget,
    container,
    deployment,
    near,
    node,
    on_nodes,
    piled,
    pod,
    resource,
    spread,
)
from tests.support.commands import moved_apps, reasons, staying
from tests.support.offline import expand, plan_of


def crowded(*objects):
    """Node a is so full that anything which may leave it will."""
    size = {"cpu": "16", "offers": {"nvidia.com/gpu": "4"}}
    return [node("a", **size), node("b", **size), pod("ballast", "8", on="a"), *objects]


def test_one_large_pod_is_not_passed_back_and_forth():
    objects = expand([node("a"), node("b"), deployment("large", None, "6Gi", on={"a": 1})])
    plan = plan_of(objects)
    assert (plan["state"], plan["moves"], reasons(plan, "large")) == ("Blocked", [], {"NoGain"})


def test_an_uneven_remainder_is_left_alone():
    layout = {"a": 3, "b": 2, "c": 2, "d": 2, "e": 2}
    objects = expand([*map(node, layout), deployment("web", "1", on=layout)])
    assert plan_of(objects)["moves"] == []


def test_gpu_nodes_are_a_pool_of_their_own():
    gpu_nodes = [node(name, offers={"nvidia.com/gpu": "1"}) for name in ("gpu1", "gpu2")]
    objects = expand([*piled(), pod("ballast", "200m", on="b"), *gpu_nodes])
    plan = plan_of(objects)
    assert {pool["name"]: pool["nodes"] for pool in plan["pools"]} == {"default": 2, "nvidia.com/gpu": 2}
    assert (plan["moves"], reasons(plan, "app")) == ([], {"WouldLeavePool"})


def test_selectors_narrow_what_moves_but_not_what_counts():
    other = resource("v1", "Namespace", "other")
    workloads = [deployment(app, on={"a": 1}, labels={"tier": app}) for app in ("web", "db")]
    objects = expand(
        [
            *crowded(
                other, *workloads, deployment("far", on={"a": 1}, labels={"tier": "web"}, namespace="other")
            )
        ]
    )
    plan = plan_of(
        objects,
        podSelector={"matchLabels": {"tier": "web"}},
        namespaceSelector={"matchLabels": {"kubernetes.io/metadata.name": "default"}},
    )
    assert moved_apps(plan) == ["web"]
    assert reasons(plan, "db") == reasons(plan, "far") == {"NotSelected"}
    assert plan["imbalance"]["before"] == round(9500 / 160, 1)


@pytest.mark.parametrize("strategy", ["Evict", "ScaleCycle"])
def test_a_budget_with_no_room_blocks_and_is_named(strategy):
    objects = expand([*piled(apps=1, cpu="1"), budget("strict", "app0", minAvailable=2)])
    plan = plan_of(objects, strategy=strategy)
    assert (plan["state"], reasons(plan, "app0")) == ("Blocked", {"DisruptionBudget"})
    assert "PodDisruptionBudget strict" in staying(plan, "app0")[0]["message"]


def test_max_unavailable_zero_means_do_not_move_even_by_surge():
    objects = expand([*piled(apps=1, cpu="1"), budget("app0", maxUnavailable=0)])
    assert reasons(plan_of(objects), "app0") == {"DisruptionBudget"}


@pytest.mark.parametrize(
    ("namespace", "reach"),
    [
        ("default", {}),
        ("data", {"namespaces": ["data"]}),
        ("data", {"namespaceSelector": {"matchLabels": {"tier": "data"}}}),
    ],
    ids=["same namespace", "namespaces", "namespaceSelector"],
)
def test_required_affinity_holds_both_the_followers_and_their_anchor(namespace, reach):
    objects = expand(
        [
            resource("v1", "Namespace", "data", metadata={"labels": {"tier": "data"}}),
            node("a", zone="east"),
            node("b", zone="west"),
            deployment("anchor", "500m", on={"a": 1}, namespace=namespace),
            deployment("follower", "500m", on={"a": 4}, affinity=near("anchor", ZONE, **reach)),
        ]
    )
    plan = plan_of(objects)
    assert (plan["state"], plan["moves"]) == ("Blocked", [])
    assert reasons(plan, "follower") == reasons(plan, "anchor") == {"WouldReturn"}
    # Steering could send the anchor west, and no filter would stop it.
    steered = plan_of(objects, True)
    assert (steered["moves"], reasons(steered, "anchor")) == ([], {"WouldBreakRule"})


def test_an_even_spread_over_the_eligible_nodes_is_left_alone():
    nodes = [node(name, labels={"tier": "web" if name in "ab" else "other"}) for name in "abcdef"]
    rules = {"affinity": on_nodes("tier", "web"), "topologySpreadConstraints": spread("web")}
    objects = expand([*nodes, deployment("web", "500m", on={"a": 2, "b": 2}, **rules)])
    assert plan_of(objects)["moves"] == []


def test_hard_spread_is_judged_without_the_old_pod():
    zones = {"a": "x", "b": "y", "c": "z"}
    web = deployment(
        "web", "500m", on=dict.fromkeys(zones, 1), topologySpreadConstraints=spread("web", ZONE, hard=True)
    )
    objects = expand(
        [*(node(name, zone=zone) for name, zone in zones.items()), web, pod("ballast", "2", on="a")]
    )
    plan = plan_of(objects, strategy="Surge")
    assert plan["moves"] == []
    assert "WouldBreakRule" in reasons(plan, "web")


def test_a_host_port_that_is_taken_on_the_idle_node_blocks_the_move():
    listener = [container("1", ports=[{"containerPort": 80, "hostPort": 80}])]
    edge = deployment("edge", on={"a": 1}, containers=listener)
    objects = expand(
        [node("a"), node("b"), edge, pod("other", on="b", containers=listener), pod("ballast", "2", on="a")]
    )
    assert "didn't have free ports" in staying(plan_of(objects), "edge")[0]["message"]
