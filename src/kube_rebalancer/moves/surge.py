"""Surge: hand the old pod to its workload, so that the ReplicaSet starts a replacement beside it.

The old pod keeps its labels and stays in service. The workload itself is never written.
"""

import uuid

from kube_rebalancer.cluster.api import MERGE_PATCH, Api, ApiError, has_status, is_transient
from kube_rebalancer.cluster.patience import retrying
from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.workloads import Controller
from kube_rebalancer.moves import marks, steering
from kube_rebalancer.moves.marks import Mark, MoveRecord
from kube_rebalancer.moves.move import Move, Site, is_refusal
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.replica_set import is_ready, replicas_of, wait_for_no_surplus
from kube_rebalancer.moves.steering import Switchboard

_SIBLINGS_RECORDED = 50
_GATED_POD_SECONDS = 5


class _ShortOfReplicas(Exception):
    pass


class Surge(Move):
    reversible = True

    def __init__(
        self,
        site: Site,
        pod: Pod,
        workload: Controller,
        aim: str,
        switchboard: Switchboard | None,
    ) -> None:
        super().__init__(site, pod, workload, aim)
        self._switchboard = switchboard
        self.steered = False

    def start(self) -> Pod:
        replicas = self.require_whole()
        self._require_undo_permitted(
            next(each for each in replicas if each["metadata"]["uid"] == self.pod.uid)
        )
        if self._switchboard is None:
            self._hand_over(replicas)
            self.await_creation()
            return self.await_binding()
        with self._switchboard.armed(self.owner["uid"]) as entry:
            self._hand_over(replicas)
            self.await_creation()
        if entry.claimed and (gated := self.site.feed.wait_for(self._gated_newcomers, _GATED_POD_SECONDS)):
            self.replacement, self.steered = gated[0], True
            steering.release(self.site.api, kinds.POD.path(*gated[0].key), self.aim)
        return self.await_binding()

    def finish(self) -> None:
        self.await_serving(self.site.limits.min_overlap.total_seconds())

        def may_pass(error: BaseException) -> bool:
            self.hindrance = str(error)
            return (
                isinstance(error, _ShortOfReplicas) or is_transient(error) or has_status(error, 404, 409, 429)
            )

        try:
            retrying(self.site.clock, may_pass, self.site.limits.ready_timeout.total_seconds())(
                self._evict_if_spare
            )
        except _ShortOfReplicas as shortage:
            raise MoveEnded(Outcome.DEFERRED, str(shortage)) from None
        except ApiError as error:
            if is_refusal(error):
                raise MoveEnded(Outcome.DEFERRED, error.message) from None
            raise

    def undo(self) -> str:
        if not self.begun:
            return ""
        return take_back(self.site.api, self.path, self.replacement.name if self.replacement else None)

    def watch_for_trouble(self) -> None:
        super().watch_for_trouble()
        workload = self.site.feed.get(self.kind, self.workload.key)
        if workload and any(each.status == "True" for each in workload.status.conditions):
            raise MoveEnded(
                Outcome.NOT_SCHEDULED, f"the {self.owner['kind']} could not create a pod (ReplicaFailure)"
            )

    def _gated_newcomers(self) -> list[Pod]:
        return [pod for pod in self.newcomers() if steering.is_gated(pod)]

    def _require_undo_permitted(self, pod: Json) -> None:
        """Rehearses the undo. Under OwnerReferencesPermissionEnforcement it needs more than the handover.

        A changed UID makes the reference count as new, as the restored one will.
        """
        rehearsal = _with_controller(pod, {**(marks.controller_of(pod) or {}), "uid": str(uuid.uuid4())})
        patch = {
            "metadata": {"ownerReferences": rehearsal, "labels": {names.MOVE_LABEL: Mark.HANDED_OVER.value}}
        }
        try:
            retrying(self.site.clock, lambda error: has_status(error, 409), 10)(
                self.site.api.write, "PATCH", self.path, patch, MERGE_PATCH, dryRun="All"
            )
        except ApiError as error:
            if error.status == 404:
                raise MoveEnded(Outcome.DEFERRED, "the pod is already going") from None
            if error.status in (400, 403, 422):
                needs = "it may need delete on pods and update on replicasets/finalizers"
                raise MoveEnded(
                    Outcome.NOT_PERMITTED, f"a Surge could not be undone ({needs}): {error.message}"
                ) from None
            raise

    def _hand_over(self, replicas: list[Json]) -> None:
        workload = {
            "apiVersion": self.kind.api_version,
            "kind": self.kind.name,
            "name": self.workload.metadata.name,
            "uid": self.workload.metadata.uid,
            "controller": True,
        }
        siblings = [each["metadata"]["name"] for each in _newest_first(replicas)[:_SIBLINGS_RECORDED]]

        def change(pod: Json) -> Json | None:
            if marks.mark_of(pod) == Mark.HANDED_OVER:
                return None
            owner = marks.controller_of(pod)
            if not (owner and owner["uid"] == self.owner["uid"] and marks.is_active(pod)) or marks.mark_of(
                pod
            ):
                raise MoveEnded(Outcome.DEFERRED, "the pod is already going")
            metadata = marks.marked(
                Mark.HANDED_OVER, MoveRecord(marks.FORMAT, owner=owner, siblings=siblings)
            )
            self.begun = True
            return {"metadata": {**metadata, "ownerReferences": _with_controller(pod, workload)}}

        if self.site.api.amend(self.path, change) is None:
            raise MoveEnded(Outcome.DEFERRED, "the pod is already going")

    def _evict_if_spare(self) -> None:
        if self.is_gone():
            return
        self.watch_for_trouble()
        workload = self.read_workload()
        self.require_unchanged(workload, Outcome.WORKLOAD_CHANGED)
        others, _ = replicas_of(self.site.api, self.pod.namespace, self.owner)
        if not any(self.replacement and each["metadata"]["uid"] == self.replacement.uid for each in others):
            raise MoveEnded(Outcome.WORKLOAD_CHANGED, "something else removed the replacement")
        # The status knows about minReadySeconds, and the pods are fresher. Neither counts the old pod.
        available = min(sum(map(is_ready, others)), workload.status.available_replicas if workload else 0)
        if available < self.workload.spec.replicas:
            raise _ShortOfReplicas("too few of the other replicas were available")
        self.require_fit_node()
        self.evict()


def take_back(api: Api, path: str, replacement: str | None = None) -> str:
    """Returns a handed-over pod to its ReplicaSet, which then drops the replacement."""
    pod = api.find(path)
    if pod is None or marks.mark_of(pod) != Mark.HANDED_OVER or "deletionTimestamp" in pod["metadata"]:
        return ""
    namespace, record = pod["metadata"]["namespace"], marks.record_of(pod)
    owner = record.owner
    if owner is None or not {"kind", "name", "uid"} <= owner.keys():
        raise marks.UnreadableRecord(f"{marks.title_of(kinds.POD, pod)} has a record that names no owner")
    replicas, wanted = replicas_of(api, namespace, owner)
    newcomers = [each for each in _newest_first(replicas) if each["metadata"]["name"] not in record.siblings]
    surplus = min(newcomers, key=lambda each: each["metadata"]["name"] != replacement, default=None)
    if surplus and len(replicas) >= wanted:
        steering.release(api, marks.path_of(kinds.POD, surplus))
        marks.mark_first_to_go(api, marks.path_of(kinds.POD, surplus), surplus["metadata"]["uid"])

    def restore(current: Json) -> Json | None:
        if marks.mark_of(current) != Mark.HANDED_OVER:
            return None
        return {"metadata": {**marks.unmarked(), "ownerReferences": _with_controller(current, owner)}}

    api.amend(path, restore)
    wait_for_no_surplus(api, namespace, owner)
    if surplus:
        marks.unmark_first_to_go(api, marks.path_of(kinds.POD, surplus))
    kept = api.find(path)
    return (
        "undone, and the old pod stays" if kept and marks.is_active(kept) else "undone, but the old pod went"
    )


def _with_controller(pod: Json, controller: Json) -> list[Json]:
    others = [each for each in pod["metadata"].get("ownerReferences", ()) if not each.get("controller")]
    return [controller, *others]


def _newest_first(pods: list[Json]) -> list[Json]:
    return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)
