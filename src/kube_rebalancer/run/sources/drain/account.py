"""Follows each workload that a drain touches: whether its moves may go on, and how it comes out."""

from collections.abc import Iterator
from dataclasses import dataclass, field

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.moves import destination
from kube_rebalancer.planning.drain.forecast import Availability
from kube_rebalancer.planning.drain.replicas import Replicas
from kube_rebalancer.run.sources.drain.result import Measurement


@dataclass
class _Entry:
    ready: int
    expected: int
    replicas: int | None
    pods: set[str]
    touched: bool
    failure: str = ""
    replacements: dict[str, Pod] = field(default_factory=dict)
    """Those of ours that have served, by UID."""


class Account:
    """Workloads go by their keys."""

    def __init__(self) -> None:
        self._entries: dict[str, _Entry] = {}

    @property
    def namespaces(self) -> set[str]:
        return {key.partition("/")[0] for key in self._entries}

    def open(self, key: str, replicas: Replicas, accepted: Availability | None) -> None:
        """When it is first seen. One that a forecast named is measured, whoever moves its pods."""
        if key not in self._entries:
            ready = accepted.ready if accepted else replicas.ready(key)
            pods, expected = (
                {each.uid for each in replicas.of(key)},
                accepted.ready_after if accepted else ready,
            )
            self._entries[key] = _Entry(ready, expected, replicas.wanted(key), pods, touched=bool(accepted))

    def touch(self, key: str) -> None:
        if entry := self._entries.get(key):
            entry.touched = True

    def note_replacement(self, key: str, pod: Pod) -> None:
        if entry := self._entries.get(key):
            entry.replacements[pod.uid] = pod

    def replacements(self, key: str) -> list[Pod]:
        return list(entry.replacements.values()) if (entry := self._entries.get(key)) else []

    def note_failure(self, key: str, why: str) -> None:
        if entry := self._entries.get(key):
            entry.failure = entry.failure or why

    def failure(self, key: str) -> str:
        """Why no more of its Ready pods should go."""
        return entry.failure if (entry := self._entries.get(key)) else ""

    def watch_replacements(self, snapshot: Snapshot) -> None:
        """One that crashes after its old pod has gone foretells the same of the next."""
        for entry in self._entries.values():
            for pod in list(entry.replacements.values()):
                latest = snapshot.pods.get(pod.key)
                gone = not latest or latest.uid != pod.uid or latest.deleted
                if gone or destination.lost(pod.node, snapshot.get(kinds.NODE, "", pod.node)):
                    del entry.replacements[pod.uid]
                elif latest and not latest.serving:
                    entry.failure = entry.failure or f"the replacement {pod.name} has stopped being Ready"

    def at_most(self, count: int, key: str, replicas: Replicas) -> int:
        """The count, or the replicas that the workload wants now, if those are fewer."""
        wanted, entry = replicas.wanted(key), self._entries.get(key)
        if wanted is None:
            was_deleted = entry and entry.replicas is not None  # Otherwise it is of no known kind.
            return 0 if was_deleted else count
        return min(count, wanted)

    def expect_one_fewer(self, key: str) -> None:
        if entry := self._entries.get(key):
            entry.expected = max(entry.expected - 1, 0)

    def measure(self, replicas: Replicas) -> Iterator[tuple[str, Measurement]]:
        for key, entry in sorted(self._entries.items()):
            if entry.touched:
                expected = self.at_most(entry.expected, key, replicas)
                namespace, kind, name = key.split("/", 2)
                yield key, Measurement(namespace, kind, name, entry.ready, replicas.ready(key), expected)

    def recovering(self, replicas: Replicas) -> list[Measurement]:
        """Those that are short, and worth waiting for."""
        return [each for key, each in self.measure(replicas) if each.is_short and not self.failure(key)]

    def unready(self, replicas: Replicas) -> list[str]:
        """The new pods that should serve in place of old ones, and do not."""
        fewer = (key for key, each in self.measure(replicas) if each.ready_after < each.ready_before)
        return sorted(
            "/".join(pod.key)
            for key in fewer
            for pod in replicas.of(key)
            if not pod.ready and pod.uid not in self._entries[key].pods
        )
