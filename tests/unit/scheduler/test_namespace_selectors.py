"""From 1.34 to 1.36, a scheduler may or may not take `NotIn` on namespaces to match them all."""

import pytest

from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.landing import Certainty, forecast
from tests.support.builders import apart, deployment, near, node, pod, spread
from tests.support.incoming import fitting, incoming
from tests.support.offline import expand, plan_of

OUTSIDE = {
    "matchExpressions": [{"key": "kubernetes.io/metadata.name", "operator": "NotIn", "values": ["own"]}]
}


def db(namespace, on):
    return pod(f"db-{on}", "100m", on=on, namespace=namespace, metadata={"labels": {"app": "db"}})


def landings(objects, version):
    ledger, shape = incoming(objects, version)
    seen = forecast(ledger, shape)
    return [ledger.table.names[each] for each in seen.nodes], seen.certainty


@pytest.mark.parametrize(("minor", "nodes"), [(33, "ac"), (34, "c"), (35, "c"), (36, "c"), (37, "ac")])
def test_the_fault_bars_a_node_from_1_34_to_1_36_only(minor, nodes):
    new = pod("new", affinity=apart("db", namespaceSelector=OUTSIDE))
    objects = [*map(node, "abc"), db("own", "a"), db("other", "b"), new]
    assert fitting(objects, f"v1.{minor}.0") == list(nodes)


def test_a_node_that_only_the_fault_would_admit_does_not_fit():
    objects = [
        node("a"),
        node("b"),
        db("own", "a"),
        pod("new", affinity=near("db", namespaceSelector=OUTSIDE)),
    ]
    assert landings(objects, "v1.35.0")[0] == []
    assert filters.summary(*incoming(objects, "v1.35.0")) == (
        "0/2 nodes are available: 2 node(s) didn't match pod affinity rules."
    )


def test_the_winner_of_either_reading_may_win():
    new = pod("new", "100m", affinity=apart("db", weight=100, namespaceSelector=OUTSIDE))
    objects = [node("a"), node("b"), db("own", "a"), pod("ballast", "2", on="b"), new]
    assert landings(objects, "v1.36.0") == (["a", "b"], Certainty.TIED)
    assert landings(objects, "v1.37.0") == (["a"], Certainty.EXACT)


def test_readings_that_agree_leave_the_forecast_exact():
    new = pod("new", affinity=apart("db", namespaceSelector=OUTSIDE))
    assert landings([node("a"), node("b"), db("other", "a"), new], "v1.34.3") == (["b"], Certainty.EXACT)


def test_a_sampled_landing_is_no_likelier_than_under_each_reading():
    new = pod("new", "100m", affinity=apart("db", namespaceSelector=OUTSIDE))
    ledger, shape = incoming(
        [node("a", "64"), *(node(f"n{n}") for n in range(200)), db("own", "a"), new], "v1.35.0"
    )
    seen = forecast(ledger, shape)
    chances = dict(zip(seen.nodes.tolist(), seen.chances, strict=True))
    assert (seen.certainty, chances[ledger.table.index["a"]]) == (Certainty.SAMPLED, 0)
    assert 0 < sum(chances.values()) < 0.6


@pytest.mark.parametrize(
    ("namespace", "steering", "moves"), [("own", False, 0), ("own", True, 1), ("other", False, 2)]
)
def test_a_move_that_helps_under_one_reading_only_is_made_only_if_steered(namespace, steering, moves):
    # The replacement's image keeps it on a, unless the scheduler counts the db on b, as both
    # readings do in another namespace. Both replicas then prefer to be there.
    drawn = near("db", weight=100, namespaceSelector=OUTSIDE)
    web = deployment("web", "1", on={"a": 2}, affinity=drawn, topologySpreadConstraints=spread("nobody"))
    images = {"images": [{"names": ["example.invalid/app:1"], "sizeBytes": 2**32}]}
    plan = plan_of(expand([node("a", status=images), node("b"), db(namespace, "b"), web]), steering)
    assert len(plan["moves"]) == moves
