"""On which operating systems and architectures a workload is known to run.

The scheduler does not check this, and an image that was not built for a node never starts there.
"""

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.node import Platform
from kube_rebalancer.model.kube.podspec import PodSpec
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.scheduler.arrays import Mask
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.shape import Shape


class Platforms:
    def __init__(self, ledger: Ledger, pools: Pools) -> None:
        self._mixed = pools.mixed_platforms
        self._everywhere = ledger.table.all
        self._of_node = [node.platform for node in ledger.table.nodes] if self._mixed else []
        self._proven: dict[str, set[Platform]] = {}
        self._masks: dict[frozenset[Platform], Mask] = {}
        self._by_shape: dict[tuple[Shape, Platform], Mask] = {}
        for pod in ledger.pods.values() if self._mixed else ():
            if pod.owner and pod.serving:
                self._proven.setdefault(pod.owner.uid, set()).add(self._of_node[ledger.table.index[pod.node]])

    def known_to_run(self, shape: Shape, source: int) -> Mask:
        """The nodes like the one that it is on, like that of a Ready sibling, or like those that it names."""
        if not self._mixed:
            return self._everywhere
        key = shape, self._of_node[source]
        if key not in self._by_shape:
            owner, spec = shape.sample.owner, shape.sample.spec
            known = frozenset(
                Platform(os, arch)
                for each in {key[1], *(self._proven.get(owner.uid, ()) if owner else ())}
                for os in (each.os, *_named(spec, names.OS))
                for arch in (each.arch, *_named(spec, names.ARCH))
            )
            if known not in self._masks:
                self._masks[known] = np.array([each in known for each in self._of_node], np.bool_)
            self._by_shape[key] = self._masks[known]
        return self._by_shape[key]


def _named(spec: PodSpec, label: str) -> list[str]:
    affinity = spec.node_affinity
    required = affinity.required.node_selector_terms if affinity and affinity.required else ()
    preferred = (each.preference for each in affinity.preferred) if affinity else ()
    named = [
        value
        for term in (*required, *preferred)
        for expression in term.match_expressions
        if (expression.key, expression.operator) == (label, "In")
        for value in expression.values
    ]
    return [*named, spec.node_selector[label]] if label in spec.node_selector else named
