"""Policies own pods. They share nodes unless they would undo each other's moves."""

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.operator.policy.overlaps import overlaps
from kube_rebalancer.run.policies import older_live_policies, other_live_policies
from tests.support.builders import HOST, deployment, merged, node, policy
from tests.support.offline import expand, plan_of, snapshot_of

RED = {"podSelector": {"matchLabels": {"team": "red"}}}
OBJECTS = expand(
    [
        node("a"),
        node("b"),
        *(deployment(team, "500m", on={"a": 3}, labels={"team": team}) for team in ("red", "blue")),
    ]
)


def stored(name, year, **spec):
    return merged(policy(name, **spec), {"metadata": {"creationTimestamp": f"{year}-01-01T00:00:00Z"}})


def plan_beside(older, **spec):
    claims = older_live_policies(parse_policy(stored("new", 2021)), [stored("old", 2020, **older)])
    return plan_of(OBJECTS, situation={"older_policies": claims}, **spec)


def moved(plan):
    return [each["workload"]["name"] for each in plan["moves"]]


def test_a_pod_that_two_select_is_the_olders_and_still_counts_as_load():
    plan = plan_beside(RED)
    assert moved(plan) == ["blue", "blue"]
    assert plan["imbalance"]["before"] == 75
    said = {each["message"] for each in plan["skipped"] if each["pod"].startswith("red")}
    assert said == {"the older policy old selects it too, and so owns it"}


def test_the_older_owns_no_pod_on_a_node_that_it_does_not_select():
    assert "red" in moved(plan_beside({**RED, "nodeSelector": {"matchLabels": {HOST: "b"}}}))


@pytest.mark.parametrize("balance", [{"mode": "Pack"}, {"load": "Usage"}, {"resources": ["memory"]}], ids=str)
def test_a_policy_that_would_undo_the_olders_moves_leaves_it_the_nodes_and_names_the_field(balance):
    plan = plan_beside({**RED, "balance": balance})
    assert plan["moves"] == []
    assert f"old, whose balance.{next(iter(balance))} differs" in plan["skipped"][0]["message"]


def test_a_policy_that_tolerates_any_gap_disagrees_with_none_about_what_to_even_out():
    assert (
        moved(plan_beside({**RED, "balance": {"resources": ["pods"], "tolerancePoints": 100}}))
        == ["blue"] * 2
    )


def test_an_invalid_policy_keeps_the_pods_that_it_selects_or_all_if_that_cannot_be_read():
    assert set(moved(plan_beside({**RED, "balance": {"tolerancePoints": "many"}}))) == {"blue"}
    assert moved(plan_beside({"podSelector": {"matchLabels": 3}})) == []


@pytest.mark.parametrize(
    ("older", "expected"),
    [
        (
            RED,
            ["shares 2 selected nodes with the younger policy new", "shares 2 selected nodes with the older"],
        ),
        ({}, ["keeps 2 selected nodes from the younger policy new", "leaves 2 selected nodes to the older"]),
    ],
)
def test_both_policies_name_an_overlap(older, expected):
    everyone = [stored("old", 2020, **older), stored("new", 2021)]
    nodes = snapshot_of(OBJECTS).all(kinds.NODE)
    for each, words in zip(map(parse_policy, everyone), expected, strict=True):
        assert overlaps(each, other_live_policies(each, everyone), nodes).startswith(words)
