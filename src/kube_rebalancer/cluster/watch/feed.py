"""One reader's hold on the cache: the present state, the changes since its snapshot, and waits on them."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeVar

from kube_rebalancer.cluster.client.api import Api, has_status
from kube_rebalancer.cluster.watch.informer import Change, Informer
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.kinds import Kind
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import Key, Snapshot, Unreadable

T = TypeVar("T")
Obj = TypeVar("Obj", bound=ApiObject)

# Conditions may also depend on the clock or on a signal, which notify nobody.
_RECHECK_SECONDS = 0.2
_OUTAGE_WORTH_SAYING_SECONDS = 2
# An API server that has just started refuses everyone for a moment.
_REFUSAL_BORNE_SECONDS = 8
_OUTAGE_BORNE_SECONDS = 60


class Feed:
    def __init__(self, api: Api, lock: threading.RLock) -> None:
        self._api = api
        self._clock = api.clock
        self._changed = threading.Condition(lock)
        self._changes: deque[Change] = deque()
        self.informers: dict[str, Informer] = {}
        self._has_news = False
        self._take: Callable[[Change], None] = self._changes.append

    def listen_to(self, informers: Iterable[Informer]) -> None:
        for informer in informers:
            self.informers[informer.kind.name] = informer
            informer.listeners.append(self._note)

    def start_from(self, snapshot: Snapshot) -> None:
        self._snapshot, self._known_unreadable = snapshot, {each.title for each in self.unreadable()}
        self._changes.clear()
        snapshot.unreadable.sort(key=lambda each: each.title)

    def close(self) -> None:
        with self._changed:
            for informer in self.informers.values():
                informer.listeners = [each for each in informer.listeners if each != self._note]
                if not informer.listeners:
                    informer.watch.stop()

    def get(self, kind: Kind[Obj], key: Key) -> Obj | None:
        """A kind that is not watched stays as it was read."""
        informer = self.informers.get(kind.name)
        return informer.objects.get(key) if informer else self._snapshot.get(kind, *key)

    def pod(self, key: Key) -> Pod | None:
        return self.informers[kinds.POD.name].objects.get(key)

    def latest(self, pod: Pod) -> Pod | None:
        """The pod's present state; None once it is gone, even if another has taken its name."""
        found = self.pod(pod.key)
        return found if found and found.uid == pod.uid else None

    def owned_by(self, controller_uid: str) -> list[Pod]:
        with self._changed:
            return list(self.informers[kinds.POD.name].owned.get(controller_uid, {}).values())

    def unreadable(self) -> list[Unreadable]:
        with self._changed:
            return [each for informer in self.informers.values() for each in informer.unreadable.values()]

    @property
    def met_unreadable(self) -> bool:
        """Whether one that cannot be read has appeared, which only a new snapshot can allow for."""
        return any(each.title not in self._known_unreadable for each in self.unreadable())

    def take_changes(self) -> Iterator[Change]:
        while self._changes:
            yield self._changes.popleft()

    def hand_changes_to(self, listener: Callable[[Change], None]) -> None:
        """Those so far, and then each as it comes, in its watch's thread."""
        with self._changed:
            for change in self.take_changes():
                listener(change)
            self._take = listener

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
        return any(each.watch.outage for each in self.informers.values())

    def outage(self) -> str | None:
        """In words, once it has lasted longer than a reconnection takes."""
        return next(
            (words for seconds, _, words in self._outages() if seconds > _OUTAGE_WORTH_SAYING_SECONDS), None
        )

    def discredit(self) -> None:
        """For one who has seen that it does not keep up, although it is connected."""
        self.informers[kinds.POD.name].watch.failure = RebalancerError("it has fallen behind the cluster")

    def check_alive(self) -> None:
        self._api.check_credentials()
        for each in self.informers.values():
            if each.watch.failure:
                raise RebalancerError(f"the watch on {each.kind.plural} ended: {each.watch.failure}")
        for seconds, refused, words in self._outages():
            if seconds > (_REFUSAL_BORNE_SECONDS if refused else _OUTAGE_BORNE_SECONDS):
                raise RebalancerError(words)

    def _outages(self) -> Iterator[tuple[float, bool, str]]:
        for each in self.informers.values():
            if outage := each.watch.outage:
                refused = outage.error is not None and has_status(outage.error, 403)
                words = f"the watch on {each.kind.plural} is down: {outage.error or 'there is no answer'}"
                yield self._clock.monotonic() - outage.since, refused, words

    def _note(self, change: Change) -> None:
        self._take(change)
        self.wake()
