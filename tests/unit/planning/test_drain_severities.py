"""How grave a forecast's problems are, which of them fail `--check`, and what its screen shows first."""

import json

import pytest

from tests.support.builders import (
    ZONE,
    apart,
    budget,
    deployment,
    job,
    merged,
    mount,
    node,
    pod,
    singles,
    taint,
    volume,
)
from tests.support.commands import ROOT, cli, cli_json, error_line
from tests.support.drainers import problems_of
from tests.support.offline import as_list, changed, expand, forecast_of, plan_of

AB = node("a"), node("b")
RESTARTS = deployment("restarts", on={"a": 1}, own={"strategy": {"type": "Recreate"}})
STRANDED = deployment("stranded", "3", on={"a": 1, "b": 1})
KUEUE = {"kueue.x-k8s.io/queue-name": "team"}


def check(objects, *flags, code):
    listed = as_list(expand([*AB, *objects]))
    return cli("drain", "a", "--dry-run", "--check", "-f", "-", *flags, stdin=listed, code=code)


def test_each_problem_has_a_severity_and_the_gravest_come_first():
    last_try = job("last-try", cpu="1m", on={"a": 1}, own={"backoffLimit": 0})
    problems = forecast_of(expand([*AB, RESTARTS, STRANDED, last_try, pod("bare", on="a")]), ["a"])[
        "problems"
    ]
    assert [(each["severity"], each["reason"]) for each in problems] == [
        ("Stuck", "NoFit"),
        ("Loss", "BarePod"),
        ("Loss", "Job"),
        ("Outage", "Downtime"),
    ]


@pytest.mark.parametrize(
    ("objects", "flags", "code"),
    [
        ([RESTARTS], [], 3),
        ([RESTARTS], ["--fail-on=Stuck,Loss"], 0),
        ([RESTARTS], ["--fail-on=stuck", "--fail-on=outage"], 3),
        ([STRANDED], ["--fail-on=Stuck,Loss"], 3),
        ([pod("bare", on="a")], ["--fail-on=Stuck"], 3),
        ([pod("bare", on="a")], ["--fail-on=Stuck", "--force", "--chunk-size=100"], 0),
    ],
)
def test_check_fails_only_for_the_chosen_severities_and_a_refusal_is_stuck(objects, flags, code):
    assert "would have to leave" in check(objects, *flags, code=code).stdout


@pytest.mark.parametrize("value", ["Grave", "", "Stuck,"])
def test_an_unknown_severity_is_an_error(value):
    assert "is not one of Stuck, Loss, Outage" in error_line(check([], f"--fail-on={value}", code=2))


def test_a_pool_that_lacks_a_zone_is_named_first_and_once_on_one_screen():
    old = [node(f"old-{zone}", "64", "256Gi", zone=zone, labels={"pool": "old"}) for zone in ("z1", "z2")]
    objects = [*old, node("new", "64", "256Gi", zone="z1")]
    for number in range(40):
        disk, on = f"disk{number}", {"old-z2": 1}
        objects += [*volume(disk, zone="z2"), deployment(f"db{number}", "10m", on=on, volumes=mount(disk))]
        objects.append(deployment(f"web{number}", "10m", on={"old-z1": 2}))
    listed = as_list(expand(objects))
    shown = cli("drain", "-l", "pool=old", "--dry-run", "-f", "-", stdin=listed).stdout
    assert len(shown.splitlines()) <= 24
    assert (shown.count("NoFit"), shown.count("Add a node in the zone z2.")) == (1, 1)
    assert shown.index("Stuck NoFit") < shown.index("Outage Downtime") < shown.index("Moves")
    assert (
        "default/web39-1" in cli("drain", "old-z1", "--dry-run", "--detail", "-f", "-", stdin=listed).stdout
    )


def test_a_budget_that_belongs_to_something_is_no_certain_block_and_is_not_to_be_patched():
    owner = {"ownerReferences": [{"kind": "Redis", "name": "cache", "controller": True}]}
    frozen = merged(budget("web", maxUnavailable=0), {"metadata": owner})
    (problem,) = forecast_of(expand([*AB, deployment("web", on={"a": 1, "b": 1}), frozen]), ["a"])["problems"]
    assert (problem["certain"], "belongs to Redis cache" in problem["remedy"]) == (False, True)


def test_a_pod_that_kueue_admits_never_surges_and_stays_in_a_rebalance():
    objects = expand([*AB, deployment("queued", "1", on={"a": 2}, labels=KUEUE)])
    assert {each["strategy"] for each in forecast_of(objects, ["a"])["moves"]} == {"Evict"}
    assert {each["reason"] for each in plan_of(objects)["skipped"]} == {"Unpredictable"}


def autoscaled(*objects, b=AB[1], **evacuate):
    full = node("a"), b, pod("ballast", "3500m", on="b")
    return forecast_of(expand([*full, *objects]), ["a"], evacuate=evacuate)


AUTOSCALER = deployment(
    "ca",
    on={"b": 1},
    containers=[{"name": "c", "image": "mirror.example:5000/autoscaling/cluster-autoscaler:v1"}],
)
UNNEEDED = node("b", taints=[taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")])


@pytest.mark.parametrize(
    ("objects", "options", "awaited"),
    [
        ([], {}, False),
        ([AUTOSCALER], {}, True),
        ([], {"b": UNNEEDED}, True),
        ([], {"nodeAutoscaler": "Present"}, True),
        ([AUTOSCALER], {"nodeAutoscaler": "Absent"}, False),
    ],
)
def test_an_autoscaler_is_recognised_unless_the_policy_says(objects, options, awaited):
    plan = autoscaled(*singles(1, "2"), *objects, **options)
    assert (plan["problems"] == [], len(plan.get("warnings", ()))) == (awaited, awaited)


@pytest.mark.parametrize(
    ("fields", "awaited"),
    [
        ({"nodeSelector": {"kubernetes.io/hostname": "a"}}, False),
        ({"priority": 5}, False),
        ({"priority": 5, "preemptionPolicy": "Never"}, True),
    ],
    ids=["tied to its node", "may preempt", "never preempts"],
)
def test_a_node_is_awaited_only_if_it_would_help_and_nothing_could_be_preempted(fields, awaited):
    plan = autoscaled(*singles(1, "2", **fields), nodeAutoscaler="Present")
    assert [each["certainty"] for each in plan["moves"]] == ["NewNode"] * awaited


def test_a_pod_that_cannot_surge_is_not_certain_to_stay_pending_under_an_autoscaler():
    plan = autoscaled(deployment("db", "2", on={"a": 1}, kind="StatefulSet"), nodeAutoscaler="Present")
    assert problems_of(plan) == [("db", "Downtime", True), ("db", "NoFit", False)]


def test_a_snapshot_of_format_6_keeps_failed_budgets_and_preemption_policies():
    """The file is as the release that brought this format wrote it, and is never to be regenerated."""
    path = ROOT / "tests" / "formats" / "snapshot-6.json"
    assert json.loads(path.read_text())["formatVersion"] == 6
    plan = cli_json("drain", "a", "--dry-run", "-f", path)
    assert ["cannot be computed" in each["message"] for each in plan["problems"]] == [True]
    assert [each["certainty"] for each in plan["moves"]] == ["NewNode"]


def test_a_pod_that_never_ends_on_an_unreachable_node_keeps_its_replacement_out_of_its_zone():
    silent = {"conditions": [{"type": "Ready", "status": "Unknown"}]}
    zonal = deployment("zonal", on={"a": 1}, affinity=apart("zonal", ZONE))
    for status, reasons in ((silent, {"NodeUnreachable", "NoFit"}), ({}, set())):
        plan = forecast_of(expand([node("a", zone="z", status=status), node("b", zone="z"), zonal]), ["a"])
        assert {each["reason"] for each in plan["problems"]} - {"Downtime"} == reasons


def test_an_outage_is_not_certain_if_a_sibling_that_is_not_ready_is_replaced_too():
    objects = expand([*AB, deployment("pair", on={"a": 2}, own={"strategy": {"type": "Recreate"}})])
    objects = changed(objects, "Pod", "pair-1", status={"conditions": []})
    assert problems_of(forecast_of(objects, ["a"])) == [("pair", "Downtime", False)]
