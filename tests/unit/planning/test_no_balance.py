"""balance.mode: None balances nothing and owns nothing."""

import json

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Occasion, parse_policy
from kube_rebalancer.operator.policy.cache import PolicyCache
from kube_rebalancer.operator.policy.overlaps import overlaps
from kube_rebalancer.preflight.neighbours import _cluster_autoscaler, _karpenter
from kube_rebalancer.preflight.result import Status
from kube_rebalancer.run.policies import older_live_policies, other_live_policies
from tests.support.builders import deployment, merged, node, piled, policy, taint
from tests.support.commands import cli, error_line
from tests.support.offline import as_list, expand, forecast_of, plan_of, snapshot_of

NONE = {"mode": "None"}
GUARD = {"balance": NONE, "evacuate": {"when": ["Eviction"]}}
PILED = expand(piled())


def stored(name, year, **spec):
    return merged(policy(name, **spec), {"metadata": {"creationTimestamp": f"{year}-01-01T00:00:00Z"}})


def run_on(folder, policies, *arguments, **options):
    (folder / "cluster.json").write_bytes(as_list([*PILED, *policies]))
    return cli(*arguments, "-f", folder / "cluster.json", **options)


def test_no_goal_moves_a_pod_and_the_notes_name_the_settings_that_do_nothing():
    objects = expand([node("a", taints=[taint("new")]), node("b"), deployment("web", on={"a": 4})])
    goals = {"makeRoom": True, "recycle": {"maxPodAge": "1s"}, "evacuate": {"when": ["Taint", "Cordon"]}}
    assert plan_of(objects, **goals)["moves"]
    plan = plan_of(objects, balance=NONE, **goals)
    assert (plan["state"], plan["moves"], plan["advice"]) == ("NotBalancing", [], [])
    (note,) = plan["notes"]
    assert "do nothing, as balance.mode is None: makeRoom, Taint in evacuate.when, recycle" in note


def test_a_plain_guard_has_no_notes_and_one_that_guards_nothing_is_told_so():
    usual = {"trigger": {"settle": "5m"}}
    assert plan_of(PILED, **GUARD, **usual)["notes"] == []
    (note,) = plan_of(PILED, balance=NONE, **usual)["notes"]
    assert "guards nothing either" in note


@pytest.mark.parametrize("mistake", [{}, {"tolerancePoints": "many"}], ids=["valid", "invalid"])
def test_it_takes_nothing_from_a_younger_policy(mistake):
    everyone = [stored("old", 2020, balance=NONE | mistake), stored("new", 2021)]
    older = older_live_policies(parse_policy(everyone[1]), everyone)
    assert len(plan_of(PILED, situation={"older_policies": older})["moves"]) == 2


@pytest.mark.parametrize("year", [2019, 2021])
def test_it_overlaps_no_policy_and_guards_whichever_is_older(year):
    everyone, snapshot = [stored("guard", year, **GUARD), stored("main", 2020)], snapshot_of(PILED)
    nodes = snapshot.all(kinds.NODE)
    for each in map(parse_policy, everyone):
        assert overlaps(each, other_live_policies(each, everyone), nodes) == ""
    pod = snapshot.pods["default", "app0-0"]
    policies = PolicyCache()
    policies.replace(everyone)
    assert policies.for_pod(Occasion.EVICTION, snapshot, pod, nodes[0]).name == "guard"


def test_a_drain_goes_as_under_any_other_policy():
    moves = forecast_of(PILED, ["a"], balance=NONE)["moves"]
    assert moves == forecast_of(PILED, ["a"])["moves"] != []


def test_commands_use_the_policy_that_balances_unless_told_otherwise(tmp_path):
    both = [policy("guard", **GUARD), policy("main")]
    done = run_on(tmp_path, both, "plan", "-o", "json")
    assert ("Using the policy main." in done.stderr, json.loads(done.stdout)["moveCount"]) == (True, 2)
    assert "balances nothing" in run_on(tmp_path, both, "plan", "--check", "--policy", "guard").stdout
    several = run_on(tmp_path, [*both, policy("more")], "plan", code=2)
    assert "several policies (main, more)" in error_line(several)


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (["plan", "--detail"], "The policy balances nothing"),
        (["plan", "-o", "html"], "The policy balances nothing"),
        (["explain", "default/app0-0"], "balance.mode is None"),
        (["nodes"], "balance.mode is None"),
    ],
)
def test_each_screen_says_that_the_only_policy_balances_nothing(tmp_path, arguments, words):
    assert words in " ".join(run_on(tmp_path, [policy(**GUARD)], *arguments).stdout.split())


def test_preflight_does_not_warn_that_autoscalers_work_against_it():
    def statuses(**fields):
        spec, pools = parse_policy(policy(**fields)).spec, [{"metadata": {"name": "general"}}]
        return [each.status for each in (*_karpenter(pools, spec), *_cluster_autoscaler(["here"], spec))]

    assert (statuses(), statuses(**GUARD)) == ([Status.WARNING] * 2, [Status.OK] * 2)
