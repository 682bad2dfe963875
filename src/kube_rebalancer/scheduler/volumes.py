"""The filters that follow from a pod's claims: exclusive use, attach limits, node affinity and zones."""

from collections import defaultdict
from collections.abc import Iterator
from functools import cached_property

import numpy as np

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.selectors import Requirement
from kube_rebalancer.model.kube.storage import Claim, PersistentVolume
from kube_rebalancer.model.snapshot import Key, Snapshot
from kube_rebalancer.scheduler.arrays import Ints, Mask
from kube_rebalancer.scheduler.census import adjust
from kube_rebalancer.scheduler.nodes import NodeTable

Stage = list[tuple[str, Mask]]
"""One plugin's refusals. A node is given every reason of the first stage that refuses it."""

_BETA_PREFIX = "failure-domain.beta.kubernetes.io/"
_STABLE_PREFIX = "topology.kubernetes.io/"
_ZONE_KEYS = tuple(prefix + name for prefix in (_BETA_PREFIX, _STABLE_PREFIX) for name in ("zone", "region"))
_ATTACHMENTS_COUNT_SINCE = 32
_NEW_AFFINITY_WORDING_SINCE = 33
_NEW_EXCLUSIVE_WORDING_SINCE = 34


def claim_names(pod: Pod) -> list[str]:
    return [
        volume.persistent_volume_claim.claim_name
        if volume.persistent_volume_claim
        else f"{pod.name}-{volume.name}"
        for volume in pod.spec.volumes
        if volume.persistent_volume_claim or volume.ephemeral
    ]


class VolumeBook:
    def __init__(self, snapshot: Snapshot, table: NodeTable, minor_version: int) -> None:
        self._snapshot = snapshot
        self._table = table
        self._minor_version = minor_version
        self._users: dict[Key, int] = {}
        self._mounts: dict[tuple[str, str], dict[int, int]] = defaultdict(dict)
        self._attached: dict[str, Ints] = defaultdict(table.zeros)
        self._lingering: dict[tuple[str, str], set[int]] = defaultdict(set)
        if minor_version >= _ATTACHMENTS_COUNT_SINCE:
            for attachment in snapshot.all(kinds.ATTACHMENT):
                volume = snapshot.get(kinds.VOLUME, "", attachment.spec.source.persistent_volume_name)
                node = table.index.get(attachment.spec.node_name)
                if volume and (csi := volume.spec.csi) and node is not None:
                    self._lingering[csi.driver, csi.volume_handle].add(node)
            for (driver, _), nodes in self._lingering.items():
                self._attached[driver][list(nodes)] += 1

    def claims(self, pod: Pod) -> list[Claim]:
        found = (self._snapshot.get(kinds.CLAIM, pod.namespace, name) for name in claim_names(pod))
        return [claim for claim in found if claim]

    def volumes(self, pod: Pod) -> list[PersistentVolume]:
        found = (self._snapshot.get(kinds.VOLUME, "", claim.spec.volume_name) for claim in self.claims(pod))
        return [volume for volume in found if volume]

    def users_of(self, claim: Claim) -> int:
        return self._users.get(claim.key, 0)

    def count(self, pod: Pod, node: int, sign: int) -> None:
        for name in claim_names(pod):
            adjust(self._users, (pod.namespace, name), sign)
        for handle in self._handles(pod):
            was_mounted = node in self._mounts[handle]
            adjust(self._mounts[handle], node, sign)
            if node not in self._lingering.get(handle, ()):
                self._attached[handle[0]][node] += (node in self._mounts[handle]) - was_mounted

    def rejection(self, pod: Pod) -> str | None:
        """Why the scheduler would refuse the pod before it looks at any node."""
        for name in claim_names(pod):
            claim = self._snapshot.get(kinds.CLAIM, pod.namespace, name)
            if claim is None:
                return f'persistentvolumeclaim "{name}" not found'
            if claim.status.phase == "Lost":
                volume = claim.spec.volume_name
                return f'persistentvolumeclaim "{name}" bound to non-existent persistentvolume "{volume}"'
            if claim.metadata.deletion_timestamp:
                return f'persistentvolumeclaim "{name}" is being deleted'
        claims = self.claims(pod)
        if any(not claim.bound and not self._waits_for_consumer(claim) for claim in claims):
            return "pod has unbound immediate PersistentVolumeClaims"
        for claim in claims:
            if claim.bound and not self._snapshot.get(kinds.VOLUME, "", claim.spec.volume_name):
                return f'persistentvolume "{claim.spec.volume_name}" not found'
        return None

    def stages(self, pod: Pod) -> Iterator[Stage]:
        exclusive = (claim for claim in self.claims(pod) if "ReadWriteOncePod" in claim.spec.access_modes)
        if any(claim.key in self._users for claim in exclusive):
            yield [(self._exclusive_wording, self._table.all)]
        yield [("node(s) exceed max volume count", self._over_limit(pod))]
        for volume in self.volumes(pod):
            if required := volume.spec.node_affinity.required:
                yield [(self._affinity_wording, ~self._table.matching_any(required))]
        for volume in self.volumes(pod):
            yield [("node(s) had no available volume zone", self._outside_zone(volume))]

    def reach(self, pod: Pod) -> Mask:
        """The nodes to which all its volumes can be attached."""
        reach = self._table.all
        for volume in self.volumes(pod):
            required = volume.spec.node_affinity.required
            reach = (
                reach
                & ~self._outside_zone(volume)
                & (self._table.matching_any(required) if required else True)
            )
        return reach

    def _waits_for_consumer(self, claim: Claim) -> bool:
        storage_class = self._snapshot.get(kinds.STORAGE_CLASS, "", claim.spec.storage_class_name or "")
        late = storage_class is not None and storage_class.volume_binding_mode == "WaitForFirstConsumer"
        return late and not claim.spec.volume_name

    def _handles(self, pod: Pod) -> set[tuple[str, str]]:
        return {(csi.driver, csi.volume_handle) for volume in self.volumes(pod) if (csi := volume.spec.csi)}

    def _over_limit(self, pod: Pod) -> Mask:
        added: dict[str, Ints] = defaultdict(self._table.zeros)
        for handle in self._handles(pod):
            added[handle[0]] += 1
            added[handle[0]][list(self._mounts.get(handle, ()))] -= 1
        over = ~self._table.all
        for driver, new in added.items():
            if driver in self._limits:
                over |= (new > 0) & (self._attached[driver] + new > self._limits[driver])
        return over

    def _outside_zone(self, volume: PersistentVolume) -> Mask:
        table = self._table
        outside = ~table.all
        for key in _ZONE_KEYS:
            if key in volume.metadata.labels:
                zones = tuple(volume.metadata.labels[key].split("__"))
                stable = key.replace(_BETA_PREFIX, _STABLE_PREFIX)
                exact, fallback = (
                    table.matching((Requirement(each, "In", zones),)) for each in (key, stable)
                )
                outside |= ~np.where(table.topology(key).labelled, exact, fallback)
        zoned: Mask = np.logical_or.reduce([table.topology(key).labelled for key in _ZONE_KEYS])
        return outside & zoned

    @cached_property
    def _limits(self) -> dict[str, Ints]:
        limits: dict[str, Ints] = defaultdict(lambda: self._table.zeros() + 2**31)
        for csi_node in self._snapshot.all(kinds.CSI_NODE):
            node = self._table.index.get(csi_node.metadata.name)
            for driver in csi_node.spec.drivers or ():
                if node is not None and driver.allocatable and driver.allocatable.count is not None:
                    limits[driver.name][node] = driver.allocatable.count
        return dict(limits)

    @property
    def _affinity_wording(self) -> str:
        if self._minor_version >= _NEW_AFFINITY_WORDING_SINCE:
            return "node(s) didn't match PersistentVolume's node affinity"
        return "node(s) had volume node affinity conflict"

    @property
    def _exclusive_wording(self) -> str:
        if self._minor_version >= _NEW_EXCLUSIVE_WORDING_SINCE:
            return (
                "node(s) unavailable due to PersistentVolumeClaim with ReadWriteOncePod access mode "
                "already in-use by another pod"
            )
        return "node has pod using PersistentVolumeClaim with the same name and ReadWriteOncePod access mode"
