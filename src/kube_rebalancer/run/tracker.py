"""Keeps the search's ledger in step with the cluster, as it will be once the moves in flight are done."""

from msgspec.structs import replace

from kube_rebalancer.cluster.feed import Change, Feed
from kube_rebalancer.model import kinds
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.planning.search.search import Search
from kube_rebalancer.run.node_changes import NodeChanges


class Tracker:
    def __init__(self, search: Search, feed: Feed) -> None:
        self._search = search
        self._feed = feed
        self._leaving: dict[str, Pod] = {}
        self.nodes = NodeChanges(search)

    def sync(self) -> None:
        self._feed.check_alive()
        moved = False
        for change in self._feed.take_changes():
            if change.kind is kinds.POD:
                moved |= self._apply_pod(change.before, change.after)
            elif change.kind is kinds.NODE:
                self.nodes.note(change.before, change.after)
            else:
                self._apply_object(change)
        if moved:
            self._search.ledger_changed()

    def expect_to_leave(self, pod: Pod) -> None:
        self._leaving[pod.uid] = pod

    def lingering(self) -> list[Pod]:
        """Old pods that the ledger has written off, but the scheduler still sees."""
        present = {uid: latest for uid, pod in self._leaving.items() if (latest := self._feed.latest(pod))}
        self._leaving = present
        return list(present.values())

    def reinstate(self, pod: Pod) -> None:
        if self._leaving.pop(pod.uid, None) and (latest := self._feed.latest(pod)):
            # Just after an undo, the feed may still show the pod as handed over.
            restored = replace(latest, owner=pod.owner, labels=pod.labels) if latest.active else latest
            self._search.ledger.put(restored)
            self._search.ledger_changed()

    def _apply_pod(self, before: Pod | None, after: Pod | None) -> bool:
        """Whether the scheduler or the search could tell the difference."""
        ledger = self._search.ledger
        changed = False
        if before and (after is None or after.uid != before.uid):
            changed = before.uid in ledger.pods
            ledger.drop(before.uid)
        if after and after.uid not in self._leaving:
            known = ledger.pods.get(after.uid)
            ledger.put(after)
            changed |= _standing(known) != _standing(ledger.pods.get(after.uid))
        return changed

    def _apply_object(self, change: Change) -> None:
        snapshot = self._search.ledger.snapshot
        if change.after:
            snapshot.add(change.kind, change.after)
        else:
            snapshot.remove(change.kind, change.before.key)
        if change.kind is kinds.BUDGET and not (
            change.before and change.after and change.before.spec == change.after.spec
        ):
            self._search.candidates.strategies.index_budgets()


def _standing(pod: Pod | None) -> tuple[object, ...] | None:
    return (pod.node, pod.spec, pod.labels, pod.deleted is None, pod.resize is None) if pod else None
