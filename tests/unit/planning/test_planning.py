"""Decisions that need particular or large clusters."""

import numpy as np
import pytest

from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.scores import load_scores, plugin_scores
from tests.support.builders import OURS, deployment, node, piled, pod, singles, taint
from tests.support.commands import reasons
from tests.support.offline import expand, plan_of, snapshot_of
from tests.support.random_clusters import random_case


def test_two_pods_are_exchanged_when_neither_move_helps_alone():
    def pair(name, on, cpu, memory):
        return [deployment(f"{name}{number}", cpu, memory, on={on: 1}) for number in range(2)]

    objects = expand(
        [node("a"), node("b"), *pair("compute", "a", "1", "1Gi"), *pair("store", "b", "500m", "2Gi")]
    )
    plan = plan_of(objects)
    assert [(move["reason"], move["to"]) for move in plan["moves"]] == [("Exchange", "b"), ("Exchange", "a")]
    assert plan["imbalance"] == {"before": 25, "after": 0}
    assert plan_of(objects, limits={"maxMoves": 1})["moves"] == []


def test_the_replica_on_the_fullest_node_is_the_one_that_is_spread():
    web = deployment("web", "250m", on={"a": 2, "b": 2})
    ballast = [pod("heavy", "2", on="b"), pod("light", "1", on="a")]
    assert plan_of(expand([*map(node, "abcd"), web, *ballast]))["moves"][0]["from"] == "b"


def test_a_tie_lists_every_candidate():
    (move, *_) = plan_of(expand([*piled(), node("c")]))["moves"]
    assert (move["certainty"], move["candidates"]) == ("Tied", ["b", "c"])


def test_a_tie_is_refused_if_one_of_its_nodes_would_not_help():
    outside = node("c", metadata={"annotations": {OURS + "skip": "true"}})
    assert plan_of(expand([*piled(), outside]))["moves"] == []


def test_pools_are_balanced_apart_and_the_worst_one_counts():
    nodes = [node(name, labels={"size": size}) for name, size in zip("abcd", "ssll", strict=True)]
    tainted = node("e", labels={"size": "l"}, taints=[taint("batch")])
    plan = plan_of(
        [*nodes, tainted, pod("x", "1", on="a"), pod("y", "3", on="c"), pod("z", "1", on="d")],
        balance={"poolBy": ["size"]},
    )
    assert {pool["name"]: pool["before"]["cpu"] for pool in plan["pools"]} == {
        "size=l": 50,
        "size=l,batch:NoSchedule": 0,
        "size=s": 25,
    }
    assert plan["imbalance"]["before"] == 50


def test_any_resource_can_be_balanced_and_one_that_no_node_offers_is_pointed_out():
    objects = expand(
        [node("a", offers={"pods": "10"}), node("b", offers={"pods": "10"}), *singles(6, None, None)]
    )
    plan = plan_of(objects, balance={"resources": ["pods", "nvidia.com/gpus"]})
    assert (plan["moveCount"], plan["imbalance"]) == (3, {"before": 60, "after": 0})
    assert "No node in any pool offers nvidia.com/gpus" in plan["notes"][1]


def test_a_gap_of_exactly_the_tolerance_is_balanced():
    assert plan_of(expand([node("a"), node("b"), *singles(4, "100m", None)]))["state"] == "WithinTolerance"


def test_a_replica_does_not_take_the_place_that_its_sibling_left_while_another_pod_can():
    workloads = [
        deployment("api", "1", "1Gi", on={"a": 1, "b": 1}),
        deployment("web", "500m", "2Gi", on={"b": 1}),
        deployment("db", "500m", "1Gi", on={"a": 1}),
    ]
    plan = plan_of(expand([*map(node, "abc"), *workloads]), steering=True)
    moves = [(move["workload"]["name"], move["from"], move["to"]) for move in plan["moves"]]
    assert moves == [("api", "a", "c"), ("web", "b", "a")]


@pytest.mark.parametrize("steering", [False, True])
@pytest.mark.parametrize(
    ("others", "moves"),
    [
        ([("1", "a"), ("250m", "b"), ("500m", "a"), ("500m", "b"), ("750m", "b")], 3),
        ([("100m", "a"), ("100m", "b")], 1),
    ],
    ids=["more-must-shift", "it-is-enough"],
)
def test_a_replica_that_must_be_spread_anyway_carries_its_share_of_the_load(others, moves, steering):
    workloads = [deployment(f"x{number}", cpu, on={on: 1}) for number, (cpu, on) in enumerate(others)]
    objects = [*map(node, "abc"), deployment("small", "250m", on={"a": 2, "b": 1}), *workloads]
    plan = plan_of(expand(objects), steering)
    assert (plan["moveCount"], plan["imbalance"]["after"] <= 10) == (moves, True)
    assert [move["workload"]["name"] for move in plan["moves"]].count("small") == 1


def test_max_moves_is_named_as_the_reason():
    plan = plan_of(expand([node("a"), node("b"), *singles(8)]), limits={"maxMoves": 1})
    assert (plan["moveCount"], plan["moreLater"], reasons(plan, "one")) == (1, True, {"MoveLimit"})


def large_cluster(empty):
    names = [f"n{number:03}" for number in range(300)]
    return expand(
        [
            *map(node, names),
            *(deployment(f"{name}-{copy}", "1", on={name: 1}) for name in names[empty:] for copy in "xy"),
        ]
    )


@pytest.mark.parametrize(
    ("empty", "steering", "moves", "certainty"),
    [(1, False, 0, None), (1, True, 1, "Steered"), (20, False, 17, "Sampled")],
)
def test_where_the_scheduler_samples_a_move_needs_a_high_chance_or_steering(
    empty, steering, moves, certainty
):
    # It looks at 48% of 300 nodes, so finds one of k empty ones with chance 1 - 0.52^k: over 90% from k = 4.
    plan = plan_of(large_cluster(empty), steering)
    assert [move["certainty"] for move in plan["moves"]] == [certainty] * moves
    assert steering or "UncertainLanding" in reasons(plan, "n")


def test_a_large_pool_stops_trying_pods_like_twenty_that_stayed_and_still_tries_the_others():
    names = [f"n{number:03}" for number in range(400)]
    tied = {"nodeSelector": {"old": "true"}}
    workloads = [
        deployment(f"{name}-{copy}", "500m", on={name: 1}, **tied) for name in names for copy in "xyz"
    ]
    free = deployment("free", "100m", on={"n399": 1})
    nodes = [*(node(name, labels=tied["nodeSelector"]) for name in names), node("returned")]
    plan = plan_of(expand([*nodes, *workloads, free]), steering=True, advise=False)
    assert [(move["workload"]["name"], move["to"]) for move in plan["moves"]] == [("free", "returned")]
    untried = [each for each in plan["skipped"] if each["message"].startswith("it was not tried, as 20 like")]
    assert len(untried) > 1000


@pytest.mark.parametrize("minor", [31, 34, 36])
def test_the_searchs_quick_scores_equal_those_of_the_scheduler_model(minor):
    for seed in range(15):
        ledger = Ledger(snapshot_of(random_case(seed)[0]))
        ledger.minor_version, everywhere = minor, np.arange(ledger.table.size)
        used = np.array([*ledger.scored, ledger.requested["cpu"], ledger.requested["memory"]], float)
        for shape in map(ledger.shape, ledger.pods.values()):
            sizes = (*shape.scored_incoming, *(shape.requests.get(each, 0) for each in ("cpu", "memory")))
            quick = load_scores(ledger, everywhere, used=used, wanted=np.array(sizes, float)[:, None])
            full = plugin_scores(ledger, shape, ledger.table.all)
            assert (
                quick.tolist()
                == (full["NodeResourcesFit"] + full["NodeResourcesBalancedAllocation"]).tolist()
            )
