"""Lists a kind in pages, and follows it with a watch that survives cuts and expiry."""

import logging
import threading
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import msgspec
import tenacity
import urllib3

from kube_rebalancer.cluster.api import Api, ApiError, Unreachable, has_status
from kube_rebalancer.cluster.decoding import Odd, decode, decode_or_odd
from kube_rebalancer.model.errors import RebalancerError

T = TypeVar("T")
logger = logging.getLogger(__name__)

_PAGE_SIZE = 1000
_SHORT_LIST = 500
_WATCH_SECONDS = 15


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct):
    metadata: _ListMetadata
    items: msgspec.Raw = msgspec.Raw(b"null")


class _Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Versioned(msgspec.Struct):
    metadata: _ListMetadata


class Outage(NamedTuple):
    since: float
    error: BaseException | None
    """None until the first attempt to connect has ended."""


def _refuse(odd: Odd) -> None:
    raise RebalancerError(f"cannot read {odd.namespace}/{odd.name}: {odd.error}")


def pages(
    api: Api, path: str, into: type[T], *, size: int = _PAGE_SIZE, on_odd: Callable[[Odd], None] = _refuse
) -> Iterator[tuple[list[T], str]]:
    """Each page's objects, and the list's resource version. The next page loads while one is decoded."""

    def fetch(**position: str | int) -> _Page:
        try:
            return msgspec.json.decode(api.get_raw(path, **{"limit": size, **position}), type=_Page)
        except msgspec.DecodeError:
            raise Unreachable(f"{api.host} did not answer {path} with a list") from None

    def first_page() -> _Page:
        newest = fetch(limit=min(size, _SHORT_LIST))
        if not newest.metadata.next_page:
            return newest
        # At the version that the server's cache has reached, it can serve every page from there. That
        # is far quicker than from etcd, and at worst a moment old.
        cached = fetch(resourceVersion="0", fieldSelector="metadata.name=-").metadata.resource_version
        try:
            return fetch(resourceVersion=cached, resourceVersionMatch="Exact")
        except ApiError as error:
            if error.status == 410:
                return newest
            raise

    def one_by_one(items: msgspec.Raw) -> Iterator[T]:
        try:
            for raw in decode(items, list[msgspec.Raw]):
                if isinstance(item := decode_or_odd(raw, into), Odd):
                    on_odd(item)
                else:
                    yield item
        except msgspec.ValidationError as error:
            raise RebalancerError(f"cannot read {path}: {error}") from None

    with ThreadPoolExecutor(1) as loader:
        page: _Page | None = first_page()
        while page:
            token = page.metadata.next_page
            following = loader.submit(fetch, **{"continue": token}) if token else None
            try:
                items = decode(page.items, list[into] | None)  # type: ignore[valid-type,arg-type]
            except msgspec.ValidationError:
                items = list(one_by_one(page.items))
            yield items or [], page.metadata.resource_version
            page = following.result() if following else None


class Watch(Generic[T]):
    """Calls back from its own thread. Without a `version` to start from, it lists first."""

    def __init__(
        self,
        api: Api,
        path: str,
        into: type[T],
        *,
        on_change: Callable[[T, bool], None],
        on_list: Callable[[Iterator[T]], None],
        on_odd: Callable[[Odd, bool], None] = lambda odd, _: _refuse(odd),
        version: str = "",
    ) -> None:
        self._api = api
        self._path = path
        self._into = into
        self._on_change = on_change
        self._on_list = on_list
        self._on_odd = on_odd
        self._version = version
        self._stopped = threading.Event()
        self._response: urllib3.BaseHTTPResponse | None = None
        self.failure: BaseException | None = None
        """Set if the watch has ended for good, so that nobody relies on it any longer."""
        self.outage: Outage | None = Outage(time.monotonic(), None)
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
            wait=tenacity.wait_random_exponential(multiplier=0.05, max=1),
        )
        try:
            while not self._stopped.is_set():
                persistently(self._watch_once)
        except Exception as error:
            self.failure = error

    def _may_pass(self, error: BaseException) -> bool:
        logger.debug("The watch on %s broke: %s", self._path, error)
        self.outage = Outage(self.outage.since if self.outage else time.monotonic(), error)
        return isinstance(error, Unreachable | ApiError | msgspec.DecodeError) and not isinstance(
            error, msgspec.ValidationError
        )

    def _watch_once(self) -> None:
        if self._stopped.is_set():
            return
        if not self._version:
            self._on_list(self._list())
        query = {"watch": "true", "allowWatchBookmarks": "true", "resourceVersion": self._version}
        try:
            with self._api.stream(
                self._path, timeout=_WATCH_SECONDS + 5, timeoutSeconds=_WATCH_SECONDS, **query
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
        listed = pages(self._api, self._path, self._into, on_odd=lambda odd: self._on_odd(odd, False))
        for items, version in listed:  # noqa: B007
            yield from items
        self._version = version

    def _handle(self, event: _Event) -> None:
        if event.type == "ERROR":
            raise ApiError(410, bytes(event.object), f"watching {self._path}")
        if event.type != "BOOKMARK":
            item, deleted = decode_or_odd(event.object, self._into), event.type == "DELETED"
            if isinstance(item, Odd):
                self._on_odd(item, deleted)
            else:
                self._on_change(item, deleted)
        self._version = msgspec.json.decode(event.object, type=_Versioned).metadata.resource_version
