"""Steered plans against an integer program, on clusters that are drained on paper."""

import os
from concurrent.futures import ProcessPoolExecutor
from itertools import product

from benchmarks.contest import SCENARIOS
from benchmarks.solver import fewest_moves
from kube_rebalancer.model.base import Json
from tests.support.drains import drained
from tests.support.offline import expand, plan_of

_POINTS = (10, 5)


def measure(seeds: range, solver_seconds: float) -> Json:
    cases = [(*each, solver_seconds) for each in product(SCENARIOS, _POINTS, seeds)]
    with ProcessPoolExecutor(os.cpu_count()) as pool:
        rounds = list(pool.map(_round, *zip(*cases, strict=True)))
    return {
        f"{name}, {points} points": _totals([each for each in rounds if each["case"] == [name, points]])
        for name, points in product(SCENARIOS, _POINTS)
    }


def _round(name: str, points: int, seed: int, solver_seconds: float) -> Json:
    objects = drained(name, seed)
    plan = plan_of(expand(objects), steering=True, advise=False, balance={"tolerancePoints": points})
    solution = fewest_moves(objects, points, seconds=solver_seconds)
    result = {
        "case": [name, points],
        "seed": seed,
        "left": plan["imbalance"]["after"],
        "ours": plan["moveCount"],
        "solver": solution.moves,
        "bound": solution.at_least,
    }
    print(result, flush=True)
    return result


def _totals(rounds: list[Json]) -> Json:
    """Moves are compared only where both sides have a figure for the same aim."""
    reached = [each for each in rounds if each["left"] <= each["case"][1]]
    solved = [each for each in rounds if each["solver"] is not None]
    both = [each for each in reached if each in solved]
    return {
        "seeds": len(rounds),
        "we reached": len(reached),
        "the solver reached": len(solved),
        "only the solver reached": len(solved) - len(both),
        "where both did": {key: sum(each[key] for each in both) for key in ("ours", "solver")},
        "where we did": {key: sum(each[key] for each in reached) for key in ("ours", "bound")},
    }
