"""Nodes to which nothing is moved for now."""

from datetime import timedelta

import pytest

from kube_rebalancer.model.cooldowns import Cooldown, node_key
from tests.support.builders import deployment, node, piled, pod, singles, taint
from tests.support.commands import reasons, staying
from tests.support.offline import NOW, changed, expand, plan_of

UNREADY = {"conditions": [{"type": "Ready", "status": "False"}]}


def cooling(name, minutes):
    return {"cooldowns": {node_key(name): Cooldown(NOW + timedelta(minutes=minutes), failures=1)}}


def born(minutes_ago):
    return {"creationTimestamp": (NOW - timedelta(minutes=minutes_ago)).isoformat()}


def with_stuck_pod(*others):
    objects = expand([*piled(), deployment("stuck", "10m", on={"b": 1, "a": 1}), *others])
    return changed(objects, "Pod", "stuck-0", status=UNREADY, metadata=born(10))


@pytest.mark.parametrize("strategy", ["Surge", "Evict", "ScaleCycle"])
def test_nothing_moves_whose_replacement_would_land_on_a_node_that_failed(strategy):
    plan = plan_of(expand(piled()), situation=cooling("b", 5), strategy=strategy)
    assert (plan["moves"], plan["state"], plan["moreLater"], plan["advice"]) == ([], "Fixable", True, [])
    for each in plan["skipped"]:
        assert (each["reason"], each["temporary"]) == ("DestinationFailed", True)
        assert "b, where a replacement did not start" in each["message"]


def test_a_node_is_tried_again_once_its_cooldown_is_over():
    assert plan_of(expand(piled()), situation=cooling("b", -1))["moveCount"] == 2


def test_a_tie_with_a_failed_node_is_refused_and_steering_goes_around_it():
    objects = expand([*piled(), node("c")])
    assert plan_of(objects, situation=cooling("b", 5))["moves"] == []
    assert [move["to"] for move in plan_of(objects, True, situation=cooling("b", 5))["moves"]] == ["c", "c"]


@pytest.mark.parametrize("strategy", ["Evict", "ScaleCycle"])
def test_a_node_whose_newest_replica_is_stuck_gets_no_move_that_cannot_be_undone(strategy):
    plan = plan_of(with_stuck_pod(), strategy=strategy)
    assert (plan["moves"], reasons(plan, "app")) == ([], {"DestinationFailed"})
    assert "default/stuck-0 is not Ready" in staying(plan, "app")[0]["message"]


def test_a_surge_may_still_try_a_node_with_a_stuck_pod():
    assert [move["strategy"] for move in plan_of(with_stuck_pod())["moves"]] == ["Surge", "Surge"]


@pytest.mark.parametrize(("minutes_ago", "moves"), [(5, 2), (15, 0)])
def test_only_a_replica_that_started_after_the_stuck_one_clears_the_node(minutes_ago, moves):
    objects = with_stuck_pod(deployment("well", "10m", on={"b": 1}))
    objects = changed(objects, "Pod", "well-0", metadata=born(minutes_ago))
    assert plan_of(objects, strategy="Evict")["moveCount"] == moves


def test_a_workload_that_fails_on_several_nodes_says_nothing_about_them():
    objects = changed(with_stuck_pod(), "Pod", "stuck-1", status=UNREADY)
    assert plan_of(objects, strategy="Evict")["moveCount"] == 2


def test_a_pod_that_is_no_replica_says_nothing_about_its_node():
    assert plan_of(expand([*piled(), pod("debug", "10m", on="b")]), strategy="Evict")["moveCount"] == 2


def test_a_held_pool_is_left_alone_while_another_is_balanced():
    nodes = [node(name, labels={"group": group}) for name, group in zip("abcd", "xxyy", strict=True)]
    other = deployment("other", on={"c": 4}, nodeSelector={"group": "y"})
    objects = expand([*nodes, *singles(4, nodeSelector={"group": "x"}), other])
    for held, free in (("x", "d"), ("y", "b")):
        situation = {"held_pools": frozenset({f"group={held}"})}
        plan = plan_of(objects, situation=situation, balance={"poolBy": ["group"]})
        assert [move["to"] for move in plan["moves"]] == [free, free]


def test_a_held_pool_takes_no_pod_from_another():
    objects = expand([node("a", taints=[taint("fallback", "PreferNoSchedule")]), node("b"), *singles(2)])
    assert plan_of(objects)["moveCount"] == 2
    assert plan_of(objects, situation={"held_pools": frozenset({"default"})})["moves"] == []
