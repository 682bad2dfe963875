"""What each node's pods use, as pods are moved on paper. A replacement is taken to use what its pod did."""

from datetime import datetime

import numpy as np

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.scheduler.arrays import Floats, Mask
from kube_rebalancer.scheduler.ledger import Ledger


class UsageBook:
    def __init__(self, ledger: Ledger, resources: tuple[str, ...], born_by: datetime | None) -> None:
        """What a pod uses before it is as old as `born_by` says little of what it will."""
        self._ledger = ledger
        self._resources = resources
        self._sizes: dict[str, list[int]] = {}
        self._entered: dict[str, int] = {}
        self._unknown: list[Pod] = []
        self.measured: Mask = ledger.table.all.copy()
        """The nodes on which every running pod has a figure."""
        readings, starting = ledger.snapshot.usage, list[tuple[Pod, int]]()
        for node, pods in enumerate(ledger.pods_on):
            for pod in pods.values():
                young = born_by and pod.created and pod.created > born_by
                used = (readings and not young and readings.of_pod(pod)) or {}
                if all(each in used for each in resources):
                    self._sizes[pod.uid], self._entered[pod.uid] = [used[each] for each in resources], node
                elif pod.phase == "Running":
                    self._unknown.append(pod)
                    self.measured[node] = False
                elif pod.active:
                    starting.append((pod, node))
        if not self._sizes:
            self.measured[:] = False
        for pod, node in starting:  # It uses nothing yet, but soon will.
            self._sizes[pod.uid], self._entered[pod.uid] = self.sizes(pod), node
        self.totals: Floats = np.zeros((len(resources), ledger.table.size))
        sizes = np.array(list(self._sizes.values()), float).reshape(-1, len(resources))
        np.add.at(self.totals.T, np.array(list(self._entered.values()), np.int64), sizes)

    def sizes(self, pod: Pod) -> list[int]:
        """Its requests stand in for what is unknown, so that no goal moves it as though it were free."""
        known = self._sizes.get(pod.uid)
        return known or [self._ledger.shape(pod).requests.get(each, 0) for each in self._resources]

    def replace(self, old: Pod, new: Pod) -> None:
        self._sizes[new.uid] = self.sizes(old)
        self.drop(old.uid)
        self.put(new)

    def put(self, pod: Pod) -> None:
        self.drop(pod.uid)
        node = self._ledger.table.index.get(pod.node)
        if node is not None and pod.active and pod.uid in self._sizes:
            self._entered[pod.uid] = node
            self.totals[:, node] += self._sizes[pod.uid]

    def drop(self, uid: str) -> None:
        if (node := self._entered.pop(uid, None)) is not None:
            self.totals[:, node] -= self._sizes[uid]

    def trouble(self, nodes: Mask) -> str:
        """Why the usage of some of these nodes is unknown, as a sentence. Nothing if all are known."""
        readings, table = self._ledger.snapshot.usage, self._ledger.table
        if not (unmeasured := np.count_nonzero(nodes & ~self.measured)):
            return ""
        if readings is None:
            return "Usage is unknown: the files hold no PodMetrics."
        if readings.trouble or not readings.pods:
            trouble = readings.trouble or "it has no figures"
            return f"Usage is unknown, since {readings.source} failed: {trouble}."
        pods = sorted("/".join(pod.key) for pod in self._unknown if nodes[table.index[pod.node]])
        return (
            f"Usage is unknown on {unmeasured} of {np.count_nonzero(nodes)} nodes, since {readings.source} "
            f"has no current figure for {a_few(pods) or 'their pods'}, or only one from the start of the pod."
        )
