"""Which nodes and pods the `drain` command takes, and what it refuses: kubectl's rules."""

import difflib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta

from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.ownership import belongs_to_its_node, is_daemon
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.selectors import Selector, selects
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.words import a_few

_OBJECTIONS = {
    "--ignore-daemonsets": "pods of DaemonSets, which would stay",
    "--delete-emptydir-data": "pods with an emptyDir, which would be lost",
    "--force": "pods that no controller would replace",
}


@dataclass(frozen=True, kw_only=True)
class DrainRequest:
    node_names: Sequence[str]
    node_selector: Selector | None
    pod_selector: Selector = ()
    ignore_daemonsets: bool = False
    delete_emptydir_data: bool = False
    force: bool = False
    skip_terminating_after: timedelta | None = None

    def nodes_in(self, snapshot: Snapshot) -> frozenset[str]:
        known = {node.name: node.metadata.labels for node in snapshot.all(kinds.NODE)}
        if self.node_selector is not None:
            chosen = frozenset(name for name, labels in known.items() if selects(self.node_selector, labels))
            if not chosen:
                raise InputError("the selector matches no node")
            return chosen
        chosen = frozenset(name.removeprefix("node/").removeprefix("nodes/") for name in self.node_names)
        for name in sorted(chosen - known.keys()):
            close = difflib.get_close_matches(name[:300], sorted(known), n=1)
            raise InputError(
                f"there is no node {quoted(name)}" + (f"; did you mean {close[0]}?" if close else "")
            )
        return chosen

    def pods_in(self, snapshot: Snapshot, nodes: frozenset[str], now: datetime) -> list[Pod]:
        return [
            pod
            for pod in self._considered(snapshot, nodes, now)
            if pod.finished or not belongs_to_its_node(pod)
        ]

    def missing_flags(self, snapshot: Snapshot, nodes: frozenset[str], now: datetime) -> dict[str, list[Pod]]:
        """Each with the pods that need it."""
        pods = [pod for pod in self._considered(snapshot, nodes, now) if not pod.finished]
        leaving = [pod for pod in pods if not belongs_to_its_node(pod)]
        needs = (
            (self.ignore_daemonsets, filter(is_daemon, pods)),
            (
                self.delete_emptydir_data,
                (pod for pod in leaving if any(v.empty_dir for v in pod.spec.volumes)),
            ),
            (self.force, (pod for pod in leaving if not pod.owner)),
        )
        wanting = {
            flag: list(found) for flag, (given, found) in zip(_OBJECTIONS, needs, strict=True) if not given
        }
        return {flag: found for flag, found in wanting.items() if found}

    def is_overdue(self, pod: Pod, now: datetime) -> bool:
        """Whether it has been terminating for so long that it is not waited for."""
        limit = self.skip_terminating_after
        return bool(limit and pod.deleted and now - pod.deleted > limit)

    def _considered(self, snapshot: Snapshot, nodes: frozenset[str], now: datetime) -> list[Pod]:
        return [
            pod
            for _, pod in sorted(snapshot.pods.items())
            if pod.node in nodes
            and selects(self.pod_selector, pod.labels)
            and names.MIRROR not in pod.annotations
            and not self.is_overdue(pod, now)
        ]


def refusal_for(missing: dict[str, list[Pod]]) -> str:
    def examples(pods: list[Pod]) -> str:
        return a_few(["/".join(pod.key) for pod in pods])

    needs = (f"{flag} for {_OBJECTIONS[flag]} ({examples(pods)})" for flag, pods in missing.items())
    return f"the drain needs {'; '.join(needs)}"
