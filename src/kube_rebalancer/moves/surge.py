"""Surge: hand the old pod to its workload, so that the ReplicaSet starts a replacement beside it.

The old pod keeps its labels and stays in service. The workload itself is never written.
"""

import uuid
from contextlib import nullcontext
from datetime import timedelta

from kube_rebalancer.cluster.client.api import MERGE_PATCH, Api, ApiError, has_status, is_transient
from kube_rebalancer.cluster.client.retry import retrying
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.values.duration import format_duration
from kube_rebalancer.moves import denied_patch, marks
from kube_rebalancer.moves.marks import Mark, MoveRecord
from kube_rebalancer.moves.move import Move, is_refusal
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.replica_set import is_ready, replicas_of, wait_for_no_surplus
from kube_rebalancer.moves.steering import gate
from kube_rebalancer.moves.steering.startup_probe import StartupProbe, probe_for
from kube_rebalancer.moves.withdrawal import withdrawn

_SIBLINGS_RECORDED = 50
_LONGEST_WAIT_FOR_A_PORT = timedelta(minutes=2)


class _ShortOfReplicas(Exception):
    pass


class Surge(Move):
    reversible = True
    steered = False
    """Whether the replacement was nominated to its node."""
    probe: StartupProbe | None = None
    """The one that we have given the replacement."""

    def start(self) -> Pod:
        replicas = self.require_whole()
        self._require_undo_permitted(self.old_pod_among(replicas))
        self.start_replacement(replicas)
        return self.await_binding()

    def rehearse(self) -> None:
        """Its writes, with no waiting between them. For an Api that makes only dry runs."""
        replicas, _ = replicas_of(self.context.api, self.pod.namespace, self.owner)
        if not any(each["metadata"]["uid"] == self.pod.uid for each in replicas):
            raise MoveEnded(Outcome.DEFERRED, "the pod is already going")
        self._require_undo_permitted(self.old_pod_among(replicas))
        self._hand_over(replicas)
        marks.mark_first_to_go(self.context.api, self.path, self.pod.uid)

    def start_replacement(self, replicas: list[Json]) -> None:
        self._hand_over(replicas)
        self.await_creation()

    def choose_probe(self, replica_set: Json | None) -> StartupProbe | None:
        wanted = self.workload.metadata.uid not in self.context.unprobed
        return probe_for(self.context.api, replica_set) if replica_set and wanted else None

    def finish(self) -> None:
        if self.probe:
            self._await_port(self.probe.port)
        self.await_serving(self.context.limits.min_overlap.total_seconds())
        if affinity_group := self.affinity_group:
            what = "the replacements of the pods that it is tied to were not Ready"
            self.hindrance = "the pods that it is tied to have none yet"
            # Longer than they wait themselves, so that the one at fault is the one that fails.
            longer = 2 * self.context.limits.ready_timeout.total_seconds()
            self.wait(lambda: affinity_group.has_arrived(self.pod.uid), Outcome.DEFERRED, what, extra=longer)
            self.hindrance = ""

        def may_pass(error: BaseException) -> bool:
            self.hindrance = str(error)
            return (
                isinstance(error, _ShortOfReplicas) or is_transient(error) or has_status(error, 404, 409, 429)
            )

        seconds = self.context.limits.ready_timeout.total_seconds()
        self.deadline = self.context.clock.monotonic() + seconds
        try:
            retrying(self.context.clock, may_pass, seconds)(self._stop_unless_stopped)
        except _ShortOfReplicas as shortage:
            raise MoveEnded(Outcome.DEFERRED, str(shortage)) from None
        except ApiError as error:
            self.refused = is_refusal(error)
            if self.refused:
                raise MoveEnded(Outcome.DEFERRED, error.message) from None
            raise

    def undo(self) -> str:
        if not self.begun:
            return ""
        return take_back(
            self.context.api,
            self.path,
            self.context.limits.withdrawal,
            self.replacement.name if self.replacement else None,
        )

    def watch_workload(self) -> None:
        super().watch_workload()
        workload = self.context.feed.get(self.kind, self.workload.key)
        if workload and any(each.status == "True" for each in workload.status.conditions):
            raise MoveEnded(
                Outcome.NOT_SCHEDULED, f"the {self.owner['kind']} could not create a pod (ReplicaFailure)"
            )

    def old_pod_among(self, replicas: list[Json]) -> Json:
        return next(each for each in replicas if each["metadata"]["uid"] == self.pod.uid)

    def workload_as_controller(self) -> Json:
        return {
            "apiVersion": self.kind.api_version,
            "kind": self.kind.name,
            "name": self.workload.metadata.name,
            "uid": self.workload.metadata.uid,
            "controller": True,
        }

    def is_stopped(self) -> bool:
        """By an earlier attempt whose answer was lost, or by somebody else."""
        return self.is_gone()

    def require_enough_replicas(self) -> None:
        if self.context.draining:
            self.needed = 0  # The old pod has to go, whatever becomes of siblings that are not of our making.
        replicas = self.require_all_available(including=self.replacement, called="the replacement")
        counted_on = {each.uid for each in (self.replacement, *self.beside) if each}
        if not all(is_ready(each) for each in replicas if each["metadata"]["uid"] in counted_on):
            raise _ShortOfReplicas("a replacement was not Ready any more")

    def _await_port(self, port: int) -> None:
        """The time counts from when its containers run, so that a slow image is not taken for a shut port."""
        clock, longest = (
            self.context.clock,
            min(self.context.limits.ready_timeout / 2, _LONGEST_WAIT_FOR_A_PORT),
        )
        self.wait(
            lambda: self.latest_replacement().phase == "Running",
            Outcome.NOT_READY,
            "the replacement was not Ready",
        )
        deadline = clock.monotonic() + longest.total_seconds()

        def is_settled() -> bool:
            return self.latest_replacement().ready or clock.monotonic() >= deadline

        self.wait(is_settled, Outcome.NOT_READY, "the replacement was not Ready")
        if not (pod := self.latest_replacement()).ready and not pod.restarts:
            self.port_stayed_shut = True
            shut = f"the replacement did not listen on port {port} within {format_duration(longest)}"
            raise MoveEnded(Outcome.DEFERRED, f"{shut}, so the next will not wait for that")

    def _stop_unless_stopped(self) -> None:
        if not self.is_stopped():
            self.stop_old_pod()

    def require_all_available(self, *, including: Pod | None, called: str) -> list[Json]:
        """The ReplicaSet's pods. Neither they nor its status count the pod that the workload holds."""
        self.watch_for_trouble()
        workload = self.read_workload()
        self.require_unchanged(workload, Outcome.WORKLOAD_CHANGED)
        replicas, _ = replicas_of(self.context.api, self.pod.namespace, self.owner)
        if not any(including and each["metadata"]["uid"] == including.uid for each in replicas):
            raise MoveEnded(Outcome.WORKLOAD_CHANGED, f"something else removed {called}")
        # The status knows about minReadySeconds, and the pods are fresher.
        ready, counted = sum(map(is_ready, replicas)), sum(map(self.counts_as_ready, replicas))
        available = min(ready, workload.status.available_replicas if workload else 0)
        if available + counted - ready < self.needed:
            raise _ShortOfReplicas("too few of the other replicas were available")
        return replicas

    def _require_undo_permitted(self, pod: Json) -> None:
        """Rehearses the undo. Under OwnerReferencesPermissionEnforcement it needs more than the handover.

        A changed UID makes the reference count as new, as the restored one will.
        """
        rehearsal = marks.with_controller(pod, {**(marks.controller_of(pod) or {}), "uid": str(uuid.uuid4())})
        mark = marks.marked(Mark.HANDED_OVER, MoveRecord(marks.FORMAT))
        patch = {"metadata": {**mark, "ownerReferences": rehearsal}}
        try:
            admitted = retrying(self.context.clock, lambda error: has_status(error, 409), 10)(
                self.context.api.write, "PATCH", self.path, patch, MERGE_PATCH, dryRun="All"
            )
        except ApiError as error:
            if why := denied_patch.why_denied(error):
                raise MoveEnded(Outcome.NOT_PERMITTED, why) from error
            if error.status == 404:
                raise MoveEnded(Outcome.DEFERRED, "the pod is already going") from None
            raise
        # A new image passes validation, and would restart the old pod. The second look rules out a resize.
        if not (
            denied_patch.same_spec(admitted, pod)
            or denied_patch.same_spec(admitted, self.context.api.get(self.path))
        ):
            raise MoveEnded(Outcome.NOT_PERMITTED, denied_patch.SPEC_IS_ALTERED)

    def _hand_over(self, replicas: list[Json]) -> None:
        workload = self.workload_as_controller()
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
            return {"metadata": {**metadata, "ownerReferences": marks.with_controller(pod, workload)}}

        self.context.api.marked_pods.note(self.path)
        if self.context.api.amend(self.path, change) is None:
            raise MoveEnded(Outcome.DEFERRED, "the pod is already going")


def take_back(api: Api, path: str, withdrawal: timedelta, replacement: str | None = None) -> str:
    """Returns a handed-over pod to its ReplicaSet, which then drops the replacement."""
    pod = api.find(path)
    if pod is None or marks.mark_of(pod) != Mark.HANDED_OVER or "deletionTimestamp" in pod["metadata"]:
        return ""
    namespace, record = pod["metadata"]["namespace"], marks.record_of(pod)
    owner = marks.recorded_owner(pod)
    replicas, wanted = replicas_of(api, namespace, owner)
    newcomers = [each for each in _newest_first(replicas) if each["metadata"]["name"] not in record.siblings]
    surplus = min(newcomers, key=lambda each: each["metadata"]["name"] != replacement, default=None)
    leaving = surplus if len(replicas) >= wanted else None
    if leaving:
        gate.release(api, marks.path_of(kinds.POD, leaving))
        marks.mark_first_to_go(api, marks.path_of(kinds.POD, leaving), leaving["metadata"]["uid"])

    def restore(current: Json) -> Json | None:
        if marks.mark_of(current) != Mark.HANDED_OVER:
            return None
        return {"metadata": {**marks.unmarked(), "ownerReferences": marks.with_controller(current, owner)}}

    # Beside an unready pod, the ReplicaSet drops that one, and a replacement that serves should stay.
    is_sure_to_go = leaving and all(map(is_ready, (pod, *replicas)))
    with (
        withdrawn(api, marks.path_of(kinds.POD, leaving), leaving["metadata"]["uid"], withdrawal)
        if leaving and is_sure_to_go
        else nullcontext()
    ):
        api.amend(path, restore)
    wait_for_no_surplus(api, namespace, owner)
    if surplus:
        marks.unmark_first_to_go(api, marks.path_of(kinds.POD, surplus))
    kept = api.find(path)
    return (
        "undone, and the old pod stays" if kept and marks.is_active(kept) else "undone, but the old pod went"
    )


def _newest_first(pods: list[Json]) -> list[Json]:
    return sorted(pods, key=lambda pod: pod["metadata"]["creationTimestamp"], reverse=True)
