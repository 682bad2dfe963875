"""Groups the nodes that are alike enough to be balanced against each other."""

import re
from typing import NamedTuple

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.node import Node
from kube_rebalancer.model.policy import Allow, Policy, PolicySpec
from kube_rebalancer.model.quantity import amounts, is_extended
from kube_rebalancer.model.selectors import selects
from kube_rebalancer.scheduler.arrays import Ints, Mask
from kube_rebalancer.scheduler.nodes import NodeTable

_ACCELERATOR = re.compile(r"gpu|tpu|npu|fpga|neuron|gaudi|mig-|accelerator")
_ACCELERATOR_MODEL_LABELS = (
    "nvidia.com/gpu.product",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
)
NO_POOL = -1


class Pool(NamedTuple):
    name: str
    nodes: Ints
    mask: Mask


class Pools:
    def __init__(self, table: NodeTable, spec: PolicySpec, older_policies: tuple[Policy, ...] = ()) -> None:
        self.excluded: dict[int, str] = {}
        """Why a node is in no pool, as words that follow "the node is"."""
        members: dict[str, list[int]] = {}
        for position, node in enumerate(table.nodes):
            if why := exclusion(node, spec, older_policies) or node.maintenance or node.unwell:
                self.excluded[position] = why
            else:
                members.setdefault(_pool_name(node, spec), []).append(position)
        self.number_of = table.zeros() + NO_POOL
        self.pools: list[Pool] = []
        for number, name in enumerate(sorted(members)):
            self.number_of[members[name]] = number
            self.pools.append(Pool(name, np.array(members[name]), self.number_of == number))
        self.pooled: Mask = self.number_of != NO_POOL

    def of(self, node: int) -> Pool:
        pool: Pool = self.pools[self.number_of[node]]
        return pool

    def name_of(self, node: int) -> str | None:
        return None if node in self.excluded else self.of(node).name


def owner_among(policies: tuple[Policy, ...], labels: dict[str, str]) -> Policy | None:
    return next((each for each in policies if selects(each.spec.node_selector.compile(), labels)), None)


def exclusion(node: Node, spec: PolicySpec, older_policies: tuple[Policy, ...] = ()) -> str | None:
    """Why the node would be in no pool even when healthy and in service."""
    labels, annotations = node.metadata.labels, node.metadata.annotations
    if not selects(spec.node_selector.compile(), labels):
        return "not selected by the policy"
    if owner := owner_among(older_policies, labels):
        return f"owned by the older policy {owner.name}"
    if node.virtual:
        return "virtual"
    if node.role == "control-plane" and any(taint.hard for taint in node.spec.taints):
        return "a tainted control-plane node"
    if names.is_on(annotations.get(names.SKIP)):
        return f"annotated {names.SKIP}"
    if annotations.get(names.DO_NOT_DISRUPT) == "true":
        return f"annotated {names.DO_NOT_DISRUPT}"
    if "karpenter.sh/nodepool" in labels and Allow.CONSOLIDATED_NODES not in spec.allow:
        return "managed by Karpenter (allow ConsolidatedNodes to include it)"
    return None


def _pool_name(node: Node, spec: PolicySpec) -> str:
    labels = node.metadata.labels
    traits = [f"{key}={labels[key]}" for key in spec.balance.pool_by if key in labels]
    traits += sorted(
        resource
        for resource, size in amounts(node.status.allocatable).items()
        if size and is_extended(resource) and _ACCELERATOR.search(resource)
    )
    traits += [labels[key] for key in _ACCELERATOR_MODEL_LABELS if key in labels]
    traits += sorted(
        f"{taint.key}{'=' if taint.value else ''}{taint.value}:{taint.effect}"
        for taint in node.spec.taints
        if taint.hard
    )
    return ",".join(traits) or "default"
