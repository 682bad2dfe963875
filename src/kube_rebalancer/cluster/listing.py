"""Lists a kind in pages."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import msgspec

from kube_rebalancer.cluster.api import Api, ApiError, Unreachable
from kube_rebalancer.model.decoding import Odd, decode_or_odd
from kube_rebalancer.model.errors import RebalancerError

T = TypeVar("T")

PAGE_SIZE = 1000
_SHORT_LIST = 500


class _ListMetadata(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next_page: str = msgspec.field(name="continue", default="")


class _Page(msgspec.Struct):
    metadata: _ListMetadata
    items: list[msgspec.Raw] | None = None


def refuse(odd: Odd) -> None:
    raise RebalancerError(f"cannot read {odd.namespace}/{odd.name}: {odd.error}")


def pages(
    api: Api, path: str, into: type[T], *, size: int = PAGE_SIZE, on_odd: Callable[[Odd], None] = refuse
) -> Iterator[tuple[Iterator[T], str]]:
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

    def one_by_one(items: list[msgspec.Raw]) -> Iterator[T]:
        """Quicker than a page at once, as each object is used and freed while it is in the CPU's cache."""
        try:
            for raw in items:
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
            yield one_by_one(page.items or []), page.metadata.resource_version
            page = following.result() if following else None
