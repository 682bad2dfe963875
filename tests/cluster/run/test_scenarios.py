"""The main job, from drain to balance, by an operator that has only its service account."""

import pytest

from tests.support.builders import policy
from tests.support.cluster import load_scenario
from tests.support.commands import outcomes, reasons
from tests.support.drains import drained
from tests.support.witness import Witness


@pytest.mark.parametrize("strategy", ["Evict", pytest.param("ScaleCycle", marks=pytest.mark.large)])
def test_two_workers_are_previewed_then_balanced_then_left_alone(cluster, strategy):
    scenario = load_scenario("two-workers")
    cluster.operate()
    cluster.play({**scenario, "steps": scenario["steps"][:-1]})
    replicas, pods = cluster.replicas(), cluster.pod_names()
    cluster.add(policy(strategy=strategy, annotations={"dry-run": "true"}))
    cluster.await_condition("Balanced", "WithinTolerance")

    with Witness(cluster.sandbox) as witness:
        cluster.uncordon(["w2"])
        cluster.await_condition("Balanced", "Fixable")
        preview = cluster.status()["plan"]
        assert cluster.condition("Progressing")["reason"] == "DryRun"
        assert preview["imbalance"] == {"before": 80.0, "after": 0.0}
        assert any("16 moves" in event["message"] for event in cluster.events("test"))
        assert cluster.pod_names() == pods
        assert "lastRun" not in cluster.status()

        cluster.annotate({"dry-run": None})
        run = cluster.await_run()
        cluster.assert_whole(replicas)

    assert outcomes(run) == ["Moved"] * len(preview["moves"])
    assert {move["strategy"] for move in run["moves"]} == {strategy}
    assert all(move["landedOn"] == move["to"] for move in run["moves"])
    assert witness.imbalance() <= 10
    assert len(witness.removed) == len(preview["moves"]) <= 16
    assert witness.emptied == []
    assert all(cluster.layout(app) == {"w1": 1, "w2": 1} for app in replicas)
    assert [event["reason"] for event in cluster.events("prd-a")] == ["Rebalanced"]
    assert "WithinTolerance" in cluster.kubectl("get", "rbp").stdout

    pods = cluster.pod_names()
    assert cluster.run_now()["moves"] == []
    assert cluster.pod_names() == pods


def balance_and_watch(cluster):
    """The points left, and the pods replaced."""
    cluster.operate()
    replicas = cluster.replicas()
    with Witness(cluster.sandbox) as witness:
        before = witness.imbalance()
        cluster.add(policy())
        run = cluster.await_run(seconds=280)
        cluster.assert_whole(replicas)

    assert witness.dipped == []
    assert witness.written == []
    assert set(outcomes(run)) == {"Moved"}
    assert run["imbalance"] == pytest.approx({"before": before, "after": witness.imbalance()}, abs=0.051)
    assert cluster.status()["plan"]["moves"] == []
    return witness.imbalance(), len(witness.removed)


@pytest.mark.parametrize(("name", "most_moves"), [("two-workers", 16), ("sticky", 8)])
def test_a_drained_node_is_refilled_to_the_tolerance_with_no_dip(cluster, name, most_moves):
    cluster.play(load_scenario(name))
    left, replaced = balance_and_watch(cluster)
    assert left <= 10
    assert replaced <= most_moves
    if name == "sticky":
        assert reasons(cluster.status()["plan"], "fond") <= {"WithinTolerance", "Cooldown"}


@pytest.mark.large
@pytest.mark.parametrize(
    ("name", "most_moves"),
    [("rolling-upgrade", 25), ("zone-returns", 95)],
)
def test_a_larger_cluster_ends_near_the_tolerance_with_no_dip(cluster, name, most_moves):
    """The scheduler breaks ties at random, so these are ceilings. The benchmark has the medians."""
    budgets = [each for each in load_scenario(name)["objects"] if each["kind"] == "PodDisruptionBudget"]
    cluster.arrange(*drained(name, 0), *budgets)
    left, replaced = balance_and_watch(cluster)
    assert left <= 13
    assert replaced <= most_moves
