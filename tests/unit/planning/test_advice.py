"""Advice names the smallest changes that help, and keeps its promises."""

import random
from collections import Counter

import pytest

from tests.support.builders import annotated, deployment, merged, mounting, node, piled, pod, singles
from tests.support.commands import cli_json
from tests.support.drained_platform import offline_objects, recorded_layouts
from tests.support.offline import as_list, changed, expand, plan_of
from tests.support.random_clusters import pinned_case
from tests.support.seeds import cases

CRITICAL = {"priorityClassName": "system-cluster-critical"}
KARPENTER = {"karpenter.sh/nodepool": "general"}


def patches(plan):
    return [each["patch"]["spec"] for each in plan["advice"]]


def assert_promises_kept(objects, plan, settings):
    for advice in plan["advice"]:
        steering = settings.get("steering", False) or advice.get("steering", False)
        spec = merged({**settings, "steering": steering}, advice["patch"]["spec"])
        followed = plan_of(objects, advise=False, **spec)
        assert (followed["imbalance"]["after"], followed["moveCount"]) == (
            advice["imbalance"],
            advice["moveCount"],
        )
        assert advice["imbalance"] <= plan["imbalance"]["after"]
    # Advice that lists volumes has its place by its risk.
    figures = [each["imbalance"] for each in plan["advice"] if "emptyDir " not in each["summary"]]
    assert figures == sorted(figures)


@pytest.mark.parametrize(
    ("fields", "spec", "patch"),
    [
        (CRITICAL, {"allow": ["Devices"]}, {"allow": ["Devices", "SystemCritical"]}),
        ({"kind": "StatefulSet"}, {}, {"allow": ["StatefulSets"]}),
        (mounting(tmp="/tmp"), {"protect": {"emptyDir": "All"}}, {"protect": {"emptyDir": "Data"}}),
        (
            mounting(x="/x"),
            {"protect": {"disposableVolumes": ["y"]}},
            {"protect": {"disposableVolumes": ["y", "default/app0/x", "default/app1/x"]}},
        ),
        ({"own": {"strategy": {"type": "Recreate"}}}, {"strategy": "Surge"}, {"strategy": "Auto"}),
        ({}, {"limits": {"maxMoves": 1}}, {"limits": {"maxMoves": 10}}),
    ],
)
def test_one_blocker_gets_one_patch_that_keeps_what_the_policy_had(fields, spec, patch):
    plan = plan_of(expand(piled(**fields)), **spec)
    assert patches(plan) == [patch]
    assert (plan["advice"][0]["imbalance"], plan["advice"][0]["moveCount"]) == (0, 2)
    assert plan["advice"][0]["risk"]


def test_pods_with_two_blockers_get_both_lifted_together():
    plan = plan_of(expand(piled(**CRITICAL, **mounting(x="/x"))))
    listed = ["default/app0/x", "default/app1/x"]
    assert patches(plan) == [{"allow": ["SystemCritical"], "protect": {"disposableVolumes": listed}}]
    summary = f"Allow SystemCritical and list emptyDir {', '.join(listed)} as disposable"
    assert plan["advice"][0]["summary"] == summary


def test_two_changes_that_each_do_a_part_are_advised_together_first():
    workloads = [
        deployment("dns", on={"a": 2}, **CRITICAL),
        deployment("db", on={"a": 2}, kind="StatefulSet"),
    ]
    plan = plan_of(
        expand([node("a"), node("b"), pod("ballast", "1", on="a"), *workloads]),
        balance={"spreadReplicas": False},
    )
    assert patches(plan)[0]["allow"] == ["StatefulSets", "SystemCritical"]
    assert [each["imbalance"] for each in plan["advice"]] == [0, 25, 50]


def test_a_pair_is_not_advised_where_one_of_its_parts_is_enough():
    workloads = [
        deployment("dns", on={"a": 2}, **CRITICAL),
        deployment("db", on={"a": 2}, kind="StatefulSet"),
    ]
    plan = plan_of(expand([node("a"), node("b"), *workloads]), balance={"spreadReplicas": False})
    assert sorted(each["allow"] for each in patches(plan)) == [["StatefulSets"], ["SystemCritical"]]


def test_losing_data_is_advised_only_where_nothing_else_helps_and_then_says_so():
    objects = piled(**mounting(db="/data"))
    (advice,) = plan_of(expand(objects))["advice"]
    assert "look like data" in advice["risk"]
    beside = plan_of(expand([*objects, deployment("dns", on={"a": 2}, **CRITICAL)]))
    assert patches(beside) == [{"allow": ["SystemCritical"]}]


def test_likely_scratch_is_advised_first_and_by_workload_so_that_a_namesake_with_data_stays_pinned():
    database = deployment("db", on={"a": 2}, **mounting(work="/var/lib/db"))
    objects = [
        *piled(apps=1, **mounting(work="/var/log/app")),
        database,
        deployment("dns", on={"a": 4}, **CRITICAL),
    ]
    assert patches(plan_of(expand(objects)))[0] == {"protect": {"disposableVolumes": ["default/app0/work"]}}


def test_with_more_scratch_than_a_policy_can_list_the_advice_lists_as_much_as_fits():
    listed = [f"other-{number}" for number in range(254)]
    objects = expand(piled(apps=3, **mounting(logs="/var/log/app")))
    (patch,) = patches(plan_of(objects, protect={"disposableVolumes": listed}))
    assert len(patch["protect"]["disposableVolumes"]) == 256


def test_an_idle_node_of_karpenters_is_advised():
    objects = expand([node("a"), node("b"), node("c", labels=KARPENTER), *singles(4)])
    assert {"allow": ["ConsolidatedNodes"]} in patches(plan_of(objects))


def test_there_is_no_advice_within_the_tolerance_or_where_no_policy_would_help():
    assert plan_of(expand(piled()))["advice"] == []
    opted_out = plan_of(expand(piled(metadata=annotated(skip="true"), **CRITICAL)))
    assert (opted_out["state"], opted_out["advice"]) == ("Blocked", [])


def test_no_protection_is_questioned_while_the_moves_that_would_help_only_have_to_wait():
    objects = expand([*piled(apps=1), deployment("dns", on={"a": 2}, **CRITICAL)])
    plan = plan_of(changed(objects, "Deployment", "app0", status={"availableReplicas": 1}))
    assert (plan["moreLater"], plan["advice"]) == (True, [])


def test_no_advice_leaves_the_rest_of_the_plan_as_it_is():
    saved = as_list(expand(piled(**CRITICAL)))
    advised, plain = (cli_json("plan", "-f", "-", *flags, stdin=saved) for flags in ([], ["--no-advice"]))
    assert advised["advice"]
    assert {**advised, "advice": []} == plain


def test_a_platform_that_ends_above_the_tolerance_gets_advice_that_holds():
    above = 0
    for objects in map(offline_objects, recorded_layouts()[: cases(2)]):
        plan = plan_of(objects)
        above += plan["imbalance"]["after"] > 10
        assert bool(plan["advice"]) == (plan["imbalance"]["after"] > 10)
        assert_promises_kept(objects, plan, {})
    assert above


def test_following_any_advice_gives_exactly_the_figures_that_it_promised():
    kinds = Counter()
    for seed in range(cases(34)):
        objects, settings = pinned_case(seed)
        plan = plan_of(objects, **settings)
        assert_promises_kept(objects, plan, settings)
        kinds["cases"] += bool(plan["advice"])
        kinds.update(key for each in plan["advice"] for key in each["patch"]["spec"] or ["steering"])
    assert kinds["cases"] >= cases(14)
    assert kinds.keys() >= {"allow", "protect", "strategy", "limits", "steering"}


def test_shuffling_the_input_changes_neither_moves_nor_advice():
    moves = 0
    for seed in range(1000, 1000 + cases(17)):
        objects, settings = pinned_case(seed)
        plan = plan_of(objects, **settings)
        assert plan_of(random.Random(seed).sample(objects, len(objects)), **settings) == plan, seed
        moves += plan["moveCount"]
    assert moves > cases(17)
