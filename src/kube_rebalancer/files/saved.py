"""Builds a view from saved files: our own snapshots, or what kubectl printed or dumped."""

import os.path
import re
import unicodedata
from collections import Counter
from collections.abc import Iterable, Iterator
from typing import Annotated, NamedTuple

import msgspec

from kube_rebalancer.clock import Clock
from kube_rebalancer.files.documents import RawDocument, split_documents
from kube_rebalancer.files.dump import files_in
from kube_rebalancer.files.file_text import cluster_limit, display_name, policy_limit, read_text
from kube_rebalancer.files.safe_yaml import line_of
from kube_rebalancer.files.size_limits import PLAN_LIMIT
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Instant, Json
from kube_rebalancer.model.cooldowns import Cooldowns, cooldowns_in, longest_of
from kube_rebalancer.model.decoding import decode
from kube_rebalancer.model.errors import InputError, RebalancerError, quoted
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Policy, parse_policy
from kube_rebalancer.model.snapshot import Snapshot, Unreadable, View
from kube_rebalancer.model.usage import Readings

SNAPSHOT_KIND = "Snapshot"
SNAPSHOT_FORMAT = 6
_NAMESPACE = re.compile(r"[-a-z0-9]*")
_KINDS = {(kind.group, kind.name): kind for kind in kinds.DRAIN_KINDS}
_METRICS = {(kind.group, kind.name): kind for kind in (kinds.POD_METRICS, kinds.NODE_METRICS)}
_KNOWN = (*kinds.DRAIN_KINDS, *_METRICS.values(), kinds.POLICY)
_SPELLINGS = {(kind.group, kind.name.lower()): kind.name for kind in _KNOWN}
_SPELLINGS[names.GROUP, SNAPSHOT_KIND.lower()] = SNAPSHOT_KIND
_LISTS = {"List", *(f"{kind.name}List" for kind in (*_KNOWN, kinds.CONFIG_MAP))}


class _Name(msgspec.Struct):
    name: str | None = None
    namespace: str | None = None


class _Head(msgspec.Struct, rename="camel"):
    api_version: str = ""
    kind: str = ""
    items: msgspec.Raw = msgspec.Raw()


class _Named(msgspec.Struct):
    metadata: _Name


class _Format(msgspec.Struct, rename="camel"):
    format_version: Annotated[int, msgspec.Meta(ge=1)]


class UsageHead(msgspec.Struct, rename="camel"):
    source: str
    trouble: str = ""
    as_of: Instant | None = None


class _SnapshotHead(msgspec.Struct, rename="camel"):
    taken_at: Instant
    item_count: int
    server_version: str = ""
    cooldowns: Cooldowns = {}
    notes: list[str] = []
    unreadable: list[Unreadable] = []
    usage: UsageHead | None = None


class _Item(NamedTuple):
    place: str
    group: str
    kind: str
    json: msgspec.Raw


class Saved(NamedTuple):
    view: View
    kinds_present: set[str]
    lists: Counter[str]
    """How many lists of each kind, such as PodList, there were, empty ones included."""


def read_saved(paths: Iterable[str], clock: Clock) -> Saved:
    files = (file for path in paths for file in (files_in(path) if _is_directory(path) else [path]))
    return saved_in(((display_name(file), read_text(file, cluster_limit)) for file in files), clock)


def read_policy_file(path: str) -> Policy:
    return policy_in(read_text(path, policy_limit), display_name(path))


def read_plan_file(path: str) -> RawDocument:
    name = display_name(path)
    first, *others = split_documents(read_text(path, lambda _: PLAN_LIMIT), name)
    if others:
        raise InputError(f"{name}: expected one plan, found {1 + len(others)} documents")
    return first


def _is_directory(path: str) -> bool:
    return path != "-" and os.path.isdir(path)  # noqa: PTH112 - Path.is_dir raises if access is denied.


def saved_in(texts: Iterable[tuple[str, bytes]], clock: Clock) -> Saved:
    saved = Saved(View(snapshot=Snapshot(), taken_at=clock.now()), set(), Counter())
    for name, data in texts:
        for document in split_documents(data, name):
            for item in _items(document):
                try:
                    _add(saved, item)
                except (msgspec.DecodeError, RebalancerError, RecursionError) as error:
                    raise InputError(f"{item.place} ({_title(item)}): {_plain(error)}") from None
    return saved


def policy_in(data: bytes, name: str) -> Policy:
    documents = split_documents(data, name)
    items = [item for document in documents for item in _items(document) if item.kind not in _LISTS]
    policies = [item for item in items if item.kind == kinds.POLICY.name]
    if len(policies) != 1:
        found = ", ".join(sorted({item.kind for item in items})) or "nothing"
        raise InputError(f"{name}: expected one RebalancePolicy, found {len(policies) or found}")
    try:
        return parse_policy(msgspec.json.decode(policies[0].json))
    except (InputError, msgspec.DecodeError, RecursionError) as error:
        place = policies[0].place
        if place == name and (line := line_of(data, _path_in(str(error)))):
            place = f"{name}, line {line}"
        raise InputError(f"{place}: {_plain(error)}") from None


def _path_in(message: str) -> list[str]:
    at, unknown = re.search(r"at `([^`]*)`", message), re.search(r"unknown field `([^`]*)`", message)
    return [*(re.findall(r"[^.\[\]]+", at[1]) if at else ()), *([unknown[1]] if unknown else ())]


def _items(document: RawDocument, list_head: _Head | None = None) -> Iterator[_Item]:
    place, data = document
    is_array = bytes(memoryview(data)[:1]) == b"["
    try:
        head = _Head(kind="List", items=data) if is_array else msgspec.json.decode(data, type=_Head)
    except (msgspec.DecodeError, RecursionError):
        raise InputError(f"{place}: not a Kubernetes object; save it with `kubectl get -o json`") from None
    if list_head and not head.kind:  # The API's own lists do not repeat the kind on each item.
        head.api_version, head.kind = list_head.api_version, list_head.kind.removesuffix("List")
    if not head.kind:
        cut = "; the file may be cut short" if head.items else ""
        raise InputError(f"{place}: not a Kubernetes object, as it has no `kind`{cut}")
    if not head.api_version and not is_array:
        raise InputError(f"{place}: the {head.kind[:63]} has no `apiVersion`")
    group = head.api_version.rpartition("/")[0]
    is_snapshot = (group, head.kind) == (names.GROUP, SNAPSHOT_KIND)
    yield _Item(place, group, head.kind, data)
    if head.items and (is_snapshot or head.kind in _LISTS):
        for number, raw in enumerate(_list_items(head, place), 1):
            if place.count(", item ") > 4:
                raise InputError(f"{place}: lists are nested too deeply")
            yield from _items(RawDocument(f"{place}, item {number}", raw), None if is_snapshot else head)


def _list_items(head: _Head, place: str) -> list[msgspec.Raw]:
    try:
        return msgspec.json.decode(head.items, type=list[msgspec.Raw] | None) or []
    except msgspec.DecodeError:
        raise InputError(f"{place}: `items` is not a list") from None


def _add(saved: Saved, item: _Item) -> None:
    view = saved.view
    if kind := _KINDS.get((item.group, item.kind)):
        found = decode(item.json, kind.type)
        namespace = found.metadata.namespace
        if kind.namespaced and not _NAMESPACE.fullmatch(namespace):
            # As a namespace of its own, it would part a budget from the pods that it protects.
            raise InputError(f"the namespace {quoted(namespace)} may have only a-z, 0-9 and -")
        view.snapshot.add(kind, found)
        saved.kinds_present.add(kind.name)
    elif metrics := _METRICS.get((item.group, item.kind)):
        view.snapshot.usage = view.snapshot.usage or Readings(source="the files")
        view.snapshot.usage.add(decode(item.json, metrics.type))
    elif (item.group, item.kind) == (names.GROUP, kinds.POLICY.name):
        policy = msgspec.json.decode(item.json, type=Json)
        name = parse_policy(policy).name
        view.policies = [*(each for each in view.policies if parse_policy(each).name != name), policy]
    elif (item.group, item.kind) == (names.GROUP, SNAPSHOT_KIND):
        _add_snapshot_head(saved, item)
    elif item.kind.endswith("List"):
        saved.lists[item.kind] += 1
    elif item.kind == kinds.CONFIG_MAP.name and _title(item).endswith(f"/{names.COOLDOWNS_NAME}"):
        stored = cooldowns_in(msgspec.json.decode(item.json, type=dict[str, Json | str]))
        view.cooldowns = longest_of(view.cooldowns, stored)
    elif meant := _SPELLINGS.get((item.group, unicodedata.normalize("NFKC", item.kind).lower().strip(" ."))):
        # Ignored like other kinds, a misspelt budget would leave its pods unprotected.
        raise InputError(f"there is no kind {quoted(item.kind)}; did you mean {meant}?")


def _add_snapshot_head(saved: Saved, item: _Item) -> None:
    version = msgspec.json.decode(item.json, type=_Format).format_version
    if version > SNAPSHOT_FORMAT:
        raise InputError(f"it has format {version}, which needs a newer release")
    head = msgspec.json.decode(item.json, type=_SnapshotHead)
    listed = msgspec.json.decode(item.json, type=_Head)
    found = len(_list_items(listed, item.place)) if listed.items else 0
    if found != head.item_count:
        raise InputError(f"it holds {found} of its {head.item_count} items, so it is cut short or was edited")
    saved.view.taken_at, saved.view.snapshot.server_version = head.taken_at, head.server_version
    saved.view.cooldowns |= head.cooldowns
    saved.view.snapshot.notes += head.notes
    saved.view.snapshot.unreadable += head.unreadable
    if usage := head.usage:
        readings = saved.view.snapshot.usage = saved.view.snapshot.usage or Readings(source=usage.source)
        readings.trouble, readings.as_of = usage.trouble, usage.as_of
    saved.kinds_present.update(kind.name for kind in kinds.PLANNING_KINDS)


def _title(item: _Item) -> str:
    try:
        metadata = msgspec.json.decode(item.json, type=_Named).metadata
    except (msgspec.DecodeError, RecursionError):
        return item.kind
    return f"{item.kind} {'/'.join(filter(None, (metadata.namespace, metadata.name)))}".strip()


def _plain(error: Exception) -> str:
    return "nested too deeply" if isinstance(error, RecursionError) else str(error).replace("`$.", "`")
