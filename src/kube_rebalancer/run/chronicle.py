"""Follows every workload's Ready pods from a watch, for the account that is given afterwards."""

import threading
from collections import Counter, defaultdict
from collections.abc import Collection
from datetime import datetime

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.watch.cache import ClusterCache, watched_kinds
from kube_rebalancer.cluster.watch.informer import Change
from kube_rebalancer.model.base import Record
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod, belongs_to_its_node
from kube_rebalancer.planning.protections.owners import workload_of
from kube_rebalancer.workloads import catalog

_KINDS = {kind.name: kind for kind in catalog.api_kinds()}


class Shortage(Record):
    start: datetime
    end: datetime
    down: bool
    """Whether no replica was Ready."""


class WorkloadAccount(Record):
    namespace: str
    kind: str
    name: str
    pods_replaced: int
    seconds_short: float
    """With fewer Ready pods than at the start, or than it has come to want. That includes `secondsDown`."""
    seconds_down: float
    shortages: list[Shortage] = []


class Chronicle:
    """Workloads go by their keys. What belongs to a node, such as a DaemonSet's pod, has its node's added."""

    def __init__(self, api: Api) -> None:
        """Its watches are its own: a drain must list its pods after the cordon, and a watch may lag."""
        view, self.feed = ClusterCache(api).follow(list(dict.fromkeys([*watched_kinds(), *_KINDS.values()])))
        self._snapshot, self._clock, self._lock = view.snapshot, api.clock, threading.RLock()
        self._keys: dict[str, str] = {}
        self._ready = Counter(self.key_of(pod) for pod in view.snapshot.pods.values() if _serves(pod))
        self._at_start = dict(self._ready)
        self._went: dict[str, Counter[str]] = defaultdict(Counter)
        """By workload and by node."""
        self._tasks: list[Pod] = []
        self._open: dict[str, tuple[datetime, bool]] = {}
        self._shortages: dict[str, list[Shortage]] = defaultdict(list)
        view.snapshot.pods.clear()
        self.feed.hand_changes_to(self._see)

    def close(self) -> None:
        self.feed.close()

    def key_of(self, pod: Pod) -> str:
        if not pod.owner:
            return workload_key(pod.namespace, "Pod", pod.name)
        if belongs_to_its_node(pod):
            return f"{workload_key(pod.namespace, pod.owner.kind, pod.owner.name)}@{pod.node}"
        if pod.owner.uid not in self._keys:
            # ReplicaSets are not watched, so one of a later rollout is known only by its name.
            name = pod.owner.name.removesuffix(f"-{pod.labels.get('pod-template-hash')}")
            is_revision = pod.owner.kind == kinds.REPLICA_SET.name and name != pod.owner.name
            deployed = is_revision and self.feed.get(kinds.DEPLOYMENT, (pod.namespace, name))
            known = workload_of(self._snapshot, pod).key
            self._keys[pod.owner.uid] = workload_key(pod.namespace, "Deployment", name) if deployed else known
        return self._keys[pod.owner.uid]

    def ready(self, key: str) -> int:
        return self._ready[key]

    def lacks(self, key: str, count: int) -> bool:
        """Whether fewer than that are Ready, although it wants as many."""
        namespace, kind, name = key.split("/", 2)
        if kind in _KINDS and (kind in self.feed.informers or self.feed.get(_KINDS[kind], (namespace, name))):
            found = self.feed.get(_KINDS[kind], (namespace, name))
            count = min(count, found.spec.replicas if found else 0)
        return self._ready[key] < count

    def account(self, nodes: Collection[str], also: Collection[str] = ()) -> list[WorkloadAccount]:
        """Of the workloads that lost a pod on those nodes, and `also` of these. The worst hit come first."""
        with self._lock:
            keys = {key for key, went in self._went.items() if any(each in nodes for each in went)}.union(
                also
            )
            found = [self._account_of(key) for key in sorted(keys)]
        return sorted(found, key=lambda each: (-each.seconds_down, -each.seconds_short))

    def restarted_jobs(self, nodes: Collection[str]) -> list[str]:
        """The pods that were stopped there before they had finished."""
        return sorted("/".join(pod.key) for pod in list(self._tasks) if pod.node in nodes)

    def _account_of(self, key: str) -> WorkloadAccount:
        since, down = self._open.get(key, (None, False))
        spans = [*self._shortages[key], *([Shortage(since, self._clock.now(), down)] if since else [])]
        short, out = (
            round(sum((e.end - e.start).total_seconds() for e in spans if e.down or not only_down), 1)
            for only_down in (False, True)
        )
        namespace, kind, name = key.split("/", 2)
        return WorkloadAccount(namespace, kind, name, self._went[key].total(), short, out, spans)

    def _see(self, change: Change) -> None:
        kind, before, after = change
        with self._lock:
            if kind is kinds.POD:
                self._see_pod(before, after)
            elif kind.name in _KINDS:
                self._judge(workload_key((before or after).key[0], kind.name, (before or after).key[1]))

    def _see_pod(self, before: Pod | None, after: Pod | None) -> None:
        changes = [
            (self.key_of(pod), sign) for pod, sign in ((before, -1), (after, 1)) if pod and _serves(pod)
        ]
        for key, sign in changes:
            self._ready[key] += sign
        for key, _ in changes:
            self._judge(key)
        stays = before and after and after.uid == before.uid and not after.deleted
        if before and before.active and before.node and not (stays or belongs_to_its_node(before)):
            if before.is_task and before.owner:
                self._tasks.append(before)
            else:
                self._went[self.key_of(before)][before.node] += 1

    def _judge(self, key: str) -> None:
        down = not self._ready[key] if self.lacks(key, self._at_start.get(key, 0)) else None
        since, was_down = self._open.get(key, (None, None))
        if down != was_down:
            now = self._clock.now()
            if since:
                self._shortages[key].append(Shortage(since, now, self._open.pop(key)[1]))
            if down is not None:
                self._open[key] = now, down


def _serves(pod: Pod) -> bool:
    return pod.serving and not (pod.is_task and pod.owner)
