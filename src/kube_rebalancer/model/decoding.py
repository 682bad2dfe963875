"""Turns JSON into typed objects."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar, cast

import msgspec

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube.known_fields import familiar_pod, unknown_fields
from kube_rebalancer.model.kube.pod import ApiPod
from kube_rebalancer.model.snapshot import Unreadable

T = TypeVar("T")


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


def decode(data: bytes | msgspec.Raw, into: type[T]) -> T:
    if into is not ApiPod:
        return _decode(data, into)
    try:
        pod = familiar_pod(data)
    except msgspec.ValidationError:
        pod = _unfamiliar_pod(data)
    return cast(T, pod)


class _Specified(msgspec.Struct):
    spec: Json


def _unfamiliar_pod(data: bytes | msgspec.Raw) -> ApiPod:
    pod = _decode(data, ApiPod)
    found = unknown_fields(_decoder(_Specified).decode(data).spec)
    pod.spec.unknown_fields = tuple(sorted(found.union(pod.spec.unknown_fields)))
    return pod


def _decode(data: bytes | msgspec.Raw, into: type[T]) -> T:
    try:
        decoded: T = _decoder(into).decode(data)
    except msgspec.ValidationError:
        # Go writes some empty lists and maps as null, and so do people. Both mean "unset".
        decoded = msgspec.convert(_without_nulls(msgspec.json.decode(data)), into)
    return decoded


def _without_nulls(value: Any) -> Any:
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    return [_without_nulls(item) for item in value] if isinstance(value, list) else value


class _Name(msgspec.Struct):
    name: str = ""
    namespace: str = ""


class _Place(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Whereabouts(msgspec.Struct):
    metadata: _Name = msgspec.field(default_factory=_Name)
    spec: _Place = msgspec.field(default_factory=_Place)


def decode_or_unreadable(data: msgspec.Raw, into: type[T]) -> T | Unreadable:
    """The caller fills in the kind, if it matters."""
    try:
        return decode(data, into)
    except msgspec.ValidationError as error:
        found = decode(data, _Whereabouts)
        return Unreadable("", found.metadata.namespace, found.metadata.name, str(error), found.spec.node_name)


def decode_fresh(data: bytes, into: type[T]) -> T:
    """For an object that could be read when a move was decided, and may have changed since."""
    item = decode_or_unreadable(msgspec.Raw(data), into)
    if isinstance(item, Unreadable):
        raise RebalancerError(f"cannot read {item.name}: {item.error}")
    return item
