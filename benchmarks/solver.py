"""The fewest moves that reach a tolerance, by an integer program. It shares no code with the planner.

It chooses how many replicas of each Deployment end on each node, under the goals of the default policy.
It need not find an order in which the moves fit, so it can only flatter itself.
"""

import math
from typing import NamedTuple

import highspy

from kube_rebalancer.cluster.api import Json
from kube_rebalancer.model.quantity import parse_milli
from tests.support.builders import ZONE

_RESOURCES = ("cpu", "memory")


class Solution(NamedTuple):
    moves: int | None
    """None if it found no way in its time."""
    at_least: int
    """What it has proved."""


def fewest_moves(objects: list[Json], points: int, *, seconds: float) -> Solution:
    nodes = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Node"}
    zones: dict[str, list[str]] = {}
    for name, node in nodes.items():
        zones.setdefault(node["metadata"]["labels"][ZONE], []).append(name)
    model = highspy.Highs()
    model.silent()
    model.setOptionValue("time_limit", float(seconds))
    model.setOptionValue("threads", 1)
    loads = {(name, resource): highspy.highs_linear_expression() for name in nodes for resource in _RESOURCES}
    moves = highspy.highs_linear_expression()
    for workload in (each for each in objects if each["kind"] == "Deployment"):
        replicas, spec = workload["spec"]["replicas"], workload["spec"]["template"]["spec"]
        share = 1 if "affinity" in spec else math.ceil(replicas / len(nodes))
        counts = {name: model.addIntegral(0, share) for name in nodes}
        model.addConstr(model.qsum(counts.values()) == replicas)
        least = replicas // len(zones) if "topologySpreadConstraints" in spec else 0
        for members in zones.values():
            held = model.qsum(counts[name] for name in members)
            model.addConstr(least <= held <= math.ceil(replicas / len(zones)))
        for name, count in counts.items():
            if (before := workload["on"].get(name, 0)) == 0:
                moves += count
            elif before < share:
                arrivals = model.addIntegral(0, share)
                model.addConstr(arrivals >= count - before)
                moves += arrivals
            for resource in _RESOURCES:
                size = parse_milli(spec["containers"][0]["resources"]["requests"][resource])
                loads[name, resource] += (
                    100 * size / parse_milli(nodes[name]["status"]["allocatable"][resource]) * count
                )
    for resource in _RESOURCES:
        floor = model.addVariable(0, 100 - points)
        for name in nodes:
            model.addConstr(0 <= loads[name, resource] - floor <= points)
    model.minimize(moves)
    info = model.getInfo()
    found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
    bound = math.ceil(info.mip_dual_bound - 1e-6) if math.isfinite(info.mip_dual_bound) else 0
    return Solution(round(info.objective_function_value) if found else None, bound)
