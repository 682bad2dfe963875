"""Moves that would achieve nothing, or be undone by someone else."""

import pytest

from tests.support.builders import (
    BIN_PACKING,
    OURS,
    deployment,
    node,
    on_nodes,
    piled,
    pod,
    policy,
    singles,
    taint,
)
from tests.support.commands import moved_apps, outcomes, reasons


def test_pods_that_prefer_the_full_node_stay_and_others_move(cluster):
    fond = singles(6, prefix="fond", affinity=on_nodes("disk", "fast", weight=100))
    cluster.arrange(node("a", labels={"disk": "fast"}), node("b"), *fond, *singles(2, prefix="free"))
    assert reasons(cluster.plan(), "fond") == {"WouldReturn"}
    assert moved_apps(cluster.apply()) == ["free0", "free1"]
    assert cluster.plan("--ignore-cooldowns")["state"] == "Blocked"


def test_a_node_with_room_for_one_pod_gets_just_one(cluster):
    cluster.arrange(node("a", "32"), node("b"), deployment("web", "3", on={"a": 10}))
    assert outcomes(cluster.apply()) == ["Moved"]
    assert cluster.layout() == {"a": 9, "b": 1}


def test_a_replacement_that_lands_back_cools_its_workload_across_restarts(cluster):
    cluster.arrange(
        node("a"), node("b"), *singles(1), pod("ballast", "2", "4Gi", on="a"), profile=BIN_PACKING
    )
    pods = cluster.pod_names()
    first = cluster.operate()
    cluster.add(policy())
    (move,) = cluster.await_run()["moves"]
    assert (move["outcome"], move["to"], move["landedOn"]) == ("BadLanding", "b", "a")
    assert cluster.pod_names() == pods
    assert cluster.metric('mispredictions_total{policy="test"}') == 1
    assert cluster.cooldowns()["default/Deployment/one0"]["failures"] == 1

    first.terminate()
    assert first.wait(30) == 0
    cluster.operate()
    assert cluster.await_run(2)["moves"] == []
    assert reasons(cluster.status()["plan"], "one0") == {"Cooldown"}

    assert outcomes(cluster.run_now()) == ["BadLanding"]
    assert cluster.cooldowns()["default/Deployment/one0"]["failures"] == 2


@pytest.mark.parametrize("strategy", ["Surge", "Evict"])
def test_a_bin_packing_scheduler_stops_the_run_after_a_few_moves(cluster, strategy):
    cluster.arrange(node("a", "6", "12Gi"), node("b", "6", "12Gi"), *singles(8), profile=BIN_PACKING)
    run = cluster.apply(code=1, strategy=strategy, allow=["Downtime"])
    assert outcomes(run) == ["BadLanding"] * 3
    assert run["result"] == "SchedulerDisagrees"
    assert "bin-packing" in run["message"]
    cluster.assert_whole({f"one{number}": 1 for number in range(8)})


def test_marked_and_consolidated_nodes_are_no_destination(cluster):
    unwelcoming = {
        "candidate": {"taints": [taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")]},
        "doomed": {"taints": [taint("ToBeDeletedByClusterAutoscaler")]},
        "rebooting": {
            "metadata": {"annotations": {"weave.works/kured-reboot-in-progress": "2026-01-01T00:00:00Z"}}
        },
        "queued": {"taints": [taint("weave.works/kured-node-reboot", "PreferNoSchedule")]},
        "disrupted": {"taints": [taint("karpenter.sh/disrupted")]},
        "skipped": {"metadata": {"annotations": {OURS + "skip": "true"}}},
        "karpenter": {"labels": {"karpenter.sh/nodepool": "default"}},
    }
    others = [node(name, **marks) for name, marks in unwelcoming.items()]
    cluster.arrange(*piled(), pod("ballast", "200m", on="b"), *others)
    pools = {each["name"]: each["pool"] for each in cluster.ask("nodes")["nodes"]}
    assert pools == {"a": "default", "b": "default", **dict.fromkeys(unwelcoming)}
    # The scheduler would pick one of them, so nothing may move until it can be steered.
    plan = cluster.plan()
    assert (plan["moves"], reasons(plan, "app")) == ([], {"WouldLeavePool"})
    assert {move["to"] for move in cluster.plan("--steering")["moves"]} == {"b"}
    assert "karpenter" in {
        move["to"] for move in cluster.plan("--steering", allow=["ConsolidatedNodes"])["moves"]
    }


def test_an_exchange_is_carried_out_as_a_pair(cluster):
    compute = [deployment(f"compute{number}", "1", "1Gi", on={"a": 1}) for number in range(2)]
    store = [deployment(f"store{number}", "500m", "2Gi", on={"b": 1}) for number in range(2)]
    cluster.arrange(node("a"), node("b"), *compute, *store)
    run = cluster.apply()
    assert [(move["reason"], move["outcome"]) for move in run["moves"]] == [("Exchange", "Moved")] * 2
    assert run["imbalance"] == {"before": 25, "after": 0}


def test_where_the_scheduler_samples_moves_are_made_on_the_odds(cluster):
    # It looks at 100 of these 110 nodes, so it cannot overlook all 19 empty ones.
    names = [f"n{number:03}" for number in range(109)]
    ballast = [pod(f"ballast-{name}", "2", on=name) for name in names[19:]]
    cluster.arrange(node("a"), *map(node, names), *ballast, *singles(3, "1", None))
    run = cluster.apply()
    assert [(move["certainty"], move["outcome"]) for move in run["moves"]] == [("Sampled", "Moved")] * 2
    assert run["counts"]["mispredicted"] == 0
