"""Gives a piece of the file its type, or says in one line what is wrong with it."""

import difflib
import re
from collections.abc import Iterable
from datetime import timedelta
from math import ceil
from typing import Any, TypeVar

import msgspec

from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.values.duration import parse_duration

T = TypeVar("T")

# In these a null is an entry, and dropping it would widen what is selected.
_MAPS = ("matchLabels", "thresholds", "targetThresholds")


def typed(value: Any, kind: type[T], place: str) -> T:
    try:
        return msgspec.convert(_without_nulls(value), kind)
    except msgspec.ValidationError as error:
        message = re.sub(r"`([^`]{200})[^`]+`", r"`\1...`", str(error).replace("`$.", "`"))
        unknown = re.search(r"unknown field `([^`]*)`$", message)
        fields = getattr(kind, "__struct_encode_fields__", ())
        raise InputError(f"{place}: {message}{suggestion(unknown[1], fields) if unknown else ''}") from None


def suggestion(word: str, known: Iterable[str]) -> str:
    close = difflib.get_close_matches(word[:100], sorted(known), n=1, cutoff=0.8)
    return f"; did you mean {close[0]}?" if close else ""


def duration(text: str, place: str) -> timedelta:
    """In whole seconds, rounded up, as a policy is written with no smaller unit."""
    try:
        return timedelta(seconds=ceil(parse_duration("0s" if text == "0" else text).total_seconds()))
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _without_nulls(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_nulls(each) for each in value]
    if isinstance(value, dict):
        return {k: v if k in _MAPS else _without_nulls(v) for k, v in value.items() if v is not None}
    return value
