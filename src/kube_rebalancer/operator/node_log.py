"""Remembers when each node last came into service, and turns changes into trigger events."""

import threading
from collections import deque
from collections.abc import Iterator
from datetime import UTC, datetime
from typing import NamedTuple

import msgspec

from kube_rebalancer.cluster.api import Json
from kube_rebalancer.model.base import Labels
from kube_rebalancer.model.node import Node
from kube_rebalancer.model.policy import NodeEvent
from kube_rebalancer.model.selectors import Selector, selects

_DEPARTURES_KEPT = 1000


class _Entry(NamedTuple):
    node: Node
    version: int
    has_served: bool
    calm_since: datetime


class Calm(NamedTuple):
    maintenance: list[str]
    """The nodes under maintenance, each with how."""
    since: datetime


class NodeLog:
    def __init__(self) -> None:
        # What happened before we were watching is unknown, so the calm is counted from now.
        self._started = datetime.now(UTC)
        self._primed = False
        self._entries: dict[str, _Entry] = {}
        self._departures: deque[tuple[Labels, datetime]] = deque(maxlen=_DEPARTURES_KEPT)
        self._events: deque[tuple[NodeEvent, Node]] = deque(maxlen=100_000)
        self._lock = threading.RLock()

    def observe(self, body: Json) -> bool:
        """Whether anything changed that bears on when to run."""
        status = {"conditions": body.get("status", {}).get("conditions") or []}
        node = msgspec.convert(
            {"metadata": body["metadata"], "spec": body.get("spec", {}), "status": status}, Node
        )
        version = body["metadata"].get("resourceVersion", "")
        version = int(version) if version.isdigit() else 0
        with self._lock:
            old = self._entries.get(node.name)
            if old and (version < old.version or node == old.node):
                return False  # A list can be overtaken by the watch.
            in_service = not (node.maintenance or node.unwell)
            has_served = old.has_served if old else not self._primed
            calm_since = old.calm_since if old else self._started
            entered = in_service and bool(old.node.maintenance or old.node.unwell if old else self._primed)
            if entered:
                self._events.append(("NodeReturned" if has_served else "NodeAdded", node))
            if entered or (old and old.node.maintenance):
                calm_since = datetime.now(UTC)
            self._entries[node.name] = _Entry(node, version, has_served or in_service, calm_since)
            return True

    def forget(self, name: str) -> None:
        with self._lock:
            if entry := self._entries.pop(name, None):
                since = datetime.now(UTC) if entry.node.maintenance else entry.calm_since
                self._departures.append((entry.node.metadata.labels, since))

    def resync(self, bodies: Iterator[Json]) -> None:
        """Catches what a gap in the watch hid, deletions above all."""
        missing = set(self._entries)
        for body in bodies:
            missing.discard(body["metadata"]["name"])
            self.observe(body)
        for name in missing:
            self.forget(name)
        self._primed = True

    def take_events(self) -> Iterator[tuple[NodeEvent, Node]]:
        while self._events:
            yield self._events.popleft()

    def nodes(self, selector: Selector) -> list[Node]:
        return [entry.node for entry in self._selected(selector)]

    def calm(self, selector: Selector) -> Calm:
        with self._lock:
            entries = self._selected(selector)
            departures = [since for labels, since in self._departures if selects(selector, labels)]
        busy = [
            f"{entry.node.name} is {entry.node.maintenance}" for entry in entries if entry.node.maintenance
        ]
        return Calm(sorted(busy), max([self._started, *departures, *(entry.calm_since for entry in entries)]))

    def _selected(self, selector: Selector) -> list[_Entry]:
        with self._lock:
            return [
                entry for entry in self._entries.values() if selects(selector, entry.node.metadata.labels)
            ]
