"""Turns a file into UTF-8 text, and stops reading it as soon as it is too large."""

import codecs
import gzip
import io
import itertools
import json
import re
import sys
import zlib
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import cast

from kube_rebalancer.files.documents import starts_as_json
from kube_rebalancer.files.dump import has_logs, without_logs
from kube_rebalancer.files.size_limits import JSON_LIMIT, POLICY_LIMIT, YAML_LIMIT, SizeLimit
from kube_rebalancer.model.errors import InputError

_CHUNK = 2**20
# Logs hold any bytes. So one that is no text is decoded to a surrogate, which matters only outside them.
_BAD_BYTE = re.compile(rb"\xed[\xb2\xb3]")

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
            return text_in(cast(io.BufferedReader, sys.stdin.buffer), name, limit_of)
        if Path(path).stat().st_size > JSON_LIMIT.size:
            raise limit_of(b"{}").exceeded(name)
        with Path(path).open("rb") as stream:
            return text_in(stream, name, limit_of)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def text_in(stream: io.BufferedReader, name: str, limit_of: LimitOf) -> bytes:
    buffer, allowed, chunks = io.BytesIO(), 0, _unzipped(stream, name)
    encoding = json.detect_encoding(first := next(chunks, b""))
    try:
        for piece in codecs.iterdecode(itertools.chain([first], chunks), encoding, "surrogateescape"):
            buffer.write(piece.encode(errors="surrogatepass"))
            if buffer.tell() > allowed:
                limit = limit_of(buffer.getvalue())
                limit.check(buffer.tell(), name)
                allowed = limit.size
    except UnicodeDecodeError:
        raise InputError(f"{name}: not valid {encoding.upper()} text; save it as UTF-8") from None
    text = without_logs(buffer.getvalue(), name)
    if bad := _BAD_BYTE.search(text):
        line = text.count(b"\n", 0, bad.start()) + 1
        raise InputError(f"{name}, line {line}: not valid {encoding.upper()} text; save it as UTF-8")
    return text


def _unzipped(stream: io.BufferedReader, name: str) -> Iterator[bytes]:
    # A pipe promises only one byte to peek at. No text begins with this one.
    source = gzip.GzipFile(fileobj=stream) if stream.peek(1).startswith(b"\x1f") else stream
    try:
        while chunk := source.read(_CHUNK):
            yield chunk
    except (gzip.BadGzipFile, EOFError, zlib.error) as error:
        raise InputError(f"{name}: the gzip data is cut short or damaged ({error})") from None
