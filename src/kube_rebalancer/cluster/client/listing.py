"""Lists a kind in pages."""

import re
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from queue import SimpleQueue
from typing import NamedTuple, TypeVar

import msgspec
import tenacity

from kube_rebalancer.cluster.client.api import Api, ApiError, Query, Unreachable, has_status
from kube_rebalancer.model.decoding import decode_or_unreadable
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.snapshot import Unreadable

T = TypeVar("T")

PAGE_SIZE = 1000
_SHORT_LIST = 500
_TRIES = 4
_NEXT_PAGE = re.compile(rb'"continue":"([-\w=]+)"')


class ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct):
    metadata: ListMetadata
    items: list[msgspec.Raw] | None = None


class _Loading(NamedTuple):
    page: Future[_Page]
    glimpses: SimpleQueue[bytes]
    """How the answer starts, as soon as that is known; nothing if it failed."""


def refuse(unreadable: Unreadable) -> None:
    raise RebalancerError(f"cannot read {unreadable.namespace}/{unreadable.name}: {unreadable.error}")


def starting_over(read: Callable[[], T]) -> T:
    """Calls `read` again if its list expires between two pages. It must discard what it had taken.

    The server offers a token to go on with, but the pages would then be of different moments.
    """
    return tenacity.Retrying(
        retry=tenacity.retry_if_exception(lambda error: has_status(error, 410)),
        stop=tenacity.stop_after_attempt(_TRIES),
        reraise=True,
    )(read)


def pages(
    api: Api,
    path: str,
    into: type[T],
    *,
    size: int = PAGE_SIZE,
    cached: bool = True,
    on_unreadable: Callable[[Unreadable], None] = refuse,
) -> Iterator[tuple[Iterator[T], str]]:
    """Each page's objects, and the list's resource version. Two pages load at a time."""

    def fetch(position: Query, on_start: Callable[[bytes], None] | None = None) -> _Page:
        try:
            return msgspec.json.decode(api.get_page(path, {"limit": size, **position}, on_start), type=_Page)
        except msgspec.DecodeError:
            raise Unreachable(f"{api.host} did not answer {path} with a list") from None

    def first_page() -> _Page:
        newest = fetch({"limit": min(size, _SHORT_LIST)})
        if not (cached and newest.metadata.next_page):
            return newest
        # At the version that the server's cache has reached, it can serve every page from there. That
        # is far quicker than from etcd, and at worst a moment old.
        reached = fetch(
            {"resourceVersion": "0", "fieldSelector": "metadata.name=-"}
        ).metadata.resource_version
        try:
            return fetch({"resourceVersion": reached, "resourceVersionMatch": "Exact"})
        except ApiError as error:
            if error.status == 410:
                return newest
            raise

    def one_by_one(items: list[msgspec.Raw]) -> Iterator[T]:
        """Quicker than a page at once, as each object is used and freed while it is in the CPU's cache."""
        try:
            for raw in items:
                if isinstance(item := decode_or_unreadable(raw, into), Unreadable):
                    on_unreadable(item)
                else:
                    yield item
        except msgspec.ValidationError as error:
            raise RebalancerError(f"cannot read {path}: {error}") from None

    def load(token: str) -> _Loading | None:
        if not token:
            return None
        glimpses: SimpleQueue[bytes] = SimpleQueue()
        page = loader.submit(fetch, {"continue": token}, glimpses.put)
        page.add_done_callback(lambda _: glimpses.put(b""))
        return _Loading(page, glimpses)

    with ThreadPoolExecutor(2) as loader:
        page = first_page()
        loading = load(page.metadata.next_page)
        while True:
            yield one_by_one(page.items or []), page.metadata.resource_version
            if not loading:
                return
            # The server spends most of the time encoding, and names the next page before it begins.
            named = _NEXT_PAGE.search(loading.glimpses.get())
            guess = named[1].decode() if named else ""
            early, page = load(guess), loading.page.result()
            loading = early if guess == page.metadata.next_page else load(page.metadata.next_page)
