"""Finds the pods that bear the mark of a move. All pods are searched only once for each hold of the Lease."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.client.listing import pages, starting_over
from kube_rebalancer.model import names
from kube_rebalancer.model.base import ApiObject, Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.moves import marks

_PARALLEL_READS = 4


def marked_pods(api: Api) -> list[Json]:
    if not api.marked_pods.complete:
        api.marked_pods.note(*starting_over(partial(_search, api)))
        api.marked_pods.complete = True
    # The webhook labels a pod whose name nobody knows yet, and earlier releases labelled every pod.
    labelled = api.items(kinds.POD.path(), labelSelector=names.MOVE_LABEL)
    found = {marks.path_of(kinds.POD, each): each for each in labelled}
    paths, now = api.marked_pods.paths, api.clock.monotonic()
    with ThreadPoolExecutor(_PARALLEL_READS) as pool:
        for path, pod in zip(paths, pool.map(api.find, paths), strict=True):
            if pod and marks.mark_of(pod) is not None:
                found[path] = pod
            else:
                api.marked_pods.clear(path, read_at=now)
    return [found[path] for path in sorted(found)]


def note_marked(api: Api, snapshot: Snapshot) -> None:
    """For the next recovery. A mark can also come from elsewhere, as with a pod restored from a backup."""
    api.marked_pods.note(
        *(kinds.POD.path(*pod.key) for pod in snapshot.pods.values() if pod.mark is not None)
    )


def _search(api: Api) -> list[str]:
    return [
        kinds.POD.path(*pod.key)
        for pods, _ in pages(api.metadata_only(), kinds.POD.path(), ApiObject, cached=False)
        for pod in pods
        if names.MOVE_MARK in pod.metadata.annotations
    ]
