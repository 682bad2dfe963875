"""Finds the objects in what `kubectl cluster-info dump` writes, as a directory or as one stream.

The stream is the nodes and then, for each namespace, seven lists and the log of each container. A log stands
unescaped between a START and an END line, and may itself hold such lines, or a whole earlier dump.
"""

import re
from bisect import bisect
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from kube_rebalancer.model.errors import InputError

_SUFFIXES = (".json", ".yaml", ".json.gz", ".yaml.gz")
# Replication controllers are not planned with, but their list is what tells a dump from other files.
_NAMESPACE_FILES = ("replication-controllers", "services", "deployments", "replicasets", "pods")
_START = b"==== START logs for container "
_MARKER = re.compile(
    rb"==== (START|END) logs for container (\S{1,253} of pod ([^\s/]{1,253})/\S{1,253}) ====\s*(?:\n|\Z)"
)
_AFTER_A_LOG = re.compile(rb"(?:\xef\xbb\xbf)?(?:==== |\{|---|apiVersion:|\Z)")
# Older releases of kubectl end with it.
_SIGN_OFF = re.compile(rb"Cluster info dumped to standard output\s*\Z")
_ADVICE = "dump it again with --output-directory"


def files_in(directory: str) -> Iterator[str]:
    root = Path(directory)
    try:
        found = [suffix for suffix in _SUFFIXES if (root / f"nodes{suffix}").exists()]
        if not found:
            raise InputError(
                f"{directory}: Is a directory, but has no nodes.json or nodes.yaml "
                "from `kubectl cluster-info dump`"
            )
        if len(found) > 1:
            raise InputError(
                f"{directory}: holds two dumps, nodes{found[0]} and nodes{found[1]}; use an empty directory"
            )
        yield str(root / f"nodes{found[0]}")
        for folder in sorted(root.iterdir()):
            if any((folder / f"{stem}{found[0]}").exists() for stem in ("events", *_NAMESPACE_FILES)):
                yield from (str(folder / f"{stem}{found[0]}") for stem in _NAMESPACE_FILES)
    except OSError as error:
        raise InputError(f"{error.filename}: {error.strerror}") from None


def has_logs(data: bytes) -> bool:
    return b"\n" + _START in data


def without_logs(data: bytes, name: str) -> bytes:
    """Each log leaves its line breaks behind, so that messages still give the file's own lines."""
    if sign_off := _SIGN_OFF.search(data, max(len(data) - 100, 0)):
        data = data[: sign_off.start()]
    parts: list[bytes | memoryview] = []
    log, end = _Stream(data, name).last_log() if has_logs(data) else None, len(data)
    while log:
        parts += memoryview(data)[log.end : end], b"\n" * data.count(b"\n", log.opening.start, log.end)
        end, log = log.opening.start, log.previous
    return b"".join([memoryview(data)[:end], *reversed(parts)]) if parts else data


class _Marker(NamedTuple):
    opens: bool
    container: bytes
    namespace: bytes
    start: int
    end: int


class _Log(NamedTuple):
    previous: "_Log | None"
    opening: _Marker
    end: int


class _Stream:
    """A log ends at its first END line. If another one turns up outside any log, it went on until there."""

    def __init__(self, data: bytes, name: str) -> None:
        self._data, self._name = data, name
        self._markers = list(_markers(data))
        self._ends: dict[bytes, list[int]] = defaultdict(list)
        for index, marker in enumerate(self._markers):
            if not marker.opens:
                self._ends[marker.container].append(index)
        self._logs: dict[bytes, _Log] = {}
        self._standing: dict[bytes, int] = {}
        """Where each log starts, in order, leaving out those that proved to be part of another."""

    def last_log(self) -> _Log | None:
        log: _Log | None = None
        stray: _Marker | None = None
        index = 0
        while index < len(self._markers):
            marker = self._markers[index]
            if not marker.opens and marker.container in self._logs:
                log, stray = self._lengthened(self._logs[marker.container], marker), None
            elif not stray and self._may_open(marker, log) and (closing := self._closing(index)):
                self._check_one_reading(marker, self._markers[index + 1 : closing])
                log, index = _Log(log, marker, self._markers[closing].end), closing
                if marker.container not in self._standing:
                    self._logs[marker.container], self._standing[marker.container] = log, marker.start
            else:
                stray = stray or marker
            index += 1
        if stray:
            raise self._error(stray, "the dump is cut short in this log, or was edited")
        return log

    def _lengthened(self, log: _Log, closing: _Marker) -> _Log:
        while self._standing and next(reversed(self._standing.values())) > log.opening.start:
            self._standing.popitem()
        return log._replace(end=closing.end)

    def _may_open(self, marker: _Marker, last: _Log | None) -> bool:
        """kubectl starts a log only after another of that namespace, or after the namespace's lists."""
        if not marker.opens or last is None:
            return marker.opens
        if marker.start == last.end:
            return marker.namespace == last.opening.namespace
        return self._has_lists(last.end, marker.start)

    def _has_lists(self, start: int, end: int) -> bool:
        return all(self._data.find(kind, start, end) >= 0 for kind in (b"ReplicaSetList", b"PodList"))

    def _closing(self, index: int) -> int | None:
        ends = self._ends[self._markers[index].container]
        position = bisect(ends, index)
        return ends[position] if position < len(ends) else None

    def _check_one_reading(self, opening: _Marker, inside: list[_Marker]) -> None:
        """If an earlier log ends inside this one, and lists lead to a new start, those may be real."""
        quoted, earlier_end, restart = set(), len(self._data), 0
        for marker in inside:
            if marker.opens:
                quoted.add(marker.container)
                restart = marker.start if marker.container == opening.container else restart
            elif marker.container in self._standing and marker.container not in quoted:
                earlier_end = min(earlier_end, marker.end)
        if self._has_lists(earlier_end, restart):
            raise self._error(opening, f"a log holds part of another dump; {_ADVICE}")

    def _error(self, marker: _Marker, problem: str) -> InputError:
        line = self._data.count(b"\n", 0, marker.start) + 1
        return InputError(f"{self._name}, line {line}: {problem}")


def _markers(data: bytes) -> Iterator[_Marker]:
    """Those that stand where kubectl could have put them. An END may follow a log in mid-line."""
    for found in _MARKER.finditer(data):
        opens, (start, end) = found[1] == b"START", found.span()
        if data[start - 1 : start] == b"\n" if opens else _AFTER_A_LOG.match(data, end):
            yield _Marker(opens, found[2], found[3], start, end)
