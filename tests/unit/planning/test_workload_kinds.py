"""A kind of workload is one class and one line: all else follows from them."""

import msgspec
import pytest

from kube_rebalancer.cli.object_lookup import find_named
from kube_rebalancer.cluster import permissions
from kube_rebalancer.cluster.watch.cache import watched_kinds
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.workloads import ReplicaOwner
from kube_rebalancer.model.policy.spec import PolicySpec, Strategy
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.workloads import catalog
from kube_rebalancer.workloads.built_in import BareReplicaSet
from kube_rebalancer.workloads.workload import Workload
from tests.support.builders import deployment, node, piled
from tests.support.offline import NOW, expand, plan_of, snapshot_of


class Canary(Workload):
    """A custom resource that controls ReplicaSets, as an Argo Rollout does."""

    api = kinds.Kind("Canary", "example.com/v1", "canaries", type=ReplicaOwner, custom=True)
    pod_owner = kinds.REPLICA_SET
    short_name = "cn"
    strategies = (Strategy.SURGE, Strategy.EVICT)


def register(monkeypatch, kind):
    monkeypatch.setattr(catalog, "KINDS", (*catalog.KINDS, kind))


def bare(**fields):
    return expand([node("a"), node("b"), deployment("web", "1", on={"a": 2}, kind="ReplicaSet", **fields)])


def with_a_canary():
    *objects, controller, replica_set, first, second = expand(piled(apps=1, cpu="1"))
    replica_set["metadata"]["ownerReferences"][0] |= {"apiVersion": "example.com/v1", "kind": "Canary"}
    snapshot = snapshot_of([*objects, replica_set, first, second])
    snapshot.add(Canary.api, msgspec.convert(controller, ReplicaOwner))
    return snapshot


def moves(plan):
    return [(each["workload"]["kind"], each["strategy"], each["to"]) for each in plan["moves"]]


def refusals(plan):
    return {(each["reason"], each["message"]) for each in plan["skipped"]}


def test_a_bare_replica_sets_pods_stay_until_they_are_allowed_as_the_advice_says():
    plan = plan_of(bare())
    assert (moves(plan), plan["advice"][0]["patch"]) == ([], {"spec": {"allow": ["ReplicaSets"]}})
    assert moves(plan_of(bare(), allow=["ReplicaSets"])) == [("ReplicaSet", "Evict", "b")]


def test_a_new_kind_takes_no_pods_from_the_others(monkeypatch):
    monkeypatch.setattr(catalog, "KINDS", (BareReplicaSet, *catalog.KINDS))
    assert moves(plan_of(expand(piled(apps=1, cpu="1")))) == [("Deployment", "Surge", "b")]


def test_a_kind_is_refused_the_strategies_that_it_does_not_list():
    said = [
        refusals(plan_of(bare(), strategy=each, allow=["ReplicaSets"])) for each in ("Surge", "ScaleCycle")
    ]
    assert said == [
        {("CannotSurge", "a ReplicaSet cannot be given an extra pod")},
        {("UnknownOwner", "a ReplicaSet moves only by eviction, not by ScaleCycle")},
    ]


def test_a_custom_kind_above_replica_sets_is_surged_and_can_be_named(monkeypatch):
    register(monkeypatch, Canary)
    snapshot = with_a_canary()
    assert len(find_named(snapshot, "cn", "app0", None).pods) == 2
    plan = make_plan(snapshot, PolicySpec(), Situation(now=NOW)).to_builtins()
    assert moves(plan) == [("Canary", "Surge", "b")]


def test_a_custom_kind_is_watched_and_only_the_operator_must_be_permitted_that(monkeypatch):
    register(monkeypatch, Canary)
    assert Canary.api in watched_kinds()
    verbs = [
        {each.verb for each in needed if each.resource is Canary.api}
        for needed in (permissions.to_run(Strategy.AUTO), permissions.to_operate())
    ]
    assert verbs == [set(), {"get", "watch"}]


@pytest.mark.parametrize("kind", catalog.KINDS)
def test_each_listed_kind_is_read_for_planning_and_can_do_what_it_permits(kind):
    assert {kind.api, kind.pod_owner} <= set(kinds.PLANNING_KINDS)
    assert Strategy.SURGE not in kind.strategies or kind.api != kind.pod_owner
