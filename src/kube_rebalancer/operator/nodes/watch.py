"""Keeps the log of nodes current, with the same watch as a run's. Nothing else writes to that log."""

from collections.abc import Callable, Iterator

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.client.listing import pages, starting_over
from kube_rebalancer.cluster.watch.watch import Watch
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.nodes.log import NodeLog

# Nodes are decoded whole here, and each lists its images.
_PAGE_SIZE = 100
_READ_SECONDS = 30
_TASK = "the watch on nodes"


def watch_nodes(api: Api, log: NodeLog, health: Health, wake: Callable[[], None]) -> Watch[Json]:
    """Returns once the log has every node."""
    path, version = kinds.NODE.path(), ""

    def first_list() -> Iterator[Json]:
        nonlocal version
        for bodies, version in pages(api, path, Json, size=_PAGE_SIZE):  # noqa: B007
            yield from bodies

    def on_change(body: Json, deleted: bool) -> None:
        if deleted:
            log.forget(body["metadata"]["name"])
        if deleted or log.observe(body):
            wake()

    def on_list(bodies: Iterator[Json]) -> None:
        log.resync(bodies)
        wake()

    def on_attempt(error: BaseException | None) -> None:
        if error:
            health.failed(_TASK, f"cannot watch nodes: {error}")
        else:
            health.succeeded(_TASK)

    starting_over(lambda: log.resync(first_list()))
    return Watch(
        api.impatient(_READ_SECONDS),  # The watch tries again by itself, and tells of each failure.
        path,
        Json,
        on_change=on_change,
        on_list=on_list,
        on_attempt=on_attempt,
        version=version,
        page_size=_PAGE_SIZE,
    )
