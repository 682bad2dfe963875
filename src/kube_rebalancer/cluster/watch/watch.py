"""Follows a kind with a watch that survives cuts and expiry."""

import logging
import threading
from collections.abc import Callable, Iterator
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import msgspec
import tenacity
import urllib3

from kube_rebalancer.cluster.client.api import RETRY_SECONDS, Api, ApiError, Unreachable, has_status
from kube_rebalancer.cluster.client.listing import ListMetadata, pages, refuse, starting_over
from kube_rebalancer.cluster.client.retry import backing_off
from kube_rebalancer.model.decoding import decode_or_unreadable
from kube_rebalancer.model.snapshot import Unreadable

T = TypeVar("T")
logger = logging.getLogger(__name__)

_WATCH_SECONDS = 15


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Versioned(msgspec.Struct):
    metadata: ListMetadata


class Outage(NamedTuple):
    since: float
    error: BaseException | None
    """None until the first attempt to connect has ended."""


class Watch(Generic[T]):
    """Calls back from its own thread. Without a `version` to start from, it lists first.

    A list may break off with an error, and `on_list` is then called anew.
    """

    def __init__(
        self,
        api: Api,
        path: str,
        into: type[T],
        *,
        on_change: Callable[[T, bool], None],
        on_list: Callable[[Iterator[T]], None],
        on_unreadable: Callable[[Unreadable, bool], None] = lambda unreadable, _: refuse(unreadable),
        version: str = "",
    ) -> None:
        self._api = api
        self._path = path
        self._into = into
        self._on_change = on_change
        self._on_list = on_list
        self._on_unreadable = on_unreadable
        self._version = version
        self._stopped = threading.Event()
        self._response: urllib3.BaseHTTPResponse | None = None
        self.failure: BaseException | None = None
        """Set if the watch has ended for good, so that nobody relies on it any longer."""
        self.outage: Outage | None = Outage(self._api.clock.monotonic(), None)
        """Set while it is not connected, and so may be missing changes."""
        threading.Thread(target=self._follow, name=f"watch {path}", daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()
        with suppress(ValueError, RuntimeError, OSError):
            if self._response:
                self._response.shutdown()

    def _follow(self) -> None:
        persistently = tenacity.Retrying(
            retry=tenacity.retry_if_exception(self._may_pass),
            wait=backing_off(1),
            sleep=self._pause,
        )
        try:
            while not self._stopped.is_set():
                persistently(self._watch_once)
        except Exception as error:
            self.failure = error

    def _pause(self, seconds: float) -> None:
        self._api.clock.wait(self._stopped, min(seconds, RETRY_SECONDS))

    def _may_pass(self, error: BaseException) -> bool:
        logger.debug("The watch on %s broke: %s", self._path, error)
        self.outage = Outage(self.outage.since if self.outage else self._api.clock.monotonic(), error)
        return isinstance(error, Unreachable | ApiError | msgspec.DecodeError) and not isinstance(
            error, msgspec.ValidationError
        )

    def _watch_once(self) -> None:
        if self._stopped.is_set():
            return
        if not self._version:
            starting_over(lambda: self._on_list(self._list()))
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": self._version}
        try:
            with self._api.stream(
                self._path, timeout=_WATCH_SECONDS + 5, **query, timeoutSeconds=_WATCH_SECONDS
            ) as self._response:
                self.outage = None
                for line in self._response:
                    if self._stopped.is_set():
                        return
                    self._handle(msgspec.json.decode(line, type=_Event))
        except ApiError as error:
            if has_status(error, 410, 504):  # Our version is too old, or from before a restore.
                self._version = ""
            raise

    def _list(self) -> Iterator[T]:
        version = ""
        listed = pages(
            self._api,
            self._path,
            self._into,
            on_unreadable=lambda unreadable: self._on_unreadable(unreadable, False),
        )
        for items, version in listed:  # noqa: B007
            yield from items
        self._version = version

    def _handle(self, event: _Event) -> None:
        if event.type == "ERROR":
            raise ApiError(410, bytes(event.object), f"watching {self._path}")
        if event.type != "BOOKMARK":
            item, deleted = decode_or_unreadable(event.object, self._into), event.type == "DELETED"
            if isinstance(item, Unreadable):
                self._on_unreadable(item, deleted)
            else:
                self._on_change(item, deleted)
        self._version = msgspec.json.decode(event.object, type=_Versioned).metadata.resource_version
