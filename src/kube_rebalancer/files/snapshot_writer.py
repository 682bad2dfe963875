"""Writes a view as a snapshot. Only the fields that the typed objects declare can reach the file."""

from collections.abc import Iterator

import msgspec

from kube_rebalancer.files.saved import SNAPSHOT_FORMAT, SNAPSHOT_KIND, UsageHead
from kube_rebalancer.model import names
from kube_rebalancer.model.base import ApiObject, Json, Metadata
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.snapshot import View

_POLICY_SWITCHES = (names.DRY_RUN, names.PAUSE)


def snapshot_document(view: View) -> Json:
    items, usage = [msgspec.Raw(item) for item in _items(view)], view.snapshot.usage
    return {
        "apiVersion": names.API_VERSION,
        "kind": SNAPSHOT_KIND,
        "formatVersion": SNAPSHOT_FORMAT,
        "takenAt": view.taken_at,
        "serverVersion": view.snapshot.server_version,
        "cooldowns": view.cooldowns,
        "notes": view.snapshot.notes,
        "unreadable": view.snapshot.unreadable,
        "usage": usage and UsageHead(usage.source, usage.trouble, usage.as_of),
        "itemCount": len(items),
        "items": items,
    }


def _items(view: View) -> Iterator[bytes]:
    snapshot = view.snapshot
    for kind in kinds.DRAIN_KINDS:
        objects: Iterator[ApiObject] = iter(snapshot.all(kind))
        if kind is kinds.POD:
            objects = (snapshot.pods[key].to_api() for key in sorted(snapshot.pods))
        for each in objects:
            yield _encode(kind, msgspec.to_builtins(each))
    if usage := snapshot.usage:
        yield from (_encode(kinds.POD_METRICS, _figures(usage.pods[key])) for key in sorted(usage.pods))
        yield from (_encode(kinds.NODE_METRICS, _figures(usage.nodes[key])) for key in sorted(usage.nodes))
    for policy in view.policies:
        metadata = policy["metadata"]
        switches = {
            key: value for key, value in metadata.get("annotations", {}).items() if key in _POLICY_SWITCHES
        }
        kept = {key: metadata[key] for key in ("name", "creationTimestamp") if key in metadata}
        yield _encode(
            kinds.POLICY, {"metadata": {**kept, "annotations": switches}, "spec": policy.get("spec", {})}
        )


def _figures(item: ApiObject) -> Json:
    name = Metadata(item.metadata.name, item.metadata.namespace)
    return {**msgspec.to_builtins(item), "metadata": msgspec.to_builtins(name)}


def _encode(resource: kinds.Resource, fields: Json) -> bytes:
    return msgspec.json.encode({"apiVersion": resource.api_version, "kind": resource.name, **fields})
