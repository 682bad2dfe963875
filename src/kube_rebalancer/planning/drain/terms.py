"""Who wants a pod gone, which decides what may still keep it."""

from enum import StrEnum
from typing import NamedTuple

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Policy, PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.state.other_policies import selects_node, selects_pod


class Cause(StrEnum):
    COMMAND = "Drain"
    """The pod goes, at the cost that the forecast named."""
    CORDON = "Cordon"
    """Nobody is watching, so the pod stays unless the policy allows what its move costs."""
    EVICTION = "Eviction"
    """Someone else evicts the pod. All that we add is a Surge, or else a withdrawal."""


class Terms(NamedTuple):
    policy: Policy
    cause: Cause
    force: bool = False
    """Whether a Job may be failed."""
    awaits_end: bool = True
    """Whether the drain waits for a terminating pod, however long that takes."""


def covers_node(spec: PolicySpec, node: Node) -> bool:
    skipped = names.is_on(node.metadata.annotations.get(names.SKIP))
    return selects_node(spec, node) and not skipped


def covers(spec: PolicySpec, snapshot: Snapshot, pod: Pod, node: Node) -> bool:
    return covers_node(spec, node) and selects_pod(spec, snapshot, pod)
