"""Groups the nodes that are alike enough to be balanced against each other."""

import re
from typing import NamedTuple

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.node import Node, Platform
from kube_rebalancer.model.policy.spec import Allow, Policy, PolicySpec
from kube_rebalancer.model.values.quantity import amounts, is_extended
from kube_rebalancer.planning.state.other_policies import disagreement, owner_of_node, selects_node
from kube_rebalancer.scheduler.arrays import Ints, Mask
from kube_rebalancer.scheduler.ledger import Ledger

# Whole words, or `npu` would be found in `uinput`. Makers add a letter or a suffix: `vgpu`, `neuroncore`.
_ACCELERATOR = re.compile(
    r"(?<![a-z])([a-z]?gpu(s|mem|cores)?|[tn]pus?|fpgas?|neuron(core|device)?|gaudi|mig|accelerators?)(?![a-z])"
)
_ACCELERATOR_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
)
NO_POOL = -1
DEFAULT_POOL = "default"


class Pool(NamedTuple):
    name: str
    key: str
    """Unlike the name, it does not depend on which other nodes there are."""
    nodes: Ints
    mask: Mask
    family: Mask
    """Its nodes, and those of the pools that differ from it in OS or architecture alone."""


class Pools:
    def __init__(self, ledger: Ledger, spec: PolicySpec, older_policies: tuple[Policy, ...] = ()) -> None:
        table = ledger.table
        self.excluded: dict[int, str] = {}
        """Why a node is in no pool, as words that follow "the node is"."""
        unreadable = sorted(ledger.snapshot.unreadable, key=lambda each: each.title)
        unknown_load = {each.node: f"running {each.title}, which cannot be read" for each in unreadable}
        members: dict[str, list[int]] = {}
        platforms: set[Platform] = set()
        for position, node in enumerate(table.nodes):
            if not (why := exclusion(node, spec, older_policies)):
                platforms.add(node.platform)
            if why := why or node.unfit or unknown_load.get(node.name):
                self.excluded[position] = why
            else:
                members.setdefault(pool_key(node, spec), []).append(position)
        self.mixed_platforms = len(platforms) > 1
        family_names = {key: _joined(_traits(table.nodes[nodes[0]], spec)) for key, nodes in members.items()}
        self.number_of, self.family_of = table.zeros() + NO_POOL, table.zeros() + NO_POOL
        families = sorted(set(family_names.values()))
        for number, key in enumerate(sorted(members)):
            self.number_of[members[key]] = number
            self.family_of[members[key]] = families.index(family_names[key])
        self.pools = [
            Pool(
                key if self.mixed_platforms else family_names[key],
                key,
                np.array(members[key]),
                self.number_of == number,
                self.family_of == self.family_of[members[key][0]],
            )
            for number, key in enumerate(sorted(members))
        ]
        self.pooled: Mask = self.number_of != NO_POOL

    def adopt(self, node: int, key: str) -> None:
        """Lets the pods of a node that has left a pool be judged as that pool's, if it still exists."""
        for number, pool in enumerate(self.pools):
            if pool.key == key:
                self.number_of[node], self.family_of[node] = number, self.family_of[pool.nodes[0]]

    def of(self, node: int) -> Pool:
        pool: Pool = self.pools[self.number_of[node]]
        return pool

    def name_of(self, node: int) -> str | None:
        return None if node in self.excluded else self.of(node).name


def exclusion(node: Node, spec: PolicySpec, older_policies: tuple[Policy, ...] = ()) -> str | None:
    """Why the node would be in no pool even when healthy and in service."""
    annotations = node.metadata.annotations
    if not spec.balances:
        return "not balanced, as balance.mode is None"
    if not selects_node(spec, node):
        return "not selected by the policy"
    if owner := owner_of_node(node, spec, older_policies):
        field = disagreement(owner.spec, spec)
        return f"owned by the older policy {owner.name}" + (f", whose {field} differs" if field else "")
    if node.virtual:
        return "virtual"
    if node.role == "control-plane" and any(taint.hard and not taint.passing for taint in node.spec.taints):
        return "a tainted control-plane node"
    if names.is_on(annotations.get(names.SKIP)):
        return f"annotated {names.SKIP}"
    if annotations.get(names.DO_NOT_DISRUPT) == "true":
        return f"annotated {names.DO_NOT_DISRUPT}"
    if is_consolidated(node) and Allow.CONSOLIDATED_NODES not in spec.allow:
        return "managed by Karpenter (allow ConsolidatedNodes to include it)"
    return None


def is_consolidated(node: Node) -> bool:
    return "karpenter.sh/nodepool" in node.metadata.labels


def pool_key(node: Node, spec: PolicySpec) -> str:
    """The pool that the node belongs to while it is in service."""
    unusual = [ours for ours, usual in zip(node.platform, Platform(), strict=True) if ours != usual]
    return _joined(unusual + _traits(node, spec))


def _traits(node: Node, spec: PolicySpec) -> list[str]:
    labels = node.metadata.labels
    traits = [f"{key}={labels[key]}" for key in spec.balance.pool_by if key in labels]
    traits += sorted(
        resource
        for resource, size in amounts(node.status.allocatable).items()
        if size and is_extended(resource) and _ACCELERATOR.search(resource)
    )
    traits += [labels[key] for key in _ACCELERATOR_MODEL_LABELS if key in labels]
    return traits + sorted(
        f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"
        for taint in node.spec.taints
        if not taint.passing
    )


def _joined(traits: list[str]) -> str:
    return ",".join(traits) or DEFAULT_POOL
