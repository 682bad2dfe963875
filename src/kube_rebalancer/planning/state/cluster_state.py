"""The books, with all that is derived from them, and a way to try moves and take them back."""

from collections.abc import Iterator
from contextlib import contextmanager

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import PolicySpec
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.destinations import Destinations
from kube_rebalancer.planning.state.loads import Loads
from kube_rebalancer.planning.state.penalties import Penalties
from kube_rebalancer.planning.state.platforms import Platforms
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.scheduler.ledger import Ledger


class ClusterState:
    def __init__(self, ledger: Ledger, spec: PolicySpec, situation: Situation) -> None:
        self.ledger = ledger
        self.spec = spec
        self.situation = situation
        self.steering = situation.steering
        self.pools = Pools(ledger, spec, situation.older_policies)
        self.loads = Loads(ledger, self.pools, spec.balance)
        self.destinations = Destinations(ledger, self.pools, situation)
        self.platforms = Platforms(ledger, self.pools)
        self.penalties = Penalties(ledger, self.pools.pooled)
        self.version = 0
        """Rises with every change that could alter a verdict."""
        self._journal: list[tuple[Pod, Pod]] = []

    def changed(self) -> None:
        self.version += 1
        self.loads.refresh()

    def replace(self, pod: Pod, replacement: Pod) -> None:
        self._journal.append((pod, replacement))
        self.ledger.drop(pod.uid)
        self.ledger.put(replacement)
        self.changed()

    def roll_back(self, *, keeping: int = 0) -> None:
        """Undoes all but the first `keeping` replacements."""
        while len(self._journal) > keeping:
            pod, replacement = self._journal.pop()
            self.ledger.drop(replacement.uid)
            self.ledger.put(pod)
        self.changed()

    @contextmanager
    def trial(self) -> Iterator[None]:
        kept = len(self._journal)
        try:
            yield
        finally:
            self.roll_back(keeping=kept)
