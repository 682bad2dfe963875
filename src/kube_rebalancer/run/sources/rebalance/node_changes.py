"""The nodes that have changed since the snapshot, and whether that matters to a move."""

from kube_rebalancer.model.base import fingerprint
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.policy.spec import Policy, PolicySpec
from kube_rebalancer.planning.state.pools import exclusion, pool_key
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.scheduler.nodes import NodeTable
from kube_rebalancer.scheduler.rules import Rule, binds_placement


class NodeChanges:
    """An autoscaled pool may never be still, and must not keep the others from being balanced."""

    def __init__(self, nodes: list[Node], spec: PolicySpec, older_policies: tuple[Policy, ...]) -> None:
        self._known = {node.name: node for node in nodes}
        self._spec = spec
        self._older_policies = older_policies
        self._changed: dict[str, list[Node]] = {}
        """Each as it was and as it is, less whichever of the two does not exist."""
        self.maintenance: dict[str, str] = {}
        """By the key of each pool in which some has begun."""

    def note(self, before: Node | None, after: Node | None) -> None:
        if _traits(before) == _traits(after) or not (latest := after or before):
            return
        known = self._known.get(latest.name)
        if _traits(known) == _traits(after):
            self._changed.pop(latest.name, None)
        else:
            self._changed[latest.name] = [each for each in (known, after) if each]
        if (
            before
            and after
            and after.maintenance
            and not before.maintenance
            and (pool := self._pool_of(after))
        ):
            self.maintenance.setdefault(pool, f"{after.name} is {after.maintenance}")

    @property
    def touch_a_pool(self) -> bool:
        return any(self._pool_of(node) for versions in self._changed.values() for node in versions)

    def bear_on(self, proposal: Proposal) -> bool:
        nodes = [node for versions in self._changed.values() for node in versions]
        if not nodes:
            return False
        shape, own = (
            proposal.candidate.mobility.replacement,
            self._pool_of(self._known[proposal.candidate.pod.node]),
        )
        rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads)
        return (
            any(self._pool_of(node) == own for node in nodes)
            # A node counts in a required rule even if the pod cannot run there.
            or any(map(binds_placement, rules))
            or bool(NodeTable(nodes).placement(shape.sample.spec).allowed.any())
        )

    def _pool_of(self, node: Node) -> str | None:
        spec = self._spec
        return None if exclusion(node, spec, self._older_policies) else pool_key(node, spec)


def _traits(node: Node | None) -> bytes | None:
    if node is None:
        return None
    metadata, offered = node.metadata, (node.status.allocatable, node.status.declared_features)
    return fingerprint(metadata.labels, metadata.annotations, node.spec, offered, node.unfit)
