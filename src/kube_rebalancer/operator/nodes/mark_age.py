"""How long a node has been marked for maintenance, as far as the Node itself tells."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import datetime

import msgspec

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model.base import Instant, Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import Node

_READ_SECONDS = 2


def read_whole(api: Api, name: str) -> Json | None:
    """Without it, a mark counts from now, and a run only waits the longer."""
    with suppress(RebalancerError):
        return api.impatient(_READ_SECONDS).find_by_list(kinds.NODE.path(), name)
    return None


def marked_since(body: Json, maintenance: str) -> datetime | None:
    """The earliest time by which the mark that `Node.maintenance` names is known to have been there."""
    known = []
    for mark, times in _marks(body):
        alone = {**mark, "metadata": {"name": "", **mark.get("metadata", {})}}
        if msgspec.convert(alone, Node).maintenance == maintenance:
            for time in times:
                with suppress(msgspec.ValidationError):  # Each of them is optional.
                    known.append(msgspec.convert(time, Instant))
    return min(known, default=None)


def _marks(body: Json) -> Iterator[tuple[Json, list[str | None]]]:
    """Each part of the Node that could be a mark, with the times that it bears."""
    metadata, spec = body["metadata"], body.get("spec") or {}
    if spec.get("unschedulable"):
        yield {"spec": {"unschedulable": True}}, _written(metadata, "spec", "unschedulable")
    if deleted := metadata.get("deletionTimestamp"):
        yield {"metadata": {"deletionTimestamp": deleted}}, [deleted]
    for key in metadata.get("annotations") or ():
        yield {"metadata": {"annotations": {key: ""}}}, _written(metadata, "metadata", "annotations", key)
    for taint in spec.get("taints") or ():
        yield {"spec": {"taints": [taint]}}, [taint.get("timeAdded"), *_written(metadata, "spec", "taints")]
    for condition in (body.get("status") or {}).get("conditions") or ():
        yield {"status": {"conditions": [condition]}}, [condition.get("lastTransitionTime")]


def _written(metadata: Json, *path: str) -> list[str | None]:
    """When each of the field's managers last changed anything, which was no earlier than this field."""
    times = []
    for entry in metadata.get("managedFields") or ():
        fields = entry.get("fieldsV1")
        for name in path:
            fields = (fields or {}).get(f"f:{name}")
        if fields is not None:
            times.append(entry.get("time"))
    return times
