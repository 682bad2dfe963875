"""A replacement that we create ourselves: its manifest, how admission treats it, and its removal."""

import secrets

from kube_rebalancer.cluster.api import Api, ApiError, has_status
from kube_rebalancer.cluster.patience import retrying
from kube_rebalancer.model import kinds
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.moves import gate, marks
from kube_rebalancer.moves.marks import Mark, MoveRecord
from kube_rebalancer.moves.move import eviction_of
from kube_rebalancer.moves.replica_set import is_ready, replicas_of, wait_for_no_surplus

# A name as the API server would generate it.
_LONGEST_PREFIX = 58
_SUFFIX_LENGTH = 5
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_TOKEN_VOLUME = "kube-api-access-"
_CONFLICT_SECONDS = 10
_MUST_BE_ALIKE = {
    "securityContext": "security context",
    "serviceAccountName": "service account",
    "containers": "containers",
    "initContainers": "init containers",
    "runtimeClassName": "runtime class",
    "schedulerName": "scheduler",
    "nodeSelector": "node selector",
}


def manifest(replica_set: Json, workload: Json, old: Json) -> Json:
    """The ReplicaSet's next pod, but gated, and controlled by `workload` so that the ReplicaSet ignores it.

    We choose the name, so that a request whose answer was lost can be repeated without making two pods.
    """
    template, prefix = replica_set["spec"]["template"], f"{replica_set['metadata']['name']}-"
    given = template.get("metadata", {})
    record = MoveRecord(marks.FORMAT, owner=marks.controller_of(old), replaces=old["metadata"]["uid"])
    ours = marks.marked(Mark.CREATED, record)
    suffix = "".join(secrets.choice(_SUFFIX_LETTERS) for _ in range(_SUFFIX_LENGTH))
    return {
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {
            "namespace": replica_set["metadata"]["namespace"],
            "name": prefix[:_LONGEST_PREFIX] + suffix,
            "generateName": prefix,
            "labels": given.get("labels", {}),
            "annotations": given.get("annotations", {}) | ours["annotations"],
            "finalizers": given.get("finalizers", []),
            "ownerReferences": [workload],
        },
        "spec": template["spec"]
        | {"schedulingGates": [*template["spec"].get("schedulingGates", ()), gate.GATE]},
    }


def create(api: Api, wanted: Json) -> Json:
    api.trail.note(marks.path_of(kinds.POD, wanted))
    try:
        return api.write("POST", kinds.POD.path(wanted["metadata"]["namespace"]), wanted)
    except ApiError as error:
        found = api.find(marks.path_of(kinds.POD, wanted)) if error.status == 409 else None
        if found and marks.mark_of(found) == Mark.CREATED:
            return found
        raise


def is_over_quota(error: ApiError) -> bool:
    return error.status == 403 and "exceeded quota" in error.message


def difference(ours: Json, siblings: list[Json]) -> str | None:
    """Admission runs as us, and some of it decides by who asks. Then our pod is no true replica."""
    if gate.ungating(ours) is None or marks.mark_of(ours) != Mark.CREATED:
        return "admission removes the gate or the mark from a pod that we create"
    mine = _traits(ours)
    differing = min(
        ([what for what, value in _traits(each).items() if value != mine[what]] for each in siblings), key=len
    )
    if not differing:
        return None
    return f"a pod that we create would differ from its siblings in its {' and '.join(differing)}"


def _traits(pod: Json) -> Json:
    spec = pod["spec"]
    lists = {
        key: [_comparable(each) for each in spec.get(key, ())] for key in ("containers", "initContainers")
    }
    return {what: (spec | lists).get(key) for key, what in _MUST_BE_ALIKE.items()}


def _comparable(container: Json) -> Json:
    """Resources may be resized pod by pod, and the token's volume is named anew for each."""
    mounts = [
        each | {"name": _TOKEN_VOLUME} if each["name"].startswith(_TOKEN_VOLUME) else each
        for each in container.get("volumeMounts", ())
    ]
    return container | {"resources": None, "volumeMounts": mounts}


def hand_over(api: Api, path: str, *, first_to_go: bool = False) -> Json | None:
    """Gives our pod to the ReplicaSet, which then has one too many."""

    def change(pod: Json) -> Json | None:
        if marks.mark_of(pod) != Mark.CREATED or "deletionTimestamp" in pod["metadata"]:
            return None
        metadata = marks.first_to_go(pod) if first_to_go else marks.unmarked()
        metadata["ownerReferences"] = marks.with_controller(pod, marks.recorded_owner(pod))
        return {"metadata": metadata, **(gate.ungating(pod) or {})}

    api.trail.note(path)
    return api.amend(path, change)


def withdraw(api: Api, path: str) -> bool:
    """Removes a pod of ours that was not handed over, if there is one. It needs no `delete` on pods."""
    return retrying(api.clock, lambda error: has_status(error, 404, 409), _CONFLICT_SECONDS)(
        _withdraw, api, path
    )


def _withdraw(api: Api, path: str) -> bool:
    pod = api.find(path)
    if pod is None or marks.mark_of(pod) != Mark.CREATED or "deletionTimestamp" in pod["metadata"]:
        return False
    namespace, owner, old_uid = (
        pod["metadata"]["namespace"],
        marks.recorded_owner(pod),
        marks.record_of(pod).replaces,
    )
    old = next(
        (each for each in replicas_of(api, namespace, owner)[0] if each["metadata"]["uid"] == old_uid), None
    )
    if old:
        marks.unmark_first_to_go(api, marks.path_of(kinds.POD, old))
    # With the old pod gone, ours may be all that keeps the workload whole.
    if (old is None and is_ready(pod)) or not _evict(api, pod):
        hand_over(api, path, first_to_go=True)
        wait_for_no_surplus(api, namespace, owner)
        marks.unmark_first_to_go(api, path)
    return True


def _evict(api: Api, pod: Json) -> bool:
    """Only as it was read: a hand-over whose answer was lost may still arrive."""
    metadata = pod["metadata"]
    eviction = eviction_of(
        metadata["namespace"], metadata["name"], {key: metadata[key] for key in ("uid", "resourceVersion")}
    )
    try:
        api.impatient().write("POST", f"{marks.path_of(kinds.POD, pod)}/eviction", eviction)
    except RebalancerError as error:
        if has_status(error, 404, 409):
            raise
        return False
    return True
