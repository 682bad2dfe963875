"""Reads JSON and YAML as people save it: gzipped, with a byte-order mark, in UTF-16, or one after another."""

import codecs
import gzip
import io
import json
import re
import sys
import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import msgspec

from kube_rebalancer.cluster.safe_yaml import load_yaml
from kube_rebalancer.model.errors import InputError

MOST_BYTES = 2 * 2**30
MOST_YAML_BYTES = 256 * 2**20
_CHUNK = 2**22
_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
)
_JSON_START = re.compile(rb'\s*(\[\s*)?\{\s*["}]')
_GAP = re.compile(r"[\s\ufeff]*")


class Document(NamedTuple):
    place: str
    json: bytes | msgspec.Raw


def display_name(path: str) -> str:
    return "standard input" if path == "-" else path


def read_file(path: str) -> bytes:
    """The file's text, as UTF-8."""
    name = display_name(path)
    try:
        if path == "-":
            return to_utf8(_read_bounded(sys.stdin.buffer, name), name)
        if Path(path).stat().st_size > MOST_BYTES:
            raise _too_large(name)
        with Path(path).open("rb") as stream:
            return to_utf8(_read_bounded(stream, name), name)
    except OSError as error:
        raise InputError(f"{name}: {error.strerror or error}") from None


def to_utf8(data: bytes, name: str) -> bytes:
    if data.startswith(b"\x1f\x8b"):
        try:
            data = _read_bounded(gzip.GzipFile(fileobj=io.BytesIO(data)), name)
        except (OSError, EOFError, zlib.error) as error:
            raise InputError(f"{name}: the gzip data is cut short or damaged ({error})") from None
    encoding = next((encoding for mark, encoding in _MARKS if data.startswith(mark)), None)
    if not encoding and b"\0" in data[:2]:
        encoding = "utf-16-be" if data[0] == 0 else "utf-16-le"
    if not encoding and data.isascii():
        return data
    try:
        return data.decode(encoding or "utf-8-sig").encode()
    except UnicodeError as error:
        at = f" at byte {error.start}" if isinstance(error, UnicodeDecodeError) else ""
        raise InputError(
            f"{name}: not valid {(encoding or 'utf-8').upper()} text{at}; save it as UTF-8"
        ) from None


def split_documents(data: bytes, name: str) -> list[Document]:
    try:
        parts = _split(data, name)
    except RecursionError:
        raise InputError(f"{name}: nested too deeply") from None
    if not parts:
        raise InputError(f"{name}: the file is empty")
    if len(parts) == 1:
        return [Document(name, parts[0])]
    return [Document(f"{name}, document {number}", part) for number, part in enumerate(parts, 1)]


def _split(data: bytes, name: str) -> list[bytes | msgspec.Raw]:
    if _JSON_START.match(data):
        try:
            return [msgspec.json.decode(data, type=msgspec.Raw)]
        except msgspec.DecodeError:
            if b"\n---" not in data:
                return list(_json_sequence(data.decode(), name))
    if len(data) > MOST_YAML_BYTES:
        raise InputError(f"{name}: YAML over {MOST_YAML_BYTES >> 20} MiB is not read; save it with -o json")
    return [msgspec.json.encode(document) for document in load_yaml(data, name) if document is not None]


def _json_sequence(text: str, name: str) -> Iterator[bytes]:
    # The standard library is slower, but says where a document ends, or on which line it breaks.
    decoder, start = json.JSONDecoder(object_pairs_hook=_discard, parse_int=_discard), 0
    while (start := _GAP.match(text, start).end()) < len(text):  # type: ignore[union-attr]
        try:
            _, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            cut = error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")
            what = "the JSON is cut short" if cut else f"not valid JSON: {error.msg}"
            raise InputError(f"{name}, line {error.lineno}: {what}") from None
        yield text[start:end].encode()
        start = end


def _discard(_: Any) -> None:
    return None


def _read_bounded(stream: Any, name: str) -> bytes:
    buffer = io.BytesIO()
    while chunk := stream.read(_CHUNK):
        buffer.write(chunk)
        if buffer.tell() > MOST_BYTES:
            raise _too_large(name)
    return buffer.getvalue()


def _too_large(name: str) -> InputError:
    return InputError(f"{name}: larger than the limit of {MOST_BYTES >> 30} GiB")
