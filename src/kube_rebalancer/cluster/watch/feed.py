"""Keeps a run's picture of the cluster current, and lets moves wait on it."""

import threading
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any, NamedTuple, TypeVar

from kube_rebalancer.cluster.client.api import Api, has_status
from kube_rebalancer.cluster.watch.watch import Watch
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.decoding import Odd
from kube_rebalancer.model.errors import InputError, RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.kinds import Kind
from kube_rebalancer.model.kube.pod import ApiPod, Pod
from kube_rebalancer.model.snapshot import Key
from kube_rebalancer.model.view import View
from kube_rebalancer.workloads import catalog

T = TypeVar("T")
Obj = TypeVar("Obj", bound=ApiObject)

# Conditions may also depend on the clock or on a signal, which notify nobody.
_RECHECK_SECONDS = 0.2
_OUTAGE_WORTH_SAYING_SECONDS = 2
# An API server that has just started refuses everyone for a moment.
_REFUSAL_BORNE_SECONDS = 8
_OUTAGE_BORNE_SECONDS = 60


def watched_kinds() -> list[Kind[ApiObject]]:
    return [
        kinds.POD,
        kinds.NODE,
        kinds.NAMESPACE,
        *(each.api for each in catalog.KINDS if each.watched),
        kinds.BUDGET,
    ]


class Change(NamedTuple):
    kind: Kind[ApiObject]
    before: Any
    after: Any


class Feed:
    def __init__(self, api: Api, view: View) -> None:
        snapshot = view.snapshot
        # A CRD that is not installed was not listed.
        watched = [kind for kind in watched_kinds() if not kind.custom or kind.name in view.versions]
        self._interner = snapshot.interner
        self._changed = threading.Condition()
        self._changes: deque[Change] = deque()
        self._current: dict[str, dict[Key, Any]] = {
            kind.name: {each.key: each for each in snapshot.all(kind)}
            for kind in (*watched, *catalog.api_kinds())
        }
        self._current[kinds.POD.name] = dict(snapshot.pods)
        self._owned: dict[str, dict[str, Pod]] = defaultdict(dict)
        for pod in snapshot.pods.values():
            self._index(None, pod)
        self._api = api
        self._clock = api.clock
        self._discredited = self._has_news = False
        self._odd = {(each.kind, each.namespace, each.name) for each in snapshot.unreadable}
        self.met_odd_object = False
        """Whether one that cannot be read has appeared, which only a new snapshot can allow for."""
        self._watches = {
            kind.plural: Watch(
                api,
                kind.path(),
                kind.type,
                version=view.versions[kind.name],
                on_change=partial(self._on_change, kind),
                on_list=partial(self._on_list, kind),
                on_odd=partial(self._on_odd, kind),
            )
            for kind in watched
        }

    def close(self) -> None:
        for watch in self._watches.values():
            watch.stop()

    def get(self, kind: Kind[Obj], key: Key) -> Obj | None:
        return self._current[kind.name].get(key)

    def pod(self, key: Key) -> Pod | None:
        return self._current[kinds.POD.name].get(key)

    def latest(self, pod: Pod) -> Pod | None:
        """The pod's present state; None once it is gone, even if another has taken its name."""
        found = self.pod(pod.key)
        return found if found and found.uid == pod.uid else None

    def owned_by(self, controller_uid: str) -> list[Pod]:
        with self._changed:
            return list(self._owned[controller_uid].values())

    def take_changes(self) -> Iterator[Change]:
        while self._changes:
            yield self._changes.popleft()

    def wait_for(self, condition: Callable[[], T], seconds: float) -> T:
        """The condition's first true value, or its last when time is up. Time stands still while blind."""
        with self._changed:
            while not (value := condition()) and (seconds > 0 or self.blind):
                self.check_alive()
                since = self._clock.monotonic()
                self._clock.wait(
                    self._changed, _RECHECK_SECONDS if self.blind else min(seconds, _RECHECK_SECONDS)
                )
                seconds -= 0 if self.blind else self._clock.monotonic() - since
            return value

    def pause(self) -> None:
        """Returns once something has happened since the last call, or soon. For one thread."""
        with self._changed:
            if not self._has_news:
                self._clock.wait(self._changed, _RECHECK_SECONDS)
            self._has_news = False

    def wake(self) -> None:
        with self._changed:
            self._has_news = True
            self._changed.notify_all()

    @property
    def blind(self) -> bool:
        return any(watch.outage for watch in self._watches.values())

    def outage(self) -> str | None:
        """In words, once it has lasted longer than a reconnection takes."""
        return next(
            (words for seconds, _, words in self._outages() if seconds > _OUTAGE_WORTH_SAYING_SECONDS), None
        )

    def discredit(self) -> None:
        """For one who has seen that it does not keep up, although it is connected."""
        self._discredited = True

    def check_alive(self) -> None:
        self._api.check_credentials()
        if self._discredited:
            raise RebalancerError("the watch on pods has fallen behind the cluster")
        for plural, watch in self._watches.items():
            if watch.failure:
                raise RebalancerError(f"the watch on {plural} ended: {watch.failure}")
        for seconds, refused, words in self._outages():
            if seconds > (_REFUSAL_BORNE_SECONDS if refused else _OUTAGE_BORNE_SECONDS):
                raise RebalancerError(words)

    def _outages(self) -> Iterator[tuple[float, bool, str]]:
        for plural, watch in self._watches.items():
            if outage := watch.outage:
                refused = outage.error is not None and has_status(outage.error, 403)
                words = f"the watch on {plural} is down: {outage.error or 'there is no answer'}"
                yield self._clock.monotonic() - outage.since, refused, words

    def _on_change(self, kind: Kind[ApiObject], item: ApiObject, deleted: bool) -> None:
        try:
            after = self._interner.pod(item) if isinstance(item, ApiPod) else item
        except InputError as error:
            self._on_odd(kind, Odd(*item.key, "", str(error)), deleted)
        else:
            self._record(kind, item.key, None if deleted else after)

    def _on_odd(self, kind: Kind[ApiObject], odd: Odd, deleted: bool) -> None:
        if deleted:
            self._record(kind, (odd.namespace, odd.name), None)
        elif (kind.name, odd.namespace, odd.name) not in self._odd:
            self.met_odd_object = True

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
            self.wake()

    def _index(self, before: Pod | None, after: Pod | None) -> None:
        if before and before.owner:
            del self._owned[before.owner.uid][before.uid]
        if after and after.owner:
            self._owned[after.owner.uid][after.uid] = after
