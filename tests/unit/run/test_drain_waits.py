"""How long a drain waits, and what it leaves. On a fake clock and a fake API."""

import re

from tests.support.builders import budget, deployment, node, singles
from tests.support.commands import outcomes

AB = node("a"), node("b")


def test_a_budget_is_waited_for_until_the_timeout_and_never_overridden(world_of):
    sole = deployment("sole", on={"a": 1}, own={"strategy": {"type": "Recreate"}})
    budgets = budget("frozen", maxUnavailable=0), budget("sole", minAvailable=1)
    world = world_of(*AB, deployment("frozen", on={"a": 1}), sole, *singles(1), *budgets)
    result = world.drain(timeout=100)
    assert (result["code"], result["result"]) == (1, "Incomplete")
    assert 100 <= world.clock.elapsed < 105
    assert [(each["pod"][:4], each["reason"]) for each in result["remaining"]] == [
        ("froz", "DisruptionBudget"),
        ("sole", "DisruptionBudget"),
    ]
    assert "still cordoned: a" in result["error"]
    assert (world.layout(), world.traces()) == ({"a": 2, "b": 1}, [])


def test_a_pod_whose_replacement_does_not_start_stays_and_the_others_go(world_of):
    world = world_of(*AB, deployment("broken", on={"a": 2}), *singles(1))
    world.start_seconds["broken"] = 9999
    result = world.drain()
    assert (result["code"], sorted(outcomes(result))) == (1, ["Moved", "NotReady"])
    assert [each["reason"] for each in result["remaining"]] == ["NotReady"] * 2
    assert (world.fewest, world.layout("broken"), world.traces()) == ({"broken": 2, "one0": 1}, {"a": 2}, [])


def test_a_stuck_replacement_is_reported_again_and_again_with_the_time_that_is_left(world_of):
    world = world_of(node("a"), node("b"), deployment("slow", on={"a": 1}))
    world.start_seconds["slow"] = 95
    said = world.drain(spec={"limits": {"readyTimeout": "2m", "minOverlap": "0s"}})["said"]
    assert re.findall(r"giving up within (\w+)", said) == ["2m", "1m30s", "1m", "30s"]
