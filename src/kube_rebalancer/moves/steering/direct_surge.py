"""Steering with no webhook: we create the replacement, and give it to the ReplicaSet once it serves."""

from collections.abc import Iterator
from contextlib import contextmanager

from kube_rebalancer.cluster.client.api import Api, ApiError, has_status, is_transient
from kube_rebalancer.cluster.client.retry import poll_until, retrying
from kube_rebalancer.cluster.permissions import TO_CREATE_PODS, TO_NOMINATE
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import ReplicaOwner
from kube_rebalancer.moves import marks
from kube_rebalancer.moves.marks import Mark
from kube_rebalancer.moves.move import MoveContext
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.replica_set import (
    find_controller,
    is_ready,
    owner_of,
    replicas_of,
    wait_for_no_surplus,
)
from kube_rebalancer.moves.steering import gate, own_pod
from kube_rebalancer.moves.steering.method import Steering
from kube_rebalancer.moves.surge import Surge

_WATCHED_SECONDS = 2
_PATIENCE = 60
_REFUSALS = (400, 403, 422)
_REFUSED = "a pod that we create is refused"


class DirectSteering(Steering):
    permissions = (TO_CREATE_PODS, TO_NOMINATE)

    def surge(self, context: MoveContext, pod: Pod, workload: ReplicaOwner, aim: str) -> Surge:
        return DirectSurge(context, pod, workload, aim)

    def objection(self, api: Api, pod: Pod) -> str | None:
        """Dry-runs the replacement and its twin. What changed since the snapshot is left to the move."""
        owner = owner_of(pod)
        replica_set = find_controller(api, pod.namespace, owner)
        workload = replica_set and marks.controller_of(replica_set)
        replicas, _ = replicas_of(api, pod.namespace, owner)
        if not (replica_set and workload and replicas):
            return None
        wanted = own_pod.manifest(replica_set, workload | {"blockOwnerDeletion": None}, replicas[0])
        admitted = []
        for each, refused in (
            (wanted, _REFUSED),
            (own_pod.twin_of(wanted, replica_set), own_pod.TWIN_REFUSED),
        ):
            try:
                admitted.append(
                    retrying(api.clock, _may_pass, _PATIENCE)(own_pod.dry_run, api.impatient(), each)
                )
            except ApiError as error:
                if error.status == 401 or _may_pass(error):
                    raise
                return None if own_pod.is_over_quota(error) else f"{refused}: {error.message}"
        ours, twin = admitted
        return own_pod.difference(
            ours, twin=twin, siblings=replicas, template=replica_set["spec"]["template"]
        )


class DirectSurge(Surge):
    steered = True
    needs_every_sibling = True
    _own_name = ""

    def start_replacement(self, replicas: list[Json]) -> None:
        api = self.context.api
        replica_set = find_controller(api, self.pod.namespace, self.owner)
        if replica_set is None:
            raise MoveEnded(Outcome.DEFERRED, f"the {self.owner['kind']} was deleted")
        self._require_first_to_go(replicas)
        wanted = own_pod.manifest(replica_set, self.workload_as_controller(), self.old_pod_among(replicas))
        if probe := self.choose_probe(replica_set):
            self.probe, wanted["spec"] = probe, probe.added_to(wanted["spec"])
        # First, since our pod will take the name, and perhaps the last of a quota.
        with _ending_if_refused(own_pod.TWIN_REFUSED):
            twin = own_pod.dry_run(api, own_pod.twin_of(wanted, replica_set))
        self._own_name, self.begun = wanted["metadata"]["name"], True
        with _ending_if_refused(_REFUSED):
            created = own_pod.create(api, wanted)
        # A webhook may treat a dry run differently. Behind its gate, the pod has not run.
        template = replica_set["spec"]["template"]
        if why := own_pod.difference(created, twin=twin, siblings=replicas, template=template):
            raise MoveEnded(Outcome.NOT_PERMITTED, why)
        gate.nominate(api, self._own_path, self.aim)
        api.amend(self._own_path, gate.ungating)
        self.await_creation()

    def newcomers(self) -> list[Pod]:
        held = self.context.feed.owned_by(self.workload.metadata.uid)
        return [pod for pod in held if pod.name == self._own_name]

    def finish(self) -> None:
        super().finish()
        api, feed = self.context.api, self.context.feed

        def seen_going() -> bool:
            old = feed.latest(self.pod)
            return old is None or not old.active

        if poll_until(self.context.clock, seen_going, _WATCHED_SECONDS):
            return
        settled = wait_for_no_surplus(api, self.pod.namespace, self.owner)
        if not self.is_gone():
            self.require_unchanged(self.read_workload(), Outcome.WORKLOAD_CHANGED)
            went = "another pod" if settled else "no pod"
            raise MoveEnded(Outcome.WRONG_POD, f"the {self.owner['kind']} removed {went}")

    def is_stopped(self) -> bool:
        return marks.mark_of(self._read_own_pod()) != Mark.CREATED

    def require_enough_replicas(self) -> None:
        self.require_all_available(including=self.pod, called="the old pod")

    def single_out(self) -> None:
        if not self.make_first_to_go():
            raise MoveEnded(Outcome.WORKLOAD_CHANGED, "something else removed the old pod")

    def remove(self) -> None:
        """A ReplicaSet drops an unready pod before a cheap one, so we look once more."""
        self._require_first_to_go(self.require_all_available(including=self.pod, called="the old pod"))
        if not is_ready(self._read_own_pod()):
            raise MoveEnded(Outcome.NOT_READY, "the replacement stopped being Ready")
        self.require_still_withdrawn()
        handed = own_pod.hand_over(self.context.api, self._own_path)
        if handed is None or not marks.is_active(handed):
            raise MoveEnded(Outcome.WORKLOAD_CHANGED, "something else removed the replacement")

    def undo(self) -> str:
        if not self.begun:
            return ""
        api = self.context.api
        removed = own_pod.remove(api, self._own_path, self.context.limits.withdrawal)
        if not removed:
            wait_for_no_surplus(api, self.pod.namespace, self.owner)
        marks.unmark_first_to_go(api, self.path)
        if not removed:
            return ""
        return "undone, but the old pod went" if self.is_gone() else "undone, and the old pod stays"

    @property
    def _own_path(self) -> str:
        return kinds.POD.path(self.pod.namespace, self._own_name)

    def _read_own_pod(self) -> Json:
        pod = self.context.api.find(self._own_path)
        if pod is None or not marks.is_active(pod):
            raise MoveEnded(Outcome.WORKLOAD_CHANGED, "something else removed the replacement")
        return pod

    def _require_first_to_go(self, replicas: list[Json]) -> None:
        for each in replicas:
            metadata = each["metadata"]
            cost = int(metadata.get("annotations", {}).get(names.DELETION_COST, 0))
            if cost <= marks.LOWEST_COST and metadata["uid"] != self.pod.uid:
                raise MoveEnded(Outcome.DEFERRED, f"{metadata['name']} has the lowest deletion cost already")


def _may_pass(error: BaseException) -> bool:
    """A webhook that fails gives a 500, and is not worth a long wait for each workload."""
    return is_transient(error) and not has_status(error, 500)


@contextmanager
def _ending_if_refused(words: str) -> Iterator[None]:
    try:
        yield
    except ApiError as error:
        if own_pod.is_over_quota(error):
            raise MoveEnded(Outcome.DEFERRED, error.message) from None
        if error.status in _REFUSALS:
            raise MoveEnded(Outcome.NOT_PERMITTED, f"{words}: {error.message}") from None
        raise
