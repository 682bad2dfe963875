"""How a rebalance waits and paces itself. On a fake clock and a fake API."""

import pytest

from kube_rebalancer.cluster.lease.cooldown_store import load_cooldowns
from tests.support.builders import budget, deployment, node, piled
from tests.support.commands import outcomes

NO_SURGE = {"strategy": {"rollingUpdate": {"maxSurge": 0, "maxUnavailable": 1}}}


def peaks(world, count):
    """The list grows by one count at each tick."""
    seen = []
    world.when(lambda: seen.append(count()), None)
    return seen


def test_the_old_pod_serves_beside_its_replacement_for_min_ready_seconds_and_the_overlap(world_of):
    world, ready_at = world_of(*piled(apps=1, cpu="1", own={"minReadySeconds": 20})), []
    world.when(lambda: world.ready()["app0"] == 3, lambda: ready_at.append(world.clock.elapsed))
    assert outcomes(world.rebalance(limits={"minOverlap": "30s"})) == ["Moved"]
    assert 50 <= world.evicted[0][1] - ready_at[0] + 0.25 <= 53


def test_max_moves_and_max_concurrent_bound_a_run(world_of):
    world = world_of(*piled(apps=6, cpu="200m"))
    ready = peaks(world, lambda: world.ready().total())
    run = world.rebalance(limits={"maxMoves": 4, "maxConcurrent": 2})
    assert (run["result"], outcomes(run), max(ready)) == ("MoveLimit", ["Moved"] * 4, 12 + 2)


@pytest.mark.parametrize(
    ("strategy", "fewest", "most"), [("Surge", 3, 4), ("Evict", 2, 3), ("ScaleCycle", 2, 3)]
)
def test_slow_replicas_move_one_at_a_time(world_of, strategy, fewest, most):
    world = world_of(*map(node, "abc"), deployment("slow", "1", on={"a": 3}))
    world.start_seconds["slow"], ready = 40, peaks(world, lambda: world.ready()["slow"])
    assert outcomes(world.rebalance(strategy=strategy)) == ["Moved"] * 2
    assert (world.fewest["slow"], max(*ready, world.ready()["slow"])) == (fewest, most)


def test_a_budget_that_closes_after_planning_defers_the_move_and_nothing_is_deleted(world_of):
    world = world_of(*piled(apps=1, cpu="1"))
    originals = world.pods()
    world.api.hooks.append(
        lambda _, path, __: "/eviction" in path and world.add(budget("app0", minAvailable=2))
    )
    run = world.rebalance(strategy="ScaleCycle")
    assert outcomes(run) == ["Deferred"]
    assert "disruption budget" in run["moves"][0]["message"]
    assert world.pods() == originals


def test_a_broken_workload_does_not_discredit_a_node_where_others_start(world_of):
    world = world_of(*piled(apps=3))
    world.start_seconds["app0"] = 9999
    run = world.rebalance(limits={"maxConcurrent": 1})
    assert outcomes(run)[:3] == ["NotReady", "Moved", "Moved"]
    assert "its node has not started it" in run["moves"][0]["message"]
    assert "/Node/b" not in load_cooldowns(world.api)


def test_a_node_on_which_nothing_starts_gets_one_evicted_pod_and_none_from_the_next_run(world_of):
    world = world_of(*piled(apps=8, cpu="200m", own=NO_SURGE))
    world.start_seconds.default_factory = lambda: 9999
    run = world.rebalance(limits={"cooldown": "0s"})
    assert (run["result"], outcomes(run), len(run["unready"])) == ("Incomplete", ["NotReady"], 1)
    assert world.rebalance(limits={"cooldown": "0s"})["moves"] == []
    assert (len(world.evicted), load_cooldowns(world.api)["/Node/b"].failures) == (1, 1)


@pytest.mark.parametrize("strategy", ["Surge", "Evict", "ScaleCycle"])
def test_an_idle_node_of_another_architecture_gets_no_pod_under_any_strategy(world_of, strategy):
    nodes = (
        node("a", labels={"kubernetes.io/arch": "amd64"}),
        node("b", labels={"kubernetes.io/arch": "arm64"}),
    )
    world = world_of(*nodes, *piled(apps=3)[2:])
    assert (world.rebalance(strategy=strategy)["moves"], world.layout()) == ([], {"a": 6})
