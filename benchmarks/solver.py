"""The best layouts, by integer programs. They share no code with the planner.

They choose how many replicas of each Deployment end on each node, under the goals of the default policy.
They need not find an order in which the moves fit, so they can only flatter themselves.
"""

import math
from collections import Counter
from typing import NamedTuple

import highspy

from kube_rebalancer.cluster.client.api import Json
from kube_rebalancer.model.values.quantity import parse_milli
from tests.support.builders import ZONE

_RESOURCES = ("cpu", "memory")
_MOST_PODS = 110


class Solution(NamedTuple):
    moves: int | None
    """None if it found no way in its time."""
    at_least: int
    """What it has proved."""


class Packed(NamedTuple):
    empty: int
    moves: int
    empty_at_most: int
    """What it has proved."""


def fewest_moves(objects: list[Json], points: int, *, seconds: float) -> Solution:
    layout = _Layout(objects, seconds, spread_over=sum(e["kind"] == "Node" for e in objects), repairs=True)
    for resource in _RESOURCES:
        floor = layout.model.addVariable(0, 100 - points)
        for name in layout.nodes:
            layout.model.addConstr(0 <= layout.loads[name, resource] - floor <= points)
    return Solution(*layout.minimize(layout.moves))


def fewest_nodes(objects: list[Json], points: int, *, seconds: float) -> Packed:
    """A workload's share of a node depends on how many stay, so each count is tried in turn."""
    nodes = sum(each["kind"] == "Node" for each in objects)
    in_use = {name for each in objects for name, count in each.get("on", {}).items() if count}
    best, most = Packed(nodes - len(in_use), 0, nodes), len(in_use) - 1
    for count in range(most, 0, -1):
        layout = _Layout(objects, seconds, spread_over=count, repairs=False)
        used = {name: layout.model.addIntegral(0, int(name in in_use)) for name in layout.nodes}
        layout.model.addConstr(layout.model.qsum(used.values()) <= count)
        for name in layout.nodes:
            # A node may stay above the ceiling if it takes no pod.
            is_closed = layout.model.addBinary()
            layout.model.addConstr(is_closed <= used[name])
            layout.model.addConstr(layout.arrivals[name] <= _MOST_PODS * (used[name] - is_closed))
            for resource in _RESOURCES:
                layout.model.addConstr(layout.loads[name, resource] <= points * used[name] + 100 * is_closed)
        moves, _ = layout.minimize(layout.moves)
        if moves is None:
            is_proved = layout.model.getModelStatus() == highspy.HighsModelStatus.kInfeasible
            return best._replace(empty_at_most=best.empty if is_proved else nodes - count)
        best = Packed(nodes - count, moves, nodes)
    return best


class _Layout:
    """Without `repairs`, replicas that are crowded already may stay so."""

    def __init__(self, objects: list[Json], seconds: float, *, spread_over: int, repairs: bool) -> None:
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
        self.arrivals = {name: highspy.highs_linear_expression() for name in self.nodes}
        for workload in (each for each in objects if each["kind"] == "Deployment"):
            self._add(workload, spread_over, Counter({} if repairs else workload["on"]))
        self.moves = self.model.qsum(self.arrivals.values())

    def minimize(self, aim: highspy.highs_linear_expression) -> tuple[int | None, int]:
        self.model.minimize(aim)
        info = self.model.getInfo()
        found = info.primal_solution_status == highspy.SolutionStatus.kSolutionStatusFeasible
        bound = math.ceil(info.mip_dual_bound - 1e-6) if math.isfinite(info.mip_dual_bound) else 0
        return round(info.objective_function_value) if found else None, bound

    def _add(self, workload: Json, spread_over: int, excused: Counter[str]) -> None:
        model, replicas, spec = self.model, workload["spec"]["replicas"], workload["spec"]["template"]["spec"]
        share = 1 if "affinity" in spec else math.ceil(replicas / spread_over)
        counts = {name: model.addIntegral(0, max(share, excused[name])) for name in self.nodes}
        model.addConstr(model.qsum(counts.values()) == replicas)
        least = replicas // len(self._zones) if "topologySpreadConstraints" in spec else 0
        for members in self._zones.values():
            held, before = model.qsum(counts[e] for e in members), sum(excused[e] for e in members)
            most = max(math.ceil(replicas / len(self._zones)), before)
            model.addConstr(min(least, before if excused else least) <= held <= most)
        for name, count in counts.items():
            if (before := workload["on"].get(name, 0)) == 0:
                self.arrivals[name] += count
            elif before < share:
                arrivals = model.addIntegral(0, share)
                model.addConstr(arrivals >= count - before)
                self.arrivals[name] += arrivals
            for resource in _RESOURCES:
                size = parse_milli(spec["containers"][0]["resources"]["requests"][resource])
                offered = parse_milli(self.nodes[name]["status"]["allocatable"][resource])
                self.loads[name, resource] += 100 * size / offered * count
