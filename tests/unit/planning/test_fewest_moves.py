"""Steered plans where some pods take a fifth of a node, and the tolerance is far less than that."""

import pytest

from tests.support.drains import drained
from tests.support.offline import expand, plan_of


def steered_plan(seed, points):
    objects = expand(drained("rolling-upgrade", seed))
    return plan_of(objects, steering=True, advise=False, balance={"tolerancePoints": points})


# The moves are what `benchmarks.solver.fewest_moves` found in a minute.
@pytest.mark.parametrize(("seed", "solvers_moves"), [(3, 16), (6, 23)])
def test_a_tight_tolerance_is_reached_with_at_most_one_move_more_than_a_solver_needs(seed, solvers_moves):
    plan = steered_plan(seed, 5)
    assert plan["imbalance"]["after"] <= 5
    assert plan["moveCount"] <= solvers_moves + 1


def test_a_plan_that_was_found_by_chance_is_the_same_each_time():
    assert steered_plan(9, 8)["moves"] == steered_plan(9, 8)["moves"]
