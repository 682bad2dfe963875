"""Reads a snapshot from the API server."""

import threading
from collections.abc import Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from msgspec.structs import replace

from kube_rebalancer.cluster.client.api import Api, ApiError
from kube_rebalancer.cluster.client.listing import pages, starting_over
from kube_rebalancer.model.base import ApiObject, Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.kinds import Kind, Resource
from kube_rebalancer.model.kube.pod import Interner
from kube_rebalancer.model.snapshot import Snapshot, Unreadable, View

_PARALLEL_LISTS = 3


def read_view(
    api: Api, wanted: Iterable[Kind[ApiObject]] = kinds.PLANNING_KINDS, interner: Interner | None = None
) -> View:
    view = View(snapshot=Snapshot(api.server_version, interner), taken_at=api.clock.now())
    adding = threading.Lock()

    def read_afresh(kind: Kind[ApiObject]) -> None:
        def set_aside(unreadable: Unreadable) -> None:
            view.snapshot.unreadable.append(replace(unreadable, kind=kind.name))

        if kind.name in view.versions:
            with adding:
                _discard(view.snapshot, kind)
        for items, version in pages(api, kind.path(), kind.type, on_unreadable=set_aside):
            view.versions[kind.name] = version
            with adding:
                for item in items:
                    view.snapshot.add_or_set_aside(kind, item)

    def read(kind: Kind[ApiObject]) -> None:
        try:
            starting_over(partial(read_afresh, kind))
        except ApiError as error:
            withheld = kind.optional and error.status == 403
            if not (withheld or (kind.custom and _is_absent(api, kind, error))):
                raise

    with ThreadPoolExecutor(_PARALLEL_LISTS) as pool:
        list(pool.map(read, sorted(wanted, key=lambda kind: kind is not kinds.POD)))
    view.snapshot.unreadable.sort(key=lambda each: each.title)
    return view


def read_policies(api: Api) -> list[Json]:
    try:
        return api.items(kinds.POLICY.path())
    except ApiError as error:
        if _is_absent(api, kinds.POLICY, error):
            return []
        raise


def is_served(api: Api, resource: Resource) -> bool:
    served = api.find(f"/apis/{resource.api_version}") or {}
    return any(each["name"] == resource.plural for each in served.get("resources", ()))


def _discard(snapshot: Snapshot, kind: Kind[ApiObject]) -> None:
    if kind is kinds.POD:
        snapshot.pods.clear()
    for item in snapshot.all(kind):
        snapshot.remove(kind, item.key)
    snapshot.unreadable[:] = [each for each in snapshot.unreadable if each.kind != kind.name]


def _is_absent(api: Api, resource: Resource, error: ApiError) -> bool:
    """Authorisation comes first, so a CRD that is not installed can answer 403 as well as 404."""
    return error.status == 404 or (error.status == 403 and not is_served(api, resource))
