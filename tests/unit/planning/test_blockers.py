"""A pod that stays lists all that holds it, and settings that do nothing are pointed out."""

import pytest

from tests.support.builders import annotated, budget, deployment, merged, mounting, node, piled, pod, resource
from tests.support.commands import moved_apps, staying
from tests.support.offline import expand, plan_of

RECREATE = {"strategy": {"type": "Recreate"}}
CRITICAL = {"priorityClassName": "system-cluster-critical"}
HOST_PATH = {"volumes": [{"name": "host", "hostPath": {"path": "/srv"}}]}
LISTING = (
    "If that is fine, list default/web/{0} in protect.disposableVolumes, "
    "or {0} in the workload's disposable-volumes annotation."
)
# What a user would write into the policy on reading each remedy.
EDITS = {
    "Allow StatefulSets.": ("allow", "StatefulSets"),
    "Allow SystemCritical.": ("allow", "SystemCritical"),
    "Allow LocalStorage.": ("allow", "LocalStorage"),
    "Add a replica, or allow Downtime.": ("allow", "Downtime"),
    "Use the strategy Auto.": ("strategy", "Auto"),
    "Set protect.emptyDir to Data.": ("emptyDir", "Data"),
    LISTING.format("db"): ("disposableVolumes", "default/web/db"),
    LISTING.format("files"): ("disposableVolumes", "default/web/files"),
}


def alone(replicas, fields, *others):
    web = deployment("web", on={"a": replicas}, **fields)
    return expand([node("a"), node("b"), pod("ballast", "2", on="a"), web, *others])


def blockers(plan):
    return staying(plan, "web")[0]["blockers"]


def following(remedies, spec):
    edits = [EDITS[each] for each in remedies]
    allow, volumes = (
        [value for key, value in edits if key == name] for name in ("allow", "disposableVolumes")
    )
    spec = merged(spec, {"allow": allow, "protect": {"disposableVolumes": volumes}})
    for key, value in edits:
        if key in ("strategy", "emptyDir"):
            spec = merged(spec, {key: value} if key == "strategy" else {"protect": {key: value}})
    return spec


@pytest.mark.parametrize(
    ("replicas", "fields", "spec", "expected"),
    [
        (2, {**CRITICAL, **mounting(db="/data")}, {}, ["SystemCritical", "LocalStorage"]),
        (2, {**CRITICAL, **HOST_PATH}, {}, ["SystemCritical", "LocalStorage"]),
        (2, mounting(db="/data", files="/srv/files"), {}, ["LocalStorage", "LocalStorage"]),
        (2, mounting(db="/data", tmp="/tmp"), {"protect": {"emptyDir": "All"}}, ["LocalStorage"] * 2),
        (
            1,
            {"kind": "StatefulSet", **mounting(db="/data")},
            {},
            ["StatefulSet", "LocalStorage", "LastReplica"],
        ),
        (1, {"own": RECREATE, **CRITICAL}, {}, ["SystemCritical", "LastReplica"]),
        (2, {"own": RECREATE}, {"strategy": "Surge"}, ["CannotSurge"]),
        (1, {"own": RECREATE}, {"strategy": "Surge"}, ["CannotSurge", "LastReplica"]),
        (1, {"own": RECREATE}, {"strategy": "Evict"}, ["LastReplica"]),
        (1, {}, {"strategy": "ScaleCycle"}, ["LastReplica"]),
        (1, {"own": RECREATE}, {"strategy": "ScaleCycle"}, ["LastReplica", "LastReplica"]),
        (
            1,
            {"kind": "StatefulSet"},
            {"strategy": "ScaleCycle"},
            ["StatefulSet", "StatefulSet", "LastReplica"],
        ),
    ],
)
def test_following_every_remedy_frees_the_pod_and_no_fewer_will_do(replicas, fields, spec, expected):
    objects = alone(replicas, fields)
    found = blockers(plan_of(objects, **spec))
    assert [each["reason"] for each in found] == expected
    remedies = [each["remedy"] for each in found]
    assert "web" in moved_apps(plan_of(objects, **following(remedies, spec)))
    for skipped in remedies:
        assert plan_of(objects, **following(set(remedies) - {skipped}, spec))["moves"] == []


@pytest.mark.parametrize(
    ("replicas", "spec", "expected"),
    [
        (1, {}, ["LastReplica", "DisruptionBudget"]),
        (2, {"strategy": "Surge"}, ["CannotSurge", "DisruptionBudget"]),
        (2, {"strategy": "ScaleCycle"}, ["DisruptionBudget"]),
    ],
)
def test_a_budget_that_waits_behind_another_blocker_is_named_too(replicas, spec, expected):
    objects = alone(replicas, {"own": RECREATE}, budget("web", maxUnavailable=0))
    assert [each["reason"] for each in blockers(plan_of(objects, **spec))] == expected


def test_a_single_replica_that_could_surge_is_held_by_its_two_budgets_alone():
    objects = alone(1, {}, *(budget(name, "web", minAvailable=0) for name in "xy"))
    assert [each["reason"] for each in blockers(plan_of(objects))] == ["MultipleBudgets"]


def test_a_pod_that_need_not_move_has_no_blockers():
    plan = plan_of(expand(piled()))
    assert [(each["reason"], each.get("blockers", [])) for each in plan["skipped"]] == [
        ("WithinTolerance", [])
    ] * 2


@pytest.mark.parametrize(
    ("fields", "spec", "warning"),
    [
        (
            {},
            {"protect": {"disposableVolumes": ["cach*"]}},
            "in protect.disposableVolumes matches no emptyDir",
        ),
        ({}, {"balance": {"poolBy": ["grup"]}}, "No node has the label"),
        ({}, {"podSelector": {"matchLabels": {"app": "wbe"}}}, "podSelector matches no pod"),
        ({}, {"nodeSelector": {"matchLabels": {"x": "y"}}}, "nodeSelector matches no node"),
        ({}, {"namespaceSelector": {"matchLabels": {"x": "y"}}}, "namespaceSelector matches no namespace"),
        (
            {"metadata": annotated(allow="LocalStorge")},
            {},
            "default/web allows nothing; did you mean LocalStorage?",
        ),
        ({"metadata": annotated(allow="Downtime, yes")}, {}, "allows nothing; it takes Downtime, "),
        ({"metadata": annotated(disposable_volumes="bd")}, {}, "default/web matches no emptyDir"),
        (annotated(allow="LocalStorage"), {}, "does nothing on pod default/web-0; put it on the workload"),
        (annotated(disposable_volumes="db"), {}, "does nothing on pod default/web-0; put it on the workload"),
    ],
)
def test_a_value_that_is_unknown_or_matches_nothing_gets_one_warning(fields, spec, warning):
    (note,) = plan_of(alone(2, {**mounting(db="/data"), **fields}), **spec)["notes"]
    assert warning in note


def test_a_pattern_on_a_workload_must_match_one_of_its_own_volumes():
    other = deployment("other", on={"a": 1}, metadata=annotated(disposable_volumes="db"))
    (note,) = plan_of(alone(2, mounting(db="/data"), other))["notes"]
    assert "Deployment default/other matches no emptyDir" in note


def test_values_that_work_get_no_warning():
    namespace = resource("v1", "Namespace", "default", metadata=annotated(disposable_volumes="d*"))
    fields = {
        **mounting(db="/data"),
        "metadata": annotated(allow="Downtime, Devices", disposable_volumes="db"),
    }
    stopped = deployment("stopped", metadata=annotated(disposable_volumes="db"), **mounting(db="/data"))
    plan = plan_of(alone(2, fields, namespace, stopped), protect={"disposableVolumes": ["*"]})
    assert plan["notes"] == []
