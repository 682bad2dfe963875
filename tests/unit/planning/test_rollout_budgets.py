"""While a Rollout holds a pod, the disruption controller counts its replicas twice."""

import json

import pytest

from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.steps import Hold, Traffic
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.builders import budget, deployment, merged, node, policy
from tests.support.commands import cli
from tests.support.drainers import problems_of
from tests.support.offline import NOW, as_list, changed, expand, forecast_of, plan_of, snapshot_of

ALLOWED = {"allow": ["Rollouts"]}
API = {"apiVersion": "argoproj.io/v1alpha1", "kind": "Rollout"}
AT_REST = {"phase": "Healthy", "stableRS": "abc", "currentPodHash": "abc", "observedGeneration": "0"}
LABELS = {"rollouts-pod-template-hash": "abc", "team": "shop"}


def owned_by_rollout(name):
    return {"ownerReferences": [API | {"name": name, "uid": f"Rollout-{name}", "controller": True}]}


def rollout(name, cpu="500m", **on):
    found, replica_set, *pods = expand([deployment(name, cpu, on=on, labels=LABELS)])
    return [
        merged(found, API | {"status": AT_REST}),
        merged(replica_set, {"metadata": owned_by_rollout(name)}),
        *pods,
    ]


def budgeted(objects, limit, *, expected, desired, healthy=None):
    healthy = healthy or expected
    status = {"expectedPods": expected, "desiredHealthy": desired, "currentHealthy": healthy}
    status["disruptionsAllowed"] = max(healthy - desired, 0)
    shared = budget("shop", selector={"matchLabels": {"team": "shop"}}, **limit)
    return [node("a"), node("b"), *objects, shared | {"status": status}]


def ways_of_web(plan):
    return {move["strategy"] for move in plan["moves"] if move["workload"]["name"] == "web"}


@pytest.mark.parametrize(
    ("replicas", "others", "limit", "desired", "strategy"),
    [
        (4, 0, {"maxUnavailable": 1}, 3, "Evict"),
        (4, 0, {"maxUnavailable": 3}, 1, "Evict"),
        (4, 0, {"maxUnavailable": 5}, 0, "Surge"),
        (4, 0, {"maxUnavailable": "25%"}, 3, "Evict"),
        (2, 0, {"maxUnavailable": "25%"}, 1, "Evict"),
        (2, 0, {"maxUnavailable": "26%"}, 1, "Surge"),  # 1.04 of 4 is rounded up.
        (2, 0, {"minAvailable": "50%"}, 1, "Surge"),
        (3, 0, {"minAvailable": "50%"}, 2, "Surge"),
        (3, 0, {"minAvailable": "51%"}, 2, "Evict"),  # So is 3.06 of 6.
        (4, 0, {"minAvailable": 3}, 3, "Surge"),
        (4, 0, {"minAvailable": 4}, 4, "Surge"),
        # Only the Rollout is counted twice, and not the budget's other workloads.
        (2, 8, {"minAvailable": "75%"}, 8, "Surge"),
        (2, 8, {"maxUnavailable": 3}, 7, "Surge"),
        (2, 8, {"maxUnavailable": 1}, 9, "Evict"),
        # Our own eviction would pass, but nobody else's meanwhile, where an Evict leaves room for one.
        (4, 0, {"minAvailable": "50%"}, 2, "Evict"),
        (2, 8, {"maxUnavailable": 2}, 8, "Evict"),
    ],
)
def test_a_rollout_surges_only_if_its_budget_bears_the_doubled_count(
    replicas, others, limit, desired, strategy
):
    neighbours = expand([deployment("other", None, on={"b": others}, labels=LABELS)]) if others else []
    objects = budgeted(
        [*rollout("web", a=replicas), *neighbours], limit, expected=replicas + others, desired=desired
    )
    assert ways_of_web(plan_of(objects, **ALLOWED)) == {strategy}
    forecast = forecast_of(objects, ["a"], **ALLOWED)
    assert (ways_of_web(forecast), forecast["problems"]) == ({strategy}, [])


def test_a_deployment_is_counted_once():
    web = expand([deployment("web", on={"a": 4}, labels=LABELS)])
    assert ways_of_web(plan_of(budgeted(web, {"maxUnavailable": 1}, expected=4, desired=3))) == {"Surge"}


def test_a_policy_that_only_surges_is_told_the_numbers():
    objects = budgeted(rollout("web", a=4), {"maxUnavailable": 1}, expected=4, desired=3)
    plan = plan_of(objects, strategy="Surge", **ALLOWED)
    assert (plan["moves"], plan["skipped"][0]["reason"]) == ([], "CannotSurge")
    assert "replicas twice, and need 7 healthy pods where 4 would remain" in plan["skipped"][0]["message"]


def test_a_drains_check_fails_if_the_budget_allows_neither_a_surge_nor_an_eviction(tmp_path):
    saved = tmp_path / "cluster.json"
    saved.write_bytes(
        as_list(budgeted(rollout("web", a=1, b=1), {"minAvailable": "100%"}, expected=2, desired=2))
    )
    flags = ["--dry-run", "--check", "-f", saved, "--policy=-", "-o", "json"]
    plan = json.loads(cli("drain", "a", *flags, stdin=json.dumps(policy(**ALLOWED)), code=3).stdout)
    assert problems_of(plan) == [("web", "DisruptionBudget", True)]


def terminating_after_a_surge(objects, name):
    (pod,) = (each for each in objects if each["metadata"]["name"] == f"{name}-0")
    going = {"name": f"{name}-old", "deletionTimestamp": "2030-01-01T00:00:00Z", **owned_by_rollout(name)}
    return [*objects, merged(pod, {"metadata": going})]


def test_the_count_that_the_last_surge_has_left_doubled_is_not_doubled_again():
    web = terminating_after_a_surge(rollout("web", a=2), "web")
    objects = budgeted(web, {"minAvailable": "50%"}, expected=4, desired=2, healthy=2)
    assert ways_of_web(forecast_of(objects, ["a"], **ALLOWED)) == {"Surge"}


def test_a_surge_waits_for_another_rollouts_if_the_budget_cannot_bear_both():
    both = [*rollout("web", a=2), *rollout("other", None, b=2)]
    limit = {"maxUnavailable": 3}
    assert ways_of_web(forecast_of(budgeted(both, limit, expected=4, desired=1), ["a"], **ALLOWED)) == {
        "Surge"
    }
    objects = budgeted(terminating_after_a_surge(both, "other"), limit, expected=6, desired=3, healthy=4)
    plan = plan_of(objects, **ALLOWED)
    assert ways_of_web(plan) == set()
    assert "counts another Rollout twice until its Surge is over" in json.dumps(plan["skipped"])


@pytest.mark.parametrize(("selected", "answer"), [("shop", Hold.FOR_FLIGHT), ("none", "b")])
def test_two_rollouts_under_one_budget_do_not_surge_at_once(selected, answer):
    both = [*rollout("web", a=2), *rollout("api", a=2)]
    objects = budgeted(both, {"maxUnavailable": 3}, expected=4, desired=1)
    objects = changed(
        objects, "PodDisruptionBudget", "shop", spec={"selector": {"matchLabels": {"team": selected}}}
    )
    spec = parse_policy(policy(strategy="Surge", **ALLOWED)).spec
    supply = StepSupply(Ledger(snapshot_of(objects)), spec, Situation(now=NOW))
    one, *_, other = (supply.judge.propose_to(each, 1) for each in supply.movable.on(0))
    checked = supply.recheck(one, Traffic(in_flight=[other]))
    assert getattr(checked, "to", checked) == answer
