"""Remembers when each node was last disturbed, and turns changes into trigger events."""

import threading
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from datetime import datetime, timedelta
from typing import NamedTuple

from kube_rebalancer.clock import Clock
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.selectors import Selector, selects
from kube_rebalancer.model.policy.spec import Policy, PolicySpec
from kube_rebalancer.operator.nodes.mark_age import marked_since
from kube_rebalancer.planning.state.pools import DEFAULT_POOL, exclusion, pool_key

TAINTED = "NodeTainted"
_DEPARTURES_KEPT = 1000
_CORDON_MAY_LAG = timedelta(seconds=5)


class Maintenance(NamedTuple):
    what: str
    """Such as "a is cordoned"."""
    since: datetime


class Calm(NamedTuple):
    """Of one pool."""

    maintenance: tuple[Maintenance, ...]
    since: datetime


class _Entry(NamedTuple):
    node: Node
    has_served: bool
    entered: datetime
    """When it last came into service."""
    drain_ended: datetime
    """When it was last uncordoned, or else first seen."""
    maintenance: Maintenance | None = None
    last_maintenance: tuple[datetime, datetime] | None = None
    """Its start and its end."""

    def unmarked(self, now: datetime) -> "_Entry":
        if not self.maintenance:
            return self
        return self._replace(maintenance=None, last_maintenance=(self.maintenance.since, now))

    def calm_since(self, max_wait: timedelta) -> datetime:
        start, end = self.last_maintenance or (self.entered, self.entered)
        return max(self.entered, end) if end - start < max_wait else self.entered


class NodeLog:
    def __init__(self, clock: Clock, nodes: Iterable[Node], read_whole: Callable[[str], Json | None]) -> None:
        """`read_whole` gives a node with the times of its marks, which the cache does not keep."""
        self.revision = 0
        """Rises with every change."""
        self._clock = clock
        # What happened before we were watching is unknown, so the calm is counted from now.
        self._started = clock.now()
        self._primed = False
        self._entries: dict[str, _Entry] = {}
        self._read_whole = read_whole
        self._departures: deque[_Entry] = deque(maxlen=_DEPARTURES_KEPT)
        self._events: deque[tuple[str, Node]] = deque(maxlen=100_000)
        self._lock = threading.Lock()
        for node in nodes:
            self.observe(node)
        self._primed = True

    def observe(self, node: Node) -> None:
        old, mark = self._entries.get(node.name), node.maintenance
        if old and node == old.node:
            return
        is_newly_marked = mark and (not old or old.node.maintenance != mark)
        whole = self._read_whole(node.name) if is_newly_marked else None
        with self._lock:
            now = self._clock.now()
            entry = old or _Entry(node, not self._primed, self._started, now)
            if entry.node.draining and not node.draining:
                entry = entry._replace(drain_ended=now)
            if _in_service(node) and (not _in_service(old.node) if old else self._primed):
                self._events.append(("NodeReturned" if entry.has_served else "NodeAdded", node))
                entry = entry._replace(has_served=True, entered=now)
            if old and _lasting_taints(node) - _lasting_taints(old.node):
                self._events.append((TAINTED, node))
            if not mark:
                entry = entry.unmarked(now)
            elif is_newly_marked:
                since = min((marked_since(whole, mark) if whole else None) or now, now)
                entry = entry._replace(maintenance=Maintenance(f"{node.name} is {mark}", since))
            self._entries[node.name] = entry._replace(node=node)
            self.revision += 1

    def forget(self, name: str) -> None:
        with self._lock:
            if entry := self._entries.pop(name, None):
                self._departures.append(entry.unmarked(self._clock.now()))
                self.revision += 1

    def take_events(self) -> Iterator[tuple[str, Node]]:
        while self._events:
            yield self._events.popleft()

    def nodes(self, selector: Selector) -> list[Node]:
        with self._lock:
            nodes = [entry.node for entry in self._entries.values()]
        return [node for node in nodes if selects(selector, node.metadata.labels)]

    def is_same_drain(self, name: str, earlier: datetime, later: datetime) -> bool:
        """Whether the drain that a node was in at the earlier time still went on at the later one."""
        with self._lock:
            entry = self._entries.get(name)
        if entry and entry.drain_ended > earlier:
            return later < entry.drain_ended
        return bool(entry and entry.node.draining) or later < earlier + _CORDON_MAY_LAG

    def in_maintain(self) -> bool:
        with self._lock:
            return any(names.MAINTENANCE in each.node.metadata.annotations for each in self._entries.values())

    def calm(self, spec: PolicySpec, older_policies: tuple[Policy, ...] = ()) -> dict[str, Calm]:
        """By pool key, of the nodes that the policy balances. There is always at least one pool."""
        with self._lock:
            entries = [*self._entries.values(), *self._departures]
        pools: dict[str, list[_Entry]] = {}
        for entry in entries:
            if not exclusion(entry.node, spec, older_policies):
                pools.setdefault(pool_key(entry.node, spec), []).append(entry)
        return {
            key: Calm(
                tuple(sorted(entry.maintenance for entry in members if entry.maintenance)),
                max(entry.calm_since(spec.trigger.max_wait) for entry in members),
            )
            for key, members in pools.items()
        } or {DEFAULT_POOL: Calm((), self._started)}


def _in_service(node: Node) -> bool:
    return not (node.maintenance or node.unwell)


def _lasting_taints(node: Node) -> set[tuple[str, str]]:
    return {(each.key, each.value) for each in node.spec.taints if each.hard and not each.passing}
