"""The objects of one kind, which one watch keeps current for all who listen."""

import threading
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from msgspec.structs import replace

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.watch.watch import Watch
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.kinds import Kind
from kube_rebalancer.model.kube.pod import ApiPod, Pod
from kube_rebalancer.model.snapshot import Key, Snapshot, Unreadable, View


class Change(NamedTuple):
    kind: Kind[ApiObject]
    before: Any
    after: Any


class Informer:
    def __init__(self, api: Api, kind: Kind[ApiObject], view: View, lock: threading.RLock) -> None:
        """It goes on from where the view was read. `lock` is held while anything changes."""
        snapshot = view.snapshot
        self.kind = kind
        self.interner = snapshot.interner
        self.started = api.clock.monotonic()
        self.listeners: list[Callable[[Change], None]] = []
        self.objects: dict[Key, Any] = {}
        self.owned: dict[str, dict[str, Pod]] = {}
        """Pods, by their controller's UID and then by their own."""
        self.unreadable = {
            (each.namespace, each.name): each for each in snapshot.unreadable if each.kind == kind.name
        }
        self._lock = lock
        self._unlisted: set[Key] = set()
        for each in snapshot.pods.values() if kind is kinds.POD else snapshot.all(kind):
            self._record(each.key, each)
        self.watch = Watch(
            api,
            kind.path(),
            kind.type,
            version=view.versions[kind.name],
            on_change=self._on_change,
            on_list=self._on_list,
            on_unreadable=self._on_unreadable,
        )

    def copy_into(self, snapshot: Snapshot) -> None:
        """The caller holds the lock."""
        snapshot.unreadable += self.unreadable.values()
        for key, each in self.objects.items():
            if key in self.unreadable:
                continue
            if isinstance(each, Pod):
                snapshot.pods[key] = each
            else:
                snapshot.add_or_set_aside(self.kind, each)

    def _on_change(self, item: ApiObject, deleted: bool) -> None:
        node = item.spec.node_name if isinstance(item, ApiPod) else ""
        try:
            after = self.interner.pod(item) if isinstance(item, ApiPod) else item
        except InputError as error:
            self._on_unreadable(Unreadable("", *item.key, str(error), node), deleted)
        else:
            with self._lock:
                self.unreadable.pop(item.key, None)
                self._record(item.key, None if deleted else after)

    def _on_unreadable(self, unreadable: Unreadable, deleted: bool) -> None:
        """Its last readable state is kept, since a move must not take it for gone."""
        key = unreadable.namespace, unreadable.name
        self._unlisted.discard(key)
        with self._lock:
            if deleted:
                self.unreadable.pop(key, None)
                self._record(key, None)
            else:
                self.unreadable[key] = replace(unreadable, kind=self.kind.name)

    def _on_list(self, items: Iterator[ApiObject]) -> None:
        self._unlisted = {*self.objects, *self.unreadable}
        for item in items:
            self._unlisted.discard(item.key)
            self._on_change(item, False)
        with self._lock:
            for key in self._unlisted:
                self.unreadable.pop(key, None)
                self._record(key, None)

    def _record(self, key: Key, after: Any) -> None:
        before = self.objects.get(key)
        if after:
            self.objects[key] = after
        elif not self.objects.pop(key, None):
            return
        if isinstance(before, Pod) and before.owner:
            del self.owned[before.owner.uid][before.uid]
            if not self.owned[before.owner.uid]:
                del self.owned[before.owner.uid]
        if isinstance(after, Pod) and after.owner:
            self.owned.setdefault(after.owner.uid, {})[after.uid] = after
        for listener in self.listeners:
            listener(Change(self.kind, before, after))
