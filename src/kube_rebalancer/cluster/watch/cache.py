"""A process's one cache of the cluster. A kind is watched, and kept, for as long as anyone follows it."""

import threading
from collections.abc import Sequence
from weakref import WeakValueDictionary

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.snapshot_reader import read_view
from kube_rebalancer.cluster.watch.feed import Feed
from kube_rebalancer.cluster.watch.informer import Informer
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.kinds import Kind
from kube_rebalancer.model.snapshot import View
from kube_rebalancer.workloads import catalog

# Listing them again frees what is kept of pods that are long gone.
PODS_KEPT_SECONDS = 900


def watched_kinds() -> list[Kind[ApiObject]]:
    workloads = (each.api for each in catalog.KINDS if each.watched)
    return [kinds.POD, kinds.NODE, kinds.NAMESPACE, *workloads, kinds.BUDGET]


class ClusterCache:
    def __init__(self, api: Api) -> None:
        self._api = api
        self._informers: WeakValueDictionary[str, Informer] = WeakValueDictionary()
        self._changing, self._opening = threading.RLock(), threading.Lock()

    def follow(self, wanted: Sequence[Kind[ApiObject]] = kinds.PLANNING_KINDS) -> tuple[View, Feed]:
        """A snapshot that is the caller's own, and what happens after it. The caller closes the feed."""
        feed = Feed(self._api, self._changing)
        with self._opening:
            with self._changing:
                serving = {name: each for name, each in self._informers.items() if self._serves(each)}
                shared = {kind.name: serving[kind.name] for kind in wanted if kind.name in serving}
                feed.listen_to(shared.values())
            try:
                pods = shared.get(kinds.POD.name)
                unknown = [kind for kind in wanted if kind.name not in shared]
                view = read_view(self._api, unknown, pods.interner if pods else None)
            except BaseException:
                feed.close()
                raise
            with self._changing:
                # A CRD that is not installed was not listed.
                listed = (kind for kind in watched_kinds() if kind.name in view.versions)
                started = {kind.name: Informer(self._api, kind, view, self._changing) for kind in listed}
                self._informers.update(started)
                feed.listen_to(started.values())
                for informer in shared.values():
                    informer.copy_into(view.snapshot)
                feed.start_from(view.snapshot)
        return view, feed

    def _serves(self, informer: Informer) -> bool:
        age = self._api.clock.monotonic() - informer.started
        is_due = informer.kind is kinds.POD and age > PODS_KEPT_SECONDS
        return bool(informer.listeners) and not (informer.watch.failure or is_due)
