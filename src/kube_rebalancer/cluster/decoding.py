"""Turns JSON into typed objects."""

from collections.abc import Callable
from functools import cache
from typing import Any, TypeVar

import msgspec

T = TypeVar("T")


_decoder: Callable[[Any], msgspec.json.Decoder[Any]] = cache(msgspec.json.Decoder)


def decode(data: bytes | msgspec.Raw, into: type[T]) -> T:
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
