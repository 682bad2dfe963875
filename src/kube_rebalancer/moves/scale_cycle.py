"""ScaleCycle: mark the pod, scale down by one, see it go, and scale back.

The record is a pair of labels. An annotation would be copied to the ReplicaSet and stay there.
"""

import re

import msgspec

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json, Part
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import ScaledMetadata, ScaledSpec
from kube_rebalancer.moves import marks
from kube_rebalancer.moves.evict import Evict
from kube_rebalancer.moves.marks import Mark, UnreadableRecord
from kube_rebalancer.moves.outcome import MoveEnded, Outcome

_SCALE_DOWN_SECONDS = 30


class _Scaled(Part):
    metadata: ScaledMetadata
    spec: ScaledSpec


class ScaleCycle(Evict):
    _may_have_marked = False
    _before: frozenset[str] = frozenset()
    _scaled_generation = 0

    def start(self) -> Pod:
        api, feed = self.context.api, self.context.feed
        self.stop_within_budget()
        before = self._before

        def remaining() -> set[str]:
            return {pod.uid for pod in feed.owned_by(self.owner["uid"]) if pod.active}

        went = feed.wait_for(lambda: before - remaining(), _SCALE_DOWN_SECONDS)
        restored = restore_count(api, self.kind, self._workload_path)
        expected = self._scaled_generation + 1, self.workload.spec.replicas
        if restored is None or (restored["metadata"]["generation"], restored["spec"]["replicas"]) != expected:
            raise MoveEnded(Outcome.WORKLOAD_CHANGED, f"the {self.kind.name} was changed")
        self.workload = msgspec.convert(restored, self.kind.type)
        if self.pod.uid not in went:
            self.require_current_feed()
            went = before - remaining()
        if self.pod.uid not in went:
            raise MoveEnded(Outcome.WRONG_POD, f"scaling down removed {'another pod' if went else 'no pod'}")
        self._may_have_marked = False  # Both marks are gone: one with the pod, one with the count.
        self.await_creation()
        return self.await_binding()

    def single_out(self) -> None:
        self._may_have_marked = True
        if not self.make_first_to_go():
            raise MoveEnded(Outcome.DEFERRED, "the pod is already going")
        # The controller learns of the cost from a watch like ours, and must do so before it scales.
        self.wait(self._is_marked, Outcome.API_ERROR, "the deletion cost did not show")
        self._before = frozenset(each["metadata"]["uid"] for each in self.require_whole())

    def remove(self) -> None:
        self.require_still_withdrawn()
        self.begun = True
        scaled = self.context.api.amend(self._workload_path, self._scale_down)
        if scaled is None:
            raise MoveEnded(Outcome.DEFERRED, f"the {self.kind.name} was deleted")
        self._scaled_generation = scaled["metadata"]["generation"]

    def rehearse(self) -> None:
        """Its writes, with no waiting between them. For an Api that makes only dry runs."""
        marks.mark_first_to_go(self.context.api, self.path, self.pod.uid)
        self.context.api.amend(self._workload_path, self._scale_down)

    def undo(self) -> str:
        if self._may_have_marked:
            restore_count(self.context.api, self.kind, self._workload_path)
            marks.unmark_first_to_go(self.context.api, self.path)
        return ""

    @property
    def _workload_path(self) -> str:
        return self.kind.path(*self.workload.key)

    def _is_marked(self) -> bool:
        pod = self.context.feed.latest(self.pod)
        return pod is None or pod.mark is not None

    def _scale_down(self, current: Json) -> Json | None:
        if marks.mark_of(current) == Mark.SCALED_DOWN:
            return None
        workload = msgspec.convert(current, self.kind.type)
        self.require_unchanged(workload, Outcome.DEFERRED)
        if owner := workload.count_owner:
            raise MoveEnded(Outcome.DEFERRED, f"{owner} owns the replica count")
        count = workload.spec.replicas
        labels = {names.MOVE_LABEL: Mark.SCALED_DOWN.value, names.RESTORE_LABEL: f"v{marks.FORMAT}.{count}"}
        return {"metadata": {"labels": labels}, "spec": {"replicas": count - 1}}


def restore_count(api: Api, kind: kinds.Resource, path: str) -> Json | None:
    """Scales back up, unless someone else has set the count since: then theirs stands."""

    def change(current: Json) -> Json | None:
        if marks.mark_of(current) != Mark.SCALED_DOWN:
            return None
        patch: Json = {"metadata": {"labels": {names.MOVE_LABEL: None, names.RESTORE_LABEL: None}}}
        if (count := count_to_restore(kind, current)) is not None:
            patch["spec"] = {"replicas": count}
        return patch

    return api.amend(path, change)


def count_to_restore(kind: kinds.Resource, current: Json) -> int | None:
    record = current["metadata"]["labels"].get(names.RESTORE_LABEL, "")
    found = re.fullmatch(rf"v{marks.FORMAT}\.([0-9]{{1,9}})", record)
    if not found:
        title = marks.title_of(kind, current)
        raise UnreadableRecord(f"{title} has {names.RESTORE_LABEL}={record}, which this release cannot read")
    workload = msgspec.convert(current, _Scaled)
    # Whoever writes the field becomes its manager, even if they arrive back at our number.
    only_ours = all(each.manager == names.PRODUCT for each in workload.metadata.managed_fields)
    return int(found[1]) if only_ours and workload.spec.replicas == int(found[1]) - 1 else None
