"""Splits a file's text into documents, each as JSON."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import pairwise
from typing import Any, NamedTuple

import msgspec

from kube_rebalancer.files.safe_yaml import yaml_as_json
from kube_rebalancer.files.size_limits import YAML_LIMIT
from kube_rebalancer.model.errors import InputError

_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*["}]')
# No string holds a line break, and no document has two objects without a comma between them.
_JSON_SEAM = re.compile(rb"\}[\r\n]+(?=\{)")
# Python writes these, and reads them back, but they are not JSON.
_STRING_OR_NON_NUMBER = re.compile(r'"(?:[^"\\]|\\.)*+"|(NaN|Infinity)')
_COMMENT = re.compile(rb"\s*/[/*]")
_GAP = re.compile(r"[\s\ufeff]*")


class RawDocument(NamedTuple):
    place: str
    json: msgspec.Raw


def starts_as_json(data: bytes) -> bool:
    return bool(_JSON_START.match(data))


def split_documents(data: bytes, name: str) -> list[RawDocument]:
    try:
        parts = _split(data, name)
    except RecursionError:
        raise InputError(f"{name}: nested too deeply") from None
    if not parts:
        raise InputError(f"{name}: the file is empty")
    if len(parts) == 1:
        return [RawDocument(name, parts[0])]
    return [RawDocument(f"{name}, document {number}", part) for number, part in enumerate(parts, 1)]


def _split(data: bytes, name: str) -> list[msgspec.Raw]:
    if _COMMENT.match(data):
        raise InputError(f"{name}: JSON has no comments; remove the comment at the top")
    if starts_as_json(data):
        with suppress(msgspec.DecodeError):
            return [msgspec.json.decode(data, type=msgspec.Raw)]
        with suppress(msgspec.DecodeError):
            return _json_printed_in_turn(data)
        if b"\n---" not in data:
            return list(_json_sequence(data.decode(), name))
    YAML_LIMIT.check(len(data), name)
    return yaml_as_json(data, name)


def _json_printed_in_turn(data: bytes) -> list[msgspec.Raw]:
    """Documents that each begin a line, as in a dump. None is copied."""
    bounds = pairwise([0, *(seam.end() for seam in _JSON_SEAM.finditer(data)), len(data)])
    return [msgspec.json.decode(memoryview(data)[start:end], type=msgspec.Raw) for start, end in bounds]


def _json_sequence(text: str, name: str) -> Iterator[msgspec.Raw]:
    # The standard library is slower, but says where a document ends, or on which line it breaks.
    non_numbers: list[str] = []
    decoder = json.JSONDecoder(
        object_pairs_hook=_discard, parse_int=_discard, parse_constant=non_numbers.append
    )
    start = 0
    while (start := _GAP.match(text, start).end()) < len(text):  # type: ignore[union-attr]
        try:
            _, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
            what = "the JSON is cut short" if cut else f"not valid JSON: {error.msg}"
            raise InputError(f"{name}, line {error.lineno}: {what}") from None
        for found in _STRING_OR_NON_NUMBER.finditer(text, start, end) if non_numbers else ():
            if found[1]:
                line = text.count("\n", 0, found.start()) + 1
                raise InputError(f"{name}, line {line}: not valid JSON: {found[1]} is not a number")
        yield msgspec.Raw(text[start:end].encode())
        start = end


def _discard(_: Any) -> None:
    return None
