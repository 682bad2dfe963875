"""balance.mode: None. Such a policy takes part in drains, and in nothing else."""

import json

import yaml

from tests.support.builders import OURS, merged, piled, policy
from tests.support.commands import ROOT
from tests.support.drainers import (
    assert_emptied_with_no_dip,
    await_guard_in_force,
    busy_node,
    install_guard,
)
from tests.support.witness import Witness

GUARD = "guard-drains"
NONE = {"mode": "None"}


def live_sample():
    """Without its annotation, and without the waits that would hide a run from the test."""
    sample = yaml.safe_load((ROOT / "config" / "samples" / f"{GUARD}.yaml").read_text())
    del sample["metadata"]["annotations"][OURS + "dry-run"]
    return merged(policy(), sample)


def test_the_live_sample_only_guards_beside_a_policy_that_waits_for_approvals(cluster, tmp_path):
    cluster.arrange(*busy_node())
    pods = cluster.pod_names()
    cluster.operate(*install_guard(cluster, tmp_path))
    cluster.add(policy(annotations={"dry-run": "true"}))
    cluster.await_condition("Balanced", "Fixable")

    cluster.add(live_sample())
    assert cluster.run_now(name=GUARD) is None
    assert cluster.pod_names() == pods
    assert "balances nothing" in cluster.await_condition("Balanced", "NotBalancing", GUARD)["message"]
    assert cluster.condition("Progressing", GUARD)["reason"] == "Idle"
    assert cluster.status(GUARD).keys().isdisjoint({"dueSince", "imbalance", "history"})
    assert [cluster.condition("Ready", each)["reason"] for each in ("test", GUARD)] == ["Valid", "Valid"]

    cluster.await_condition("Guarding", "Armed", GUARD)
    await_guard_in_force(cluster)
    with Witness(cluster.sandbox) as witness:
        cluster.kubectl("drain", "a", "--timeout=90s")
    assert_emptied_with_no_dip(cluster, witness)


def test_it_plans_nothing_and_leaves_every_node_to_a_younger_policy(cluster):
    cluster.arrange(*piled())
    cluster.add(policy("first", balance=NONE, makeRoom=True, annotations={"approve": "1234567a"}))
    cluster.operate()
    cluster.run_now(name="first")
    assert cluster.metric("planning_seconds_count") == 0
    assert "makeRoom" in cluster.status("first")["plan"]["notes"][0]
    assert "ApprovalRefused" in [each["reason"] for each in cluster.events("first")]

    cluster.add(policy())
    assert cluster.await_run()["result"] == "Completed"
    assert cluster.layout() == {"a": 2, "b": 2}
    assert [cluster.condition("Ready", each)["reason"] for each in ("first", "test")] == ["Valid", "Valid"]
    assert "history" not in cluster.status("first")


def test_it_empties_a_cordoned_node_that_an_older_policy_owns(cluster):
    cluster.arrange(*busy_node())
    cluster.add(policy("first", suspend=True), policy(balance=NONE, evacuate={"when": ["Cordon"]}))
    cluster.operate()
    cluster.await_condition("Balanced", "NotBalancing")
    with Witness(cluster.sandbox) as witness:
        cluster.cordon(["a"])
        drained = cluster.until(lambda: cluster.status().get("lastDrain"), "the drain")
    assert drained["result"] == "Completed"
    assert_emptied_with_no_dip(cluster, witness)


def test_apply_moves_nothing_by_it_and_preflight_still_rehearses_its_writes(cluster):
    cluster.arrange(*piled())
    cluster.add(policy(balance=NONE, evacuate={"when": ["Cordon"]}))
    result = json.loads(cluster.cli("apply", "--yes", "-o", "json").stdout)
    assert (result["moves"], result["message"]) == ([], "the policy test balances nothing")
    assert cluster.layout() == {"a": 4}
    assert "of write pass, on 2 workloads" in cluster.cli("preflight", "-o", "json", code=None).stdout
