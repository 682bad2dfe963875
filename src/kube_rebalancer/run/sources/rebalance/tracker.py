"""Keeps the planner's books in step with the cluster, as it will be once the moves in flight are done."""

from msgspec.structs import replace

from kube_rebalancer.cluster.watch.feed import Feed
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.run.sources.rebalance.node_changes import NodeChanges


class Tracker:
    def __init__(self, steps: StepSupply, feed: Feed, nodes: NodeChanges) -> None:
        self.nodes = nodes
        self._steps = steps
        self._feed = feed
        self._leaving: dict[str, Pod] = {}
        self._succeeding: dict[str, Pod] = {}
        """By the UID of each replacement, its old pod."""

    def sync(self) -> None:
        self._feed.check_alive()
        for kind, before, after in self._feed.take_changes():
            if kind is kinds.POD:
                stays = after and after.uid not in self._leaving
                self._steps.note_pod(before, self._as_replica(after) if after and stays else None)
            elif kind is kinds.NODE:
                self.nodes.note(before, after)
            else:
                self._steps.note_object(kind, before, after)

    def book(self, move: Proposal, replacement: Pod) -> None:
        self._leaving[move.candidate.pod.uid] = move.candidate.pod
        self._succeeding[replacement.uid] = move.candidate.pod
        self._steps.note_move(move, self._as_replica(replacement))

    def lingering(self) -> list[Pod]:
        """Old pods that the ledger has written off, but the scheduler still sees."""
        present = {uid: latest for uid, pod in self._leaving.items() if (latest := self._feed.latest(pod))}
        self._leaving = present
        return list(present.values())

    def reinstate(self, pod: Pod) -> None:
        if self._leaving.pop(pod.uid, None) and (latest := self._feed.latest(pod)):
            # Just after an undo, the feed may still show the pod as handed over.
            restored = replace(latest, owner=pod.owner, labels=pod.labels) if latest.active else latest
            self._steps.note_pod(None, restored)

    def _as_replica(self, pod: Pod) -> Pod:
        """A replacement that we have created counts as handed over already."""
        old = self._succeeding.get(pod.uid)
        if old is None or pod.owner == old.owner:
            return pod
        return replace(pod, owner=old.owner, labels=old.labels)
