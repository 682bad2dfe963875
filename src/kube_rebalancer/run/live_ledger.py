"""A snapshot and its ledger, which follow the cluster as it is."""

from kube_rebalancer.cluster.watch.feed import Feed
from kube_rebalancer.model.base import fingerprint
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import View
from kube_rebalancer.scheduler.ledger import Ledger


class LiveLedger:
    """The kinds that are not watched stay as they were read. For one thread at a time."""

    def __init__(self, view: View, feed: Feed) -> None:
        self.snapshot = view.snapshot
        self.ledger = Ledger(view.snapshot)
        self.feed = feed
        self.outdated = False
        """Whether the nodes have changed in a way that only `rebuild` can enter in the books."""

    def sync(self) -> None:
        for kind, before, after in self.feed.take_changes():
            if kind is kinds.POD:
                self._note_pod(before, after)
                continue
            if after:
                self.snapshot.add_or_set_aside(kind, after)
            else:
                self.snapshot.remove(kind, before.key)
            if kind is kinds.NODE:
                self._note_node(before, after)

    def rebuild(self) -> None:
        self.ledger, self.outdated = Ledger(self.snapshot), False

    def _note_pod(self, before: Pod | None, after: Pod | None) -> None:
        if before:
            self.snapshot.pods.pop(before.key, None)
            self.ledger.drop(before.uid)
        if after:
            self.snapshot.pods[after.key] = after
            self.ledger.put(after)

    def _note_node(self, before: Node | None, after: Node | None) -> None:
        if not (before and after) or _build(before) != _build(after):
            self.outdated = True
        elif not self.outdated and (before.spec, before.unfit) != (after.spec, after.unfit):
            self.ledger.remark(after)


def _build(node: Node) -> bytes:
    return fingerprint(node.metadata.labels, node.status.allocatable)
