"""The nodes of a pool to which nothing should be moved for now, because pods do not start there."""

from collections.abc import Mapping
from datetime import UTC, datetime
from typing import NamedTuple

from kube_rebalancer.model.cooldowns import node_key
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.reasons import Reason
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.loads import Loads
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.scheduler.arrays import Mask
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.workloads import catalog

_MOVABLE_OWNERS = frozenset(catalog.pod_owners())
_LONG_AGO = datetime.min.replace(tzinfo=UTC)


class Bar(NamedTuple):
    why: str
    """Words that follow the node's name."""
    surges_too: bool
    """Otherwise a Surge may still go there, since it costs nothing if it fails."""
    reason: Reason = Reason.DESTINATION_FAILED


class Destinations:
    def __init__(self, ledger: Ledger, pools: Pools, loads: Loads, situation: Situation) -> None:
        self._table = ledger.table
        self._known: dict[int, Bar] = {}
        if unknown := sorted(
            each.title for each in ledger.snapshot.unreadable if each.kind == kinds.NODE.name
        ):
            doubt = Bar(f"unless on {unknown[0]}, which cannot be read", surges_too=False)
            self._known = dict.fromkeys(range(ledger.table.size), doubt)
        for node, pod in _stuck_pods(ledger).items():
            why = f"where {pod.namespace}/{pod.name} is not Ready, and no pod has started since"
            self._known[node] = Bar(why, surges_too=False)
        for node, name in enumerate(ledger.table.names if situation.cooldowns else ()):
            cooldown = situation.cooldowns.get(node_key(name))
            if cooldown and cooldown.until > situation.now:
                stamp = cooldown.until.isoformat(timespec="seconds")
                why = f"where a replacement did not start; it is left alone until {stamp}"
                self._known[node] = Bar(why, surges_too=True)
        for pool in pools.pools:
            # Where no two nodes can be compared, usage plays no part, and so keeps no pod from any.
            if len(pool.nodes) - len(unmeasured := loads.unmeasured(pool)) > 1:
                unknown_usage = Bar("whose usage is unknown", surges_too=True, reason=Reason.USAGE_UNKNOWN)
                self._known |= dict.fromkeys(unmeasured.tolist(), unknown_usage)
            for node in pool.nodes.tolist() if pool.key in situation.held_pools else ():
                self._known[node] = Bar("whose pool is under maintenance", surges_too=True)
        self.impose({})

    def barred(self, strategy: Strategy) -> Mask:
        return self._to_surges if strategy == Strategy.SURGE else self._to_evictions

    def bar_on(self, node: int) -> Bar:
        return self._bars[node]

    def impose(self, bars: Mapping[str, Bar]) -> None:
        """What a run has learned of nodes, in place of what it imposed before."""
        self._bars = dict(self._known)
        for name, bar in bars.items():
            if (node := self._table.index.get(name)) is not None:
                self._bars[node] = max(self._bars.get(node, bar), bar, key=lambda each: each.surges_too)
        self._to_surges, self._to_evictions = ~self._table.all, ~self._table.all
        for node, bar in self._bars.items():
            self._to_surges[node], self._to_evictions[node] = bar.surges_too, True

    def forgive_all(self) -> None:
        self._known.clear()
        self.impose({})


def _stuck_pods(ledger: Ledger) -> dict[int, Pod]:
    """By node, its newest replica, if that is not Ready although no sibling elsewhere has the same trouble.

    This needs no record, so it holds after a crash, and for as long as a replacement of ours is stuck.
    """
    unready = [pod for pod in ledger.pods.values() if not pod.ready and _is_replica(pod)]
    troubled: dict[str, set[str]] = {}
    for pod in unready:
        troubled.setdefault(pod.owner.uid if pod.owner else "", set()).add(pod.node)
    stuck = {}
    for pod in sorted(unready, key=lambda each: each.key):
        node, born = ledger.table.index[pod.node], pod.created or _LONG_AGO
        started_since = any(
            other.ready and _is_replica(other) and (other.created or _LONG_AGO) > born
            for other in ledger.pods_on[node].values()
        )
        if pod.owner and len(troubled[pod.owner.uid]) == 1 and not started_since:
            stuck[node] = pod
    return stuck


def _is_replica(pod: Pod) -> bool:
    """A DaemonSet's pod shows little: it often needs neither the pod network nor an image pull."""
    return pod.active and pod.owner is not None and pod.owner.kind in _MOVABLE_OWNERS
