"""The parts of a plan in the groups and the order in which people read them."""

import json
import math
import shlex
from collections import Counter, defaultdict
from collections.abc import Iterable
from typing import NamedTuple

from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.output.findings import PendingPod
from kube_rebalancer.planning.output.plan import (
    Advice,
    Blocker,
    NodeChange,
    Plan,
    PlannedMove,
    PoolChange,
    Skipped,
    State,
)
from kube_rebalancer.planning.reasons import Reason

NO_CALL_TO_MOVE = (Reason.DAEMON_SET, Reason.MIRROR_POD, Reason.WITHIN_TOLERANCE, Reason.NODE_KEPT)
_FLAGS = {
    "Turn on steering": "Add --steering",
    "turn on steering": "add --steering",
    "set the run annotation": "add --ignore-cooldowns",
}
STEERING_HINT = "Add --steering to `plan` and `apply`, or set the chart's steering.enabled."


class WorkloadMoves(NamedTuple):
    namespace: str
    name: str
    kind: str
    strategy: Strategy
    steps: list[tuple[int, PlannedMove]]
    """Each move with its place in the plan, from 1."""


class PoolLoads(NamedTuple):
    pool: PoolChange
    nodes: list[NodeChange]

    def before(self, resource: str) -> list[float]:
        return [node.before[resource] for node in self.nodes]

    def after(self, resource: str) -> list[float]:
        return [node.after[resource] for node in self.nodes]


class AlikePods(NamedTuple):
    blockers: tuple[Blocker, ...]
    pods: list[Skipped]


def moves_by_workload(plan: Plan) -> list[WorkloadMoves]:
    """First those that will be a replica short, then those with the most moves."""
    steps: dict[tuple[str, str, str, Strategy], list[tuple[int, PlannedMove]]] = defaultdict(list)
    for number, move in enumerate(plan.moves, 1):
        steps[move.namespace, move.workload.name, move.workload.kind, move.strategy].append((number, move))
    groups = (WorkloadMoves(*key, steps[key]) for key in sorted(steps))
    return sorted(groups, key=lambda each: (each.strategy != Strategy.EVICT, -len(each.steps)))


def strategies_of(moves: Iterable[PlannedMove]) -> str:
    counts = Counter(move.strategy for move in moves)
    if len(counts) == 1:
        return f"by {next(iter(counts))}"
    return ", ".join(f"{count} by {strategy}" for strategy, count in counts.most_common())


def not_steered(moves: Iterable[PlannedMove]) -> list[str]:
    """A sentence for each workload."""
    reasons = {(move.namespace, move.workload.name, move.unsteered): None for move in moves if move.unsteered}
    return [f"{namespace}/{name} is not steered: {why}." for namespace, name, why in reasons]


def findings_of(plan: Plan) -> dict[str, list[str]]:
    """Sentences, by their heading."""
    found = {"Pending pods": [_prospect(each) for each in plan.pending]}
    if packing := plan.packing:
        pinned = [each for each in packing.kept if each.reason != Reason.NODE_KEPT]
        found["Nodes freed"] = [", ".join(packing.freed)] if packing.freed else []
        found["Nodes freed"] += packing.savings.sentences() if packing.freed and packing.savings else []
        found["Nodes that are pinned"] = [
            f"{each.name} ({each.reason}): {each.message.rstrip('.')}." for each in pinned
        ]
    return {title: lines for title, lines in found.items() if lines}


def _prospect(pending: PendingPod) -> str:
    fate = f"can start on {pending.node}" if pending.node else "stays Pending"
    return f"{pending.namespace}/{pending.pod} {fate}: {pending.message}."


def loads_by_pool(plan: Plan) -> list[PoolLoads]:
    """The least even first."""
    nodes: dict[str, list[NodeChange]] = defaultdict(list)
    for node in plan.nodes:
        nodes[node.pool].append(node)
    pools = sorted(
        plan.pools, key=lambda each: (each.state == State.WITHIN_TOLERANCE, -each.imbalance.before)
    )
    return [PoolLoads(pool, nodes[pool.name]) for pool in pools]


def alike(pods: Iterable[Skipped]) -> list[AlikePods]:
    """Replicas stay for the same reasons, which need saying only once."""
    groups: dict[object, AlikePods] = {}
    for pod in pods:
        key = tuple((each.reason, each.message, each.remedy) for each in pod.blockers)
        groups.setdefault(key, AlikePods(pod.blockers, [])).pods.append(pod)
    return list(groups.values())


def changes_policy(advice: Advice) -> bool:
    """Steering alone does not."""
    return any(advice.patch.values())


def with_flags(remedy: str) -> str:
    """As it is done on the command line."""
    for words, flag in _FLAGS.items():
        remedy = remedy.replace(words, flag)
    return remedy


def patch_command(stored_policy: str) -> str:
    """All but the patch."""
    return f"kubectl patch rbp {shlex.quote(stored_policy)} --type=merge -p"


def quoted_patch(advice: Advice, width: float = math.inf) -> list[str]:
    """JSON as one word for a shell, in lines of this width. It breaks only where JSON allows a space."""
    text = json.dumps(advice.patch, indent=0, separators=(",", ":")).replace("'", r"\u0027")
    lines = [""]
    for token in f"'{text}'".splitlines():
        if lines[-1] and len(lines[-1]) + len(token) > width:
            lines.append("")
        lines[-1] += token
    return lines
