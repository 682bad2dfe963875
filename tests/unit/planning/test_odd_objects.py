"""What is true of one pod or object neither ends a plan nor rubs off on others."""

import pytest

from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.model.snapshot import Unreadable
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from tests.support.builders import OURS, deployment, merged, mount, node, piled, policy, volume
from tests.support.commands import moved_apps, reasons, staying
from tests.support.offline import NOW, changed, expand, plan_of, snapshot_of

TERMINATING = {"metadata": {"deletionTimestamp": "2029-12-31T23:59:50Z"}}


def named(objects, name):
    return next(each for each in objects if (each["kind"], each["metadata"]["name"]) == ("Pod", name))


def owned_by(kind, name, uid):
    owner = {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": uid, "controller": True}
    return {"ownerReferences": [owner]}


def recreated():
    """`web` as it was made again, and a pod of its predecessor."""
    objects = expand([node("a"), node("b"), deployment("web", on={"a": 4})])
    for kind in ("Deployment", "ReplicaSet"):
        objects = changed(objects, kind, "web", metadata={"uid": f"{kind}-web"})
    old = {"name": "web-", **owned_by("ReplicaSet", "web", "of-the-deleted-one")}
    return objects, merged(named(objects, "web-0"), {"metadata": old})


def test_a_terminating_pod_of_a_deployment_that_was_made_again_changes_nothing():
    objects, old = recreated()
    assert plan_of([merged(old, TERMINATING), *objects])["moves"] == plan_of(objects)["moves"] != []


def test_a_pod_is_not_taken_for_a_replica_of_its_owners_namesake():
    objects, old = recreated()
    plan = plan_of([old, *objects])
    (orphan,) = (each for each in plan["skipped"] if each["pod"] == "web-")
    assert (orphan["reason"], orphan["message"]) == ("UnknownOwner", "its ReplicaSet web was not found")
    assert moved_apps(plan) == ["web", "web"]


def test_a_replica_set_is_not_taken_for_that_of_its_deployments_namesake():
    objects = changed(recreated()[0], "Deployment", "web", metadata={"uid": "made-again"})
    assert {each["message"] for each in plan_of(objects)["skipped"]} == {"its Deployment web was not found"}


@pytest.mark.parametrize("steering", [False, True])
@pytest.mark.parametrize("name", ["web-", "web-z"], ids=["first", "last"])
def test_a_terminating_replica_does_not_change_what_becomes_of_its_siblings(name, steering):
    objects = expand([node("a"), node("b"), deployment("web", "300m", on={"a": 10})])
    leaving = merged(merged(named(objects, "web-0"), TERMINATING), {"metadata": {"name": name}})
    plan = plan_of([leaving, *objects], steering)
    assert (plan["moveCount"], plan["imbalance"]) == (5, {"before": 75, "after": 0})


@pytest.mark.parametrize("bound", ["", "a"], ids=["pending", "bound"])
@pytest.mark.parametrize("name", ["web-", "web-z"], ids=["first", "last"])
def test_the_nomination_of_one_replica_does_not_draw_its_siblings(name, bound):
    objects = expand([node("a"), node("b"), deployment("web", "300m", on={"a": 10})])
    fields = {"metadata": {"name": name}, "spec": {"nodeName": bound}, "status": {"nominatedNodeName": "a"}}
    plan = plan_of([merged(named(objects, "web-0"), fields), *objects])
    assert [move["to"] for move in plan["moves"]] == ["b"] * 5


@pytest.mark.parametrize(
    ("kind", "name", "owner"),
    [
        ("Deployment", "app0", {}),
        ("Pod", "app0-0", {}),
        ("Pod", "app0-0", owned_by("Deployment", "app0", "Deployment-app0")),
    ],
    ids=["scale-cycle", "marked-pod", "handed-over"],
)
def test_a_workload_with_an_unfinished_move_waits_for_its_recovery(kind, name, owner):
    metadata = {"labels": {OURS + "move": "marked"}, **owner}
    plan = plan_of(changed(expand(piled(replicas=3)), kind, name, metadata=metadata))
    assert set(moved_apps(plan)) == {"app1"}
    for each in staying(plan, "app0"):
        assert (each["reason"], each["temporary"]) == ("WorkloadUnsettled", True)
        assert "`recover`" in each["blockers"][0]["remedy"]


def plan_with(unreadable, objects):
    snapshot = snapshot_of(objects)
    snapshot.unreadable += unreadable
    return make_plan(snapshot, parse_policy(policy()).spec, Situation(now=NOW, steering=True)).to_builtins()


def two_namespaces():
    shop = deployment("shop", on={"a": 2}, namespace="shop")
    return expand([node("a"), node("b"), deployment("web", on={"a": 2}), shop])


def test_a_node_with_an_unreadable_pod_has_no_known_load_and_is_left_out():
    odd = Unreadable("Pod", "default", "odd", "a bad quantity", node="b")
    plan = plan_with([odd], [*two_namespaces(), node("c")])
    assert [move["to"] for move in plan["moves"]] == ["c", "c"]
    assert plan["notes"] == ["Pod default/odd cannot be read: a bad quantity."]


@pytest.mark.parametrize(
    ("kind", "namespace", "name"),
    [
        ("PodDisruptionBudget", "shop", "odd"),
        ("HorizontalPodAutoscaler", "shop", "odd"),
        ("ResourceQuota", "shop", "odd"),
        ("LimitRange", "shop", "odd"),
        ("Namespace", "", "shop"),
    ],
)
def test_an_unreadable_object_that_may_protect_pods_pins_its_namespace_only(kind, namespace, name):
    odd = Unreadable(kind, namespace, name, "a bad field")
    plan = plan_with([odd], two_namespaces())
    assert (set(moved_apps(plan)), reasons(plan, "shop")) == ({"web"}, {"Unpredictable"})
    assert staying(plan, "shop")[0]["message"].startswith(odd.title)


@pytest.mark.parametrize("kind", ["Deployment", "ReplicaSet", "PersistentVolumeClaim", "PersistentVolume"])
def test_a_pod_whose_owner_or_volume_is_unreadable_stays_and_the_rest_is_planned(kind):
    stored, claim = volume("db", mode="ReadWriteMany")
    claim["status"] = {"phase": "Bound"}
    objects = expand([*piled(apps=1), deployment("db", on={"a": 2}, volumes=mount("db")), stored, claim])
    assert "db" in moved_apps(plan_with([], objects))
    readable = [each for each in objects if (each["kind"], each["metadata"]["name"]) != (kind, "db")]
    plan = plan_with(
        [Unreadable(kind, "" if kind == "PersistentVolume" else "default", "db", "odd")], readable
    )
    assert set(moved_apps(plan)) == {"app0"}
    assert plan["notes"][0].startswith(kind)


def test_beside_an_unreadable_node_only_moves_that_can_be_undone_are_made():
    odd = [Unreadable("Node", "", "c", "a bad size")]
    assert plan_with(odd, expand(piled()))["moveCount"] == 2
    plan = plan_with(odd, expand(piled(own={"strategy": {"type": "Recreate"}})))
    assert (plan["moves"], reasons(plan, "app")) == ([], {"DestinationFailed"})
    assert "unless on Node c, which cannot be read" in plan["skipped"][0]["message"]


def test_the_order_of_unreadable_objects_does_not_matter():
    odd = [
        Unreadable(kind, "shop", name, "odd", "a" * (kind == "Pod"))
        for kind in ("Pod", "LimitRange")
        for name in "xy"
    ]
    assert plan_with(odd, two_namespaces()) == plan_with(odd[::-1], two_namespaces())
