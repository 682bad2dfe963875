"""Turns a file into UTF-8 text, and stops reading it as soon as it is too large."""

import codecs
import gzip
import io
import json
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from kube_rebalancer.files.documents import starts_as_json
from kube_rebalancer.files.dump import has_logs, outside_logs
from kube_rebalancer.files.size_limits import JSON_LIMIT, POLICY_LIMIT, YAML_LIMIT, SizeLimit
from kube_rebalancer.model.errors import InputError

_CHUNK = 2**20
# Logs hold any bytes, so bad UTF-8 is carried along until they have been cut out.
_CARRY = "surrogateescape"

LimitOf = Callable[[bytes], SizeLimit]
"""The limit of a file that begins with this text."""


def cluster_limit(start: bytes) -> SizeLimit:
    """Logs do not count as YAML, as they are never parsed."""
    return JSON_LIMIT if starts_as_json(start) or has_logs(start) else YAML_LIMIT


def policy_limit(_: bytes) -> SizeLimit:
    return POLICY_LIMIT


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def read_text(path: str, limit_of: LimitOf) -> bytes:
    name = display_name(path)
    try:
        if path == "-":
            return _text(cast(io.BufferedReader, sys.stdin.buffer), name, limit_of)
        if Path(path).stat().st_size > JSON_LIMIT.size:
            raise limit_of(b"{}").exceeded(name)
        with Path(path).open("rb") as stream:
            return _text(stream, name, limit_of)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def text_of(data: bytes, name: str, limit_of: LimitOf) -> bytes:
    return _text(io.BufferedReader(io.BytesIO(data)), name, limit_of)


def _text(stream: io.BufferedReader, name: str, limit_of: LimitOf) -> bytes:
    buffer, allowed = io.BytesIO(), 0
    for chunk in _transcoded(_unzipped(stream, name), name):
        buffer.write(chunk)
        if buffer.tell() > allowed:
            limit = limit_of(buffer.getvalue())
            limit.check(buffer.tell(), name)
            allowed = limit.size
    return _without_logs(buffer.getvalue(), name)


def _unzipped(stream: io.BufferedReader, name: str) -> Iterator[bytes]:
    # A pipe promises only one byte to peek at. No text begins with this one.
    source = gzip.GzipFile(fileobj=stream) if stream.peek(1).startswith(b"\x1f") else stream
    try:
        while chunk := source.read(_CHUNK):
            yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is cut short or damaged ({error})") from None


def _transcoded(chunks: Iterator[bytes], name: str) -> Iterator[bytes]:
    chunk = next(chunks, b"")
    encoding = json.detect_encoding(chunk)
    decoder, read = codecs.getincrementaldecoder(encoding)(_CARRY), 0
    try:
        while chunk:
            read += len(chunk)
            yield decoder.decode(chunk).encode(errors=_CARRY)
            chunk = next(chunks, b"")
        yield decoder.decode(b"", final=True).encode(errors=_CARRY)
    except UnicodeDecodeError as error:
        raise _not_text(name, encoding, read - len(error.object) + error.start) from None


def _without_logs(data: bytes, name: str) -> bytes:
    """Each log leaves its line breaks behind, so that messages still give the file's own lines."""
    spans = outside_logs(data, name)
    if not data.isascii():
        for start, end in spans:
            _check_utf8(data, start, end, name)
    if len(spans) == 1:
        return data
    parts: list[bytes | memoryview] = []
    log_start = 0
    for start, end in spans:
        parts += b"\n" * data.count(b"\n", log_start, start), memoryview(data)[start:end]
        log_start = end
    return b"".join(parts)


def _check_utf8(data: bytes, start: int, end: int, name: str) -> None:
    """In pieces, as one emoji makes a decoded file four times its size."""
    try:
        while start < end:
            stop = min(start + _CHUNK, end)
            start += codecs.utf_8_decode(data[start:stop], "strict", stop == end)[1]
    except UnicodeDecodeError as error:
        raise _not_text(name, "utf-8", start + error.start) from None


def _not_text(name: str, encoding: str, at: int) -> InputError:
    return InputError(f"{name}: not valid {encoding.upper()} text at byte {at}; save it as UTF-8")
