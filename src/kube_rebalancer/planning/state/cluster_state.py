"""The books, with all that is derived from them, and a way to try moves and take them back."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import NamedTuple

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.planning.reasons import Purpose
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.destinations import Destinations
from kube_rebalancer.planning.state.loads import Loads
from kube_rebalancer.planning.state.penalties import Penalties
from kube_rebalancer.planning.state.platforms import Platforms
from kube_rebalancer.planning.state.pools import Pools, pool_key
from kube_rebalancer.scheduler.arrays import Mask
from kube_rebalancer.scheduler.ledger import Ledger


class Focus(NamedTuple):
    """The project that the moves being judged belong to."""

    purpose: Purpose
    nodes: Mask
    """Those that are being emptied."""
    is_minor: bool
    """Its goal ranks below balance."""


class ClusterState:
    def __init__(self, ledger: Ledger, spec: PolicySpec, situation: Situation) -> None:
        self.ledger = ledger
        self.spec = spec
        self.situation = situation
        self.steering = situation.steering
        self.unsteerable = dict(situation.unsteerable)
        self.pools = Pools(ledger, spec, situation.older_policies)
        for node in (ledger.table.index[name] for name in situation.leaving):
            self.pools.adopt(node, pool_key(ledger.table.nodes[node], spec))
        self.loads = Loads(ledger, self.pools, spec, situation.now)
        self.destinations = Destinations(ledger, self.pools, self.loads, situation)
        self.platforms = Platforms(ledger, self.pools)
        self.penalties = Penalties(ledger, self.pools.pooled)
        self.focus: Focus | None = None
        waiting = ledger.snapshot.pods.values() if spec.make_room else ()
        self.pending = {pod.uid: pod for pod in waiting if pod.unschedulable and pod.active and not pod.node}
        """The pods that the scheduler has refused. One for which there is room now is booked there."""
        self.version = 0
        """Rises with every change that could alter a verdict."""
        self._replaced: dict[str, tuple[Pod, Pod]] = {}
        """Each old pod and its replacement, in order, by the old pod's UID."""
        self._vacated: dict[str, list[str]] = {}

    def changed(self) -> None:
        self.version += 1
        self.loads.refresh()

    def replace(self, pod: Pod, replacement: Pod) -> None:
        self._replaced[pod.uid] = pod, replacement
        self._vacated.setdefault(_owner_of(pod), []).append(pod.node)
        self._exchange(pod, replacement)
        self.changed()

    def landing_of(self, pod: Pod) -> str | None:
        return self._replaced[pod.uid][1].node if pod.uid in self._replaced else None

    def vacated_by(self, pod: Pod) -> list[str]:
        """The nodes that its siblings have left. To go there takes two moves for what one could have done."""
        return [node for node in self._vacated.get(_owner_of(pod), ()) if node]

    def reservations(self) -> list[Pod]:
        return [booked for uid in self.pending if (booked := self.ledger.pods.get(uid))]

    def roll_back(self, *, keeping: int = 0) -> None:
        """Undoes all but the first `keeping` replacements."""
        while len(self._replaced) > keeping:
            _, (pod, replacement) = self._replaced.popitem()
            self._vacated[_owner_of(pod)].pop()
            self._exchange(replacement, pod)
        self.changed()

    @contextmanager
    def trial(self) -> Iterator[None]:
        kept, version = len(self._replaced), self.version
        try:
            yield
        finally:
            self.roll_back(keeping=kept)
            self.version = version

    def _exchange(self, old: Pod, new: Pod) -> None:
        self.ledger.drop(old.uid)
        self.ledger.put(new)
        if self.loads.usage:
            self.loads.usage.replace(old, new)


def _owner_of(pod: Pod) -> str:
    return pod.owner.uid if pod.owner else pod.uid
