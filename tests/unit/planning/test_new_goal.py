"""A goal is one class and one line in the list: the search, the plan and its reasons follow."""

import numpy as np
import pytest

from kube_rebalancer.planning.goals import verdicts
from kube_rebalancer.planning.goals.goal import Goal, Objection
from kube_rebalancer.planning.goals.order import GOALS
from kube_rebalancer.planning.reasons import Purpose, Reason
from tests.support.builders import deployment, node, pod, singles
from tests.support.offline import expand, plan_of

OLD = {"hardware": "old"}


class OffOldHardware(Goal):
    """CONTRIBUTING.md shows this one."""

    purpose = Purpose.PREFERENCE
    objection = Objection(Reason.WOULD_BREAK_PREFERENCE, "which is old hardware")

    def __init__(self, state):
        super().__init__(state)
        self.old = np.array(
            [each.metadata.labels.get("hardware") == "old" for each in state.ledger.table.nodes]
        )

    def offenders(self, shape, nodes):
        return [each for each in nodes if self.old[each]]

    def effect(self, candidate, at, tolerance):
        return self.old[at].astype(int) - self.old[candidate.source]


@pytest.fixture
def add_goal(monkeypatch):
    return lambda place: monkeypatch.setattr(
        verdicts, "GOALS", [*GOALS[:place], OffOldHardware, *GOALS[place:]]
    )


def routes(plan):
    return [(each["workload"]["name"], each["from"], each["to"]) for each in plan["moves"]]


@pytest.mark.parametrize("steering", [False, True])
def test_a_new_goal_moves_pods_that_no_other_would(add_goal, steering):
    workloads = [deployment("web", "100m", on={"a": 1}), pod("ballast", "200m", on="a")]
    objects = expand([node("a", labels=OLD), node("b"), *workloads])
    assert routes(plan_of(objects, steering)) == []
    add_goal(1)
    assert routes(plan_of(objects, steering)) == [("web", "a", "b")]


@pytest.mark.parametrize("steering", [False, True])
def test_a_new_goal_stops_the_goals_below_it_and_says_why(add_goal, steering):
    objects = expand([node("a"), node("b", labels=OLD), *singles(4)])
    assert len(routes(plan_of(objects, steering))) == 2
    add_goal(1)
    plan = plan_of(objects, steering)
    assert routes(plan) == []
    assert all(each["message"].endswith("b, which is old hardware") for each in plan["skipped"])


def test_a_new_goal_gives_way_to_those_above_it(add_goal):
    objects = expand([node("a"), node("b", labels=OLD), deployment("web", "100m", on={"a": 2})])
    add_goal(len(GOALS) - 1)
    assert routes(plan_of(objects, steering=True)) == [("web", "a", "b")]
