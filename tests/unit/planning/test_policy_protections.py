"""The fields of `protect` that keep pods in place whatever is allowed."""

import json
import re

import pytest

from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Allow, parse_policy
from kube_rebalancer.planning.protections.candidates import Movable
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.builders import (
    annotated,
    budget,
    deployment,
    merged,
    mount,
    mounting,
    node,
    policy,
    volume,
)
from tests.support.commands import cli, moved_apps, staying
from tests.support.offline import NOW, as_list, expand, plan_of, snapshot_of

ROOM = {"status": {"disruptionsAllowed": 1, "currentHealthy": 3, "desiredHealthy": 2, "expectedPods": 3}}
SAFE = {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "true"}}
CASES = {
    "FewReplicas": ({"minReplicas": 3}, {"on": {"a": 2}}),
    "HighPriority": ({"belowPriority": 1}, {"priority": 1}),
    "HasClaim": ({"claims": True}, {"volumes": mount("disk")}),
    "NoBudget": ({"withoutBudget": True}, {"labels": {"budgeted": "no"}}),
    "HasLocalVolume": ({"localStorage": True}, mounting(tmp="/tmp") | SAFE),
}


def world(**fields):
    """The workload `kept` has these fields, and `free` is just outside each protection."""
    stored, claim = volume("disk", mode="ReadWriteMany")
    budgeted = {"matchExpressions": [{"key": "budgeted", "operator": "DoesNotExist"}]}
    return expand(
        [
            *map(node, "abcde"),
            stored,
            merged(claim, {"status": {"phase": "Bound"}}),
            merged(budget("most", selector=budgeted), ROOM),
            deployment("free", on={"a": 3}),
            deployment("kept", **{"on": {"a": 3}} | fields),
        ]
    )


@pytest.mark.parametrize("reason", CASES)
def test_a_protected_pod_stays_with_a_reason_and_a_remedy_and_the_others_move(reason):
    protect, fields = CASES[reason]
    assert set(moved_apps(plan_of(world(**fields)))) == {"free", "kept"}
    plan = plan_of(world(**fields), protect=protect)
    assert set(moved_apps(plan)) == {"free"}
    for pod in staying(plan, "kept"):
        (blocker,) = pod["blockers"]
        assert blocker["reason"] == reason
        assert all(f"protect.{next(iter(protect))}" in blocker[part] for part in ("message", "remedy"))


@pytest.mark.parametrize("reason", CASES)
def test_neither_allow_nor_its_annotation_nor_advice_lifts_a_protection(reason):
    protect, fields = CASES[reason]
    objects = world(**fields, metadata=annotated(allow=",".join(Allow)))
    plan = plan_of(objects, protect=protect, allow=list(Allow))
    assert set(moved_apps(plan)) == {"free"}
    assert [each for each in plan["advice"] if "protect" in each["patch"]["spec"]] == []


def test_a_threshold_of_zero_keeps_pods_without_a_priority_class():
    assert set(moved_apps(plan_of(world(priority=-1), protect={"belowPriority": 0}))) == {"kept"}


@pytest.mark.parametrize(
    ("change", "moves"),
    [
        ({"spec": {"selector": {"matchExpressions": []}}}, True),
        ({"spec": {"selector": None}}, False),
        ({"metadata": {"namespace": "other"}}, False),
    ],
    ids=["empty selector", "no selector", "other namespace"],
)
def test_a_budget_selects_pods_as_in_kubernetes(change, moves):
    objects = [merged(each, change) if each["kind"] == kinds.BUDGET.name else each for each in world()]
    assert bool(plan_of(objects, protect={"withoutBudget": True})["moves"]) == moves


def test_a_budget_that_is_deleted_during_a_run_no_longer_counts():
    snapshot, spec = snapshot_of(world()), parse_policy(policy(protect={"withoutBudget": True})).spec
    movable = Movable(ClusterState(Ledger(snapshot), spec, Situation(now=NOW)))
    pod = snapshot.pods["default", "free-0"]
    assert movable.of(pod)
    snapshot.remove(kinds.BUDGET, ("default", "most"))
    assert movable.candidates.assess_afresh(pod).reason == "NoBudget"


def test_plan_and_explain_show_the_protection(tmp_path):
    (tmp_path / "cluster.json").write_bytes(as_list(world(on={"a": 1})))
    (tmp_path / "policy.json").write_text(json.dumps(policy(protect={"minReplicas": 2})))
    flags = "-f", tmp_path / "cluster.json", "--policy", tmp_path / "policy.json"
    assert re.search(r"FewReplicas +1 +Add replicas, or lower", cli("plan", *flags).stdout)
    explained = " ".join(cli("explain", "default/kept-0", *flags).stdout.split())
    assert "Deployment kept has 1 replica, and protect.minReplicas is 2" in explained
    assert "Add replicas, or lower protect.minReplicas." in explained


@pytest.mark.parametrize(
    ("field", "value", "words"),
    [
        ("minReplicas", 0, ">= 1"),
        ("minReplicas", "2", "got `str`"),
        ("belowPriority", "high", "got `str`"),
        ("belowPriority", 2**31, "<= 2147483647"),
        ("claims", "yes", "`bool`"),
        ("withoutBudget", 1, "`bool`"),
    ],
)
def test_a_bad_value_is_refused_by_name(field, value, words):
    with pytest.raises(InputError, match=f"{words}.*spec.protect.{field}"):
        parse_policy(policy(protect={field: value}))
