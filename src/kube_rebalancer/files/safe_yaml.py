"""YAML as kubectl reads it, with limits on nesting and aliases.

PyYAML's loaders build a tree of the whole document, many times the size of its text. This works on the
parser's events instead, and turns each item of a list into JSON before it reads the next.
"""

import codecs
import re
from collections.abc import Callable, Iterator
from functools import lru_cache
from io import BytesIO
from itertools import islice
from typing import TYPE_CHECKING, Any, NamedTuple

import msgspec
import yaml

from kube_rebalancer.model.errors import InputError, quoted

if TYPE_CHECKING or not yaml.__with_libyaml__:
    from yaml import SafeLoader
else:
    from yaml import CSafeLoader as SafeLoader

MOST_DEPTH = 100
MOST_ALIASED_VALUES = 1_000_000
_MOST_BYTES_TO_COMPOSE = 2**18
_TAG = "tag:yaml.org,2002:"
_TEXT_TAGS = {_TAG + name for name in ("str", "timestamp", "value", "binary", "merge")}
_NUMBER_TAGS = {_TAG + "int", _TAG + "float"}
_COLLECTION_TAGS = {None, "!", *(_TAG + name for name in ("map", "seq", "set", "omap", "pairs"))}
_TAB_INDENT = re.compile(rb"^ *\t", re.MULTILINE)
_SCHEMA = yaml.SafeLoader("")


def yaml_as_json(data: bytes, name: str) -> list[msgspec.Raw]:
    """The documents that are not empty."""
    # `cat` leaves the byte-order marks of later files in the middle.
    data = data.replace(b"\n" + codecs.BOM_UTF8, b"\n")
    try:
        return list(_Reader(data).documents())
    except yaml.MarkedYAMLError as error:
        mark = error.problem_mark
        line, hint = (f", line {mark.line + 1}", _hint(data, mark.line)) if mark else ("", "")
        raise InputError(f"{name}{line}: not valid YAML: {error.problem}{hint}") from None
    except (
        yaml.YAMLError,
        ValueError,
        TypeError,
        KeyError,
        IndexError,
    ) as error:  # Explicit tags raise these.
        raise InputError(f"{name}: not valid YAML: {' '.join(str(error).split())[:200]}") from None


def line_of(data: bytes, path: list[str]) -> int | None:
    """The line of the deepest key of `path` that is found, in a small file of one document."""
    if len(data) > _MOST_BYTES_TO_COMPOSE:
        return None
    try:
        node, line = yaml.compose(data, SafeLoader), None
    except yaml.YAMLError:
        return None
    for step in path:
        if isinstance(node, yaml.SequenceNode) and step.isdigit() and int(step) < len(node.value):
            node = node.value[int(step)]
            line = node.start_mark.line + 1
        elif isinstance(node, yaml.MappingNode) and (found := [e for e in node.value if e[0].value == step]):
            line, node = found[0][0].start_mark.line + 1, found[0][1]
    return line


def _hint(data: bytes, line: int) -> str:
    """Names what pasting from a web page brings along. The parser may notice it one line late."""
    near = b"".join(islice(BytesIO(data), max(line - 1, 0), line + 1))
    if "\N{NO-BREAK SPACE}".encode() in near:
        return "; replace the no-break spaces with plain ones"
    if b"```" in near:
        return "; remove the ``` lines"
    return "; indent with spaces, not tabs" if _TAB_INDENT.search(near) else ""


class _Anchored(NamedTuple):
    value: Any
    size: int
    event: Any


class _Reader:
    def __init__(self, data: bytes) -> None:
        self._parser: Any = SafeLoader(data)
        self._next: Callable[[], Any] = self._parser.get_event
        self._anchors: dict[str, _Anchored] = {}
        # A few lines of aliases can stand for gigabytes, so they are counted before they are written out.
        self._values = self._aliased = 0

    def documents(self) -> Iterator[msgspec.Raw]:
        while event := self._next():
            if isinstance(event, yaml.DocumentStartEvent):
                self._anchors.clear()
                yield from self._root(self._next())

    def _root(self, event: Any) -> Iterator[msgspec.Raw]:
        if _is_bare(event, yaml.SequenceStartEvent):
            yield msgspec.Raw(self._items(bytearray(), 1))
        elif _is_bare(event, yaml.MappingStartEvent):
            yield from self._objects()
        elif (value := self._value(event, 0)) is not None:
            yield msgspec.Raw(msgspec.json.encode(value))

    def _objects(self) -> Iterator[msgspec.Raw]:
        """One, unless `kubectl get -o yaml >> file` has put several in a row with no `---` between them."""
        fields: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            key, first = self._key(event), self._next()
            if key == "items" and _is_bare(first, yaml.SequenceStartEvent):
                value: Any = self._items(bytearray(b'{"items":'), 2)
            else:
                value = self._value(first, 1)
            if key == "apiVersion" and key in fields and ("items" in fields or self._items_follow()):
                yield _encoded(merged | fields)
                fields, merged = {}, {}
            _put(fields, merged, key, value, event)
        yield _encoded(merged | fields)

    def _items_follow(self) -> bool:
        return getattr(self._parser.peek_event(), "value", None) == "items"

    def _items(self, out: bytearray, depth: int) -> bytearray:
        out += b"["
        separator = b""
        while not isinstance(event := self._next(), yaml.SequenceEndEvent):
            out += separator + msgspec.json.encode(self._value(event, depth))
            separator = b","
        out += b"]"
        return out

    def _value(self, event: Any, depth: int) -> Any:
        before = self._values
        if isinstance(event, yaml.ScalarEvent):
            self._values += 1 + len(event.value) // 100
            value = _scalar(event)
        elif isinstance(event, yaml.AliasEvent):
            return self._alias(event).value
        else:
            self._values += 1
            self._anchors.pop(event.anchor, None)
            value = self._collection(event, depth + 1)
        if event.anchor:
            self._anchors[event.anchor] = _Anchored(value, self._values - before, event)
        return value

    def _collection(self, start: Any, depth: int) -> Any:
        if depth > MOST_DEPTH:
            raise _problem(f"nested more than {MOST_DEPTH} levels deep", start)
        if start.tag not in _COLLECTION_TAGS:
            raise _problem(f"the tag {quoted(start.tag)} is not supported", start)
        if isinstance(start, yaml.SequenceStartEvent):
            items = []
            while not isinstance(event := self._next(), yaml.SequenceEndEvent):
                items.append(self._value(event, depth))
            return items
        fields: dict[str, Any] = {}
        merged: dict[str, Any] = {}
        while not isinstance(event := self._next(), yaml.MappingEndEvent):
            _put(fields, merged, self._key(event), self._value(self._next(), depth), event)
        return merged | fields if merged else fields

    def _key(self, event: Any) -> str:
        """As it is written: the key `on` is not a boolean."""
        source = self._alias(event).event if isinstance(event, yaml.AliasEvent) else event
        if not isinstance(source, yaml.ScalarEvent):
            raise _problem("a key must be plain text", event)
        if source is event and event.anchor:
            self._value(event, 0)
        else:
            self._values += 1 + len(source.value) // 100
        return str(source.value)

    def _alias(self, event: Any) -> _Anchored:
        anchored = self._anchors.get(event.anchor)
        if anchored is None:
            raise _problem(f"the alias {quoted(event.anchor)} is undefined, or contains itself", event)
        self._values += anchored.size
        self._aliased += anchored.size
        if self._aliased > MOST_ALIASED_VALUES:
            raise _problem(f"aliases expand to more than {MOST_ALIASED_VALUES:,} values", event)
        return anchored


def _is_bare(event: Any, kind: type[yaml.CollectionStartEvent]) -> bool:
    return isinstance(event, kind) and not event.anchor and not event.tag


def _put(fields: dict[str, Any], merged: dict[str, Any], key: str, value: Any, event: Any) -> None:
    if key == "<<" and _is_merge(event):
        for source in reversed(value) if isinstance(value, list) else [value]:
            if not isinstance(source, dict):
                raise _problem("`<<` can merge only mappings", event)
            merged.update(source)
    elif key in fields:
        raise _problem(f"{quoted(key)} is given twice", event)
    else:
        fields[key] = value


def _is_merge(key: Any) -> bool:
    """Quoted, or tagged as something else, `<<` is an ordinary key."""
    return isinstance(key, yaml.ScalarEvent) and (key.implicit[0] or key.tag == _TAG + "merge")


def _encoded(fields: dict[str, Any]) -> msgspec.Raw:
    """The other fields are added after the items, which saves a copy of them."""
    if not isinstance(out := fields.get("items"), bytearray):
        return msgspec.Raw(msgspec.json.encode(fields))
    del fields["items"]
    out += b"," + msgspec.json.encode(fields)[1:] if fields else b"}"
    return msgspec.Raw(out)


def _scalar(event: Any) -> Any:
    if event.tag not in (None, "!"):
        return _tagged(event.tag, event.value, event.start_mark)
    return _plain(event.value) if event.implicit[0] else event.value


@lru_cache(maxsize=4096)
def _plain(text: str) -> Any:
    return _tagged(_SCHEMA.resolve(yaml.ScalarNode, text, (True, False)), text)  # type: ignore[no-untyped-call]


def _tagged(tag: str, text: str, mark: Any = None) -> Any:
    # YAML 1.1 reads `22:00` as a number in base 60. kubectl does not, and nobody means it.
    if tag in _TEXT_TAGS or (tag in _NUMBER_TAGS and ":" in text):
        return text
    if tag not in _NUMBER_TAGS and tag not in (_TAG + "bool", _TAG + "null"):
        raise yaml.MarkedYAMLError(problem=f"the tag {quoted(tag)} is not supported", problem_mark=mark)
    return _SCHEMA.yaml_constructors[tag](_SCHEMA, yaml.ScalarNode(tag, text))


def _problem(problem: str, event: Any) -> yaml.MarkedYAMLError:
    return yaml.MarkedYAMLError(problem=problem, problem_mark=event.start_mark)
