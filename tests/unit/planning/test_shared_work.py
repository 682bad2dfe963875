"""Pods that are alike share their work, and the answer is what it would have been without that."""

from benchmarks import large
from kube_rebalancer.planning.drain import eviction_risk
from kube_rebalancer.planning.goals.make_room import MakeRoom
from tests.support.builders import budget, deployment, merged, near, node, on_nodes, pod
from tests.support.drainers import problems_of
from tests.support.every_goal import UNSCHEDULABLE
from tests.support.offline import expand, forecast_of, plan_of


def pending(name, cpu, **spec):
    return {
        **pod(name, cpu, metadata={"labels": {"app": name}}, **spec),
        "status": {"phase": "Pending", "conditions": [UNSCHEDULABLE]},
    }


def test_hopeless_pods_of_one_size_or_larger_are_searched_for_once(monkeypatch):
    searched, ways = [], MakeRoom._ways
    monkeypatch.setattr(
        MakeRoom, "_ways", lambda *given: searched.append(given[1].held["cpu"]) or ways(*given)
    )
    full = [*map(node, "ab"), deployment("big", "2500m", on={"a": 1, "b": 1})]
    needy = [pending(f"p{number:02}", "2" if number < 20 else "3") for number in range(40)]
    plan = plan_of([*expand(full), *needy], makeRoom=True, advise=False)
    assert [each.get("node") for each in plan["pending"]] == [None] * 40
    assert set(searched) == {2000}
    assert len(searched) <= 3


def test_a_hopeless_pod_does_not_speak_for_a_smaller_one_nor_for_one_without_its_rule():
    objects = expand([*map(node, "ab"), deployment("small", "1", on={"a": 2, "b": 2})])
    needy = [pending("a-huge", "5"), pending("b-picky", "3", affinity=near("absent")), pending("c-fine", "3")]
    plan = plan_of([*objects, *needy], True, makeRoom=True)
    assert [bool(each.get("node")) for each in plan["pending"]] == [False, False, True]


def test_a_wide_drain_finds_the_same_problems_when_only_the_workloads_at_risk_are_played(monkeypatch):
    names = [f"n{number:02}" for number in range(30)]
    objects = expand(
        [
            *map(node, names),
            *(deployment(f"easy{name}", "100m", on={name: 2}) for name in names[:5]),
            deployment("huge", "3", on=dict.fromkeys(names, 1)),
            deployment("held", "100m", on={"n00": 1}),
            merged(
                budget("held", minAvailable=1),
                {"status": {"currentHealthy": 1, "desiredHealthy": 1, "expectedPods": 1}},
            ),
        ]
    )
    whole = forecast_of(objects, names[:5])
    monkeypatch.setattr(eviction_risk, "_PLACEMENTS", 1)
    wide = forecast_of(objects, names[:5])
    for field in ("problems", "withoutSurges"):
        assert problems_of(wide, field) == problems_of(whole, field) != []


def test_a_pod_that_broke_no_rule_is_looked_at_again_once_its_partner_has_been_moved_away():
    nodes = [node("a"), node("b", labels={"fast": "yes"})]
    cache = deployment("cache", "10m", on={"a": 1}, affinity=on_nodes("fast", "yes"))
    web = deployment("web", "10m", on={"a": 1}, affinity=near("cache", weight=50))
    plan = plan_of(expand([*nodes, cache, web]), True)
    assert [(each["workload"]["name"], each["to"]) for each in plan["moves"]] == [
        ("cache", "b"),
        ("web", "b"),
    ]


def test_advice_for_a_large_pool_has_the_figures_of_a_plan_that_starts_afresh():
    objects, settings = expand(large.dealt_out(130, pinned=False)), {"balance": {"tolerancePoints": 8}}
    [advice] = [each for each in plan_of(objects, **settings)["advice"] if each.get("steering")]
    steered = plan_of(objects, True, advise=False, **settings)
    assert (advice["moveCount"], advice["imbalance"]) == (steered["moveCount"], steered["imbalance"]["after"])
