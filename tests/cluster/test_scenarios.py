"""The main job, from drain to balance, by an operator that has only its service account."""

import pytest

from tests.support.builders import policy
from tests.support.cluster import load_scenario
from tests.support.commands import outcomes, reasons
from tests.support.witness import Witness


@pytest.mark.parametrize("strategy", ["Evict", "ScaleCycle"])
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


@pytest.mark.parametrize("name", ["two-workers", "sticky", "rolling-upgrade", "zone-returns"])
def test_auto_never_takes_a_deployment_below_its_count(cluster, name):
    cluster.operate()
    cluster.play(load_scenario(name))
    replicas = cluster.replicas()
    with Witness(cluster.sandbox) as witness:
        before = witness.imbalance()
        cluster.add(policy())
        run = cluster.await_run()
        cluster.assert_whole(replicas)

    assert witness.dipped == []
    assert witness.written == []
    assert set(outcomes(run)) == {"Moved"}
    assert run["imbalance"] == pytest.approx({"before": before, "after": witness.imbalance()}, abs=0.051)
    assert witness.imbalance() < before / 2
    if name == "sticky":
        assert witness.imbalance() <= 10
        assert len(witness.removed) <= 8
        assert reasons(cluster.status()["plan"], "fond") <= {"WithinTolerance", "Cooldown"}
