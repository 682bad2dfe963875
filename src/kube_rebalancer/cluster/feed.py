"""Keeps a run's picture of the cluster current, and lets moves wait on it."""

import threading
import time
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, Self, TypeVar

from kube_rebalancer.cluster.api import Api, Unreachable
from kube_rebalancer.cluster.listing import Watch
from kube_rebalancer.cluster.view import View
from kube_rebalancer.model import kinds
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.kinds import Kind
from kube_rebalancer.model.pod import ApiPod, Pod
from kube_rebalancer.model.snapshot import Key

T = TypeVar("T")
Obj = TypeVar("Obj", bound=ApiObject)

WATCHED_KINDS: tuple[Kind[ApiObject], ...] = (
    kinds.POD,
    kinds.NODE,
    kinds.NAMESPACE,
    kinds.DEPLOYMENT,
    kinds.STATEFUL_SET,
    kinds.BUDGET,
)
# Conditions may also depend on the clock or on a signal, which notify nobody.
_RECHECK_SECONDS = 0.2


class Change(NamedTuple):
    kind: Kind[ApiObject]
    before: Any
    after: Any


class Feed:
    def __init__(self, api: Api, view: View) -> None:
        snapshot = view.snapshot
        self._interner = snapshot.interner
        self._changed = threading.Condition()
        self._changes: deque[Change] = deque()
        self._current: dict[str, dict[Key, Any]] = {
            kind.name: {each.key: each for each in snapshot.all(kind)} for kind in WATCHED_KINDS
        }
        self._current[kinds.POD.name] = dict(snapshot.pods)
        self._owned: dict[str, dict[str, Pod]] = defaultdict(dict)
        for pod in snapshot.pods.values():
            self._index(None, pod)
        self._watches = [
            Watch(
                api,
                kind.path(),
                kind.type,
                version=view.versions[kind.name],
                on_change=partial(self._on_change, kind),
                on_list=partial(self._on_list, kind),
            )
            for kind in WATCHED_KINDS
        ]

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        for watch in self._watches:
            watch.stop()

    def get(self, kind: Kind[Obj], key: Key) -> Obj | None:
        return self._current[kind.name].get(key)

    def latest(self, pod: Pod) -> Pod | None:
        """The pod's present state; None once it is gone, even if another has taken its name."""
        found: Pod | None = self._current[kinds.POD.name].get(pod.key)
        return found if found and found.uid == pod.uid else None

    def owned_by(self, controller_uid: str) -> list[Pod]:
        with self._changed:
            return list(self._owned[controller_uid].values())

    def take_changes(self) -> Iterator[Change]:
        while self._changes:
            yield self._changes.popleft()

    def wait_for(self, condition: Callable[[], T], seconds: float) -> T:
        """The condition's first true value, or its last value when time is up."""
        deadline = time.monotonic() + seconds
        with self._changed:
            while not (value := condition()) and (left := deadline - time.monotonic()) > 0:
                self.check_alive()
                self._changed.wait(min(left, _RECHECK_SECONDS))
            return value

    def pause(self) -> None:
        """Returns at the next change, or soon."""
        with self._changed:
            if not self._changes:
                self._changed.wait(_RECHECK_SECONDS)

    def wake(self) -> None:
        with self._changed:
            self._changed.notify_all()

    def check_alive(self) -> None:
        for watch in self._watches:
            if watch.failure:
                raise Unreachable(f"a watch on the cluster ended: {watch.failure}")

    def _on_change(self, kind: Kind[ApiObject], item: ApiObject, deleted: bool) -> None:
        after = self._interner.pod(item) if isinstance(item, ApiPod) else item
        self._record(kind, item.key, None if deleted else after)

    def _on_list(self, kind: Kind[ApiObject], items: Iterator[ApiObject]) -> None:
        missing = set(self._current[kind.name])
        for item in items:
            missing.discard(item.key)
            self._on_change(kind, item, False)
        for key in missing:
            self._record(kind, key, None)

    def _record(self, kind: Kind[ApiObject], key: Key, after: Any) -> None:
        with self._changed:
            current = self._current[kind.name]
            before = current.get(key)
            if after is None:
                current.pop(key, None)
            else:
                current[key] = after
            if kind is kinds.POD:
                self._index(before, after)
            if before or after:
                self._changes.append(Change(kind, before, after))
            self._changed.notify_all()

    def _index(self, before: Pod | None, after: Pod | None) -> None:
        if before and before.owner:
            del self._owned[before.owner.uid][before.uid]
        if after and after.owner:
            self._owned[after.owner.uid][after.uid] = after
