"""The best layouts, by integer programs. They share no code with the planner.

They choose how many replicas of each Deployment end on each node, under the goals of the default policy.
They need not find an order in which the moves fit, so they can only flatter themselves.
"""

import math
from typing import NamedTuple

import highspy

from kube_rebalancer.cluster.client.api import Json
from kube_rebalancer.model.values.quantity import parse_milli
from tests.support.builders import ZONE

_RESOURCES = ("cpu", "memory")


class Solution(NamedTuple):
    moves: int | None
    """None if it found no way in its time."""
    at_least: int
    """What it has proved."""


class Packed(NamedTuple):
    empty: int | None
    moves: int | None
    empty_at_most: int
    """What it has proved."""


def fewest_moves(objects: list[Json], points: int, *, seconds: float) -> Solution:
    layout = _Layout(objects, seconds, spread_over_nodes=True)
    for resource in _RESOURCES:
        floor = layout.model.addVariable(0, 100 - points)
        for name in layout.nodes:
            layout.model.addConstr(0 <= layout.loads[name, resource] - floor <= points)
    return Solution(*layout.minimize(layout.moves))


def fewest_nodes(objects: list[Json], points: int, *, seconds: float) -> Packed:
    """And then the fewest moves for that. Replicas may share a node, but keep to their zones' shares."""
    layout = _Layout(objects, seconds, spread_over_nodes=False)
    used = {name: layout.model.addBinary() for name in layout.nodes}
    for (name, _), load in layout.loads.items():
        layout.model.addConstr(load <= points * used[name])
    fewest, bound = layout.minimize(layout.model.qsum(used.values()))
    if fewest is None:
        return Packed(None, None, len(used) - bound)
    layout.model.addConstr(layout.model.qsum(used.values()) <= fewest)
    return Packed(len(used) - fewest, layout.minimize(layout.moves)[0], len(used) - bound)


class _Layout:
    def __init__(self, objects: list[Json], seconds: float, *, spread_over_nodes: bool) -> None:
        self.nodes = {each["metadata"]["name"]: each for each in objects if each["kind"] == "Node"}
        self._zones: dict[str, list[str]] = {}
        for name, node in self.nodes.items():
            self._zones.setdefault(node["metadata"]["labels"][ZONE], []).append(name)
        self.model = highspy.Highs()
        self.model.silent()
        self.model.setOptionValue("time_limit", float(seconds))
        self.model.setOptionValue("threads", 1)
        self.loads = {
            (name, resource): highspy.highs_linear_expression()
            for name in self.nodes
            for resource in _RESOURCES
        }
        self.moves = highspy.highs_linear_expression()
        for workload in (each for each in objects if each["kind"] == "Deployment"):
            self._add(workload, len(self.nodes) if spread_over_nodes else 1)

    def minimize(self, aim: highspy.highs_linear_expression) -> tuple[int | None, int]:
        self.model.minimize(aim)
        info = self.model.getInfo()
        found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
        bound = math.ceil(info.mip_dual_bound - 1e-6) if math.isfinite(info.mip_dual_bound) else 0
        return round(info.objective_function_value) if found else None, bound

    def _add(self, workload: Json, spread_over: int) -> None:
        model, replicas, spec = self.model, workload["spec"]["replicas"], workload["spec"]["template"]["spec"]
        share = 1 if "affinity" in spec else math.ceil(replicas / spread_over)
        counts = {name: model.addIntegral(0, share) for name in self.nodes}
        model.addConstr(model.qsum(counts.values()) == replicas)
        least = replicas // len(self._zones) if "topologySpreadConstraints" in spec else 0
        for members in self._zones.values():
            held = model.qsum(counts[name] for name in members)
            model.addConstr(least <= held <= math.ceil(replicas / len(self._zones)))
        for name, count in counts.items():
            if (before := workload["on"].get(name, 0)) == 0:
                self.moves += count
            elif before < share:
                arrivals = model.addIntegral(0, share)
                model.addConstr(arrivals >= count - before)
                self.moves += arrivals
            for resource in _RESOURCES:
                size = parse_milli(spec["containers"][0]["resources"]["requests"][resource])
                offered = parse_milli(self.nodes[name]["status"]["allocatable"][resource])
                self.loads[name, resource] += 100 * size / offered * count
