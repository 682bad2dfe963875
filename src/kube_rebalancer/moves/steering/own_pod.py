"""A replacement that we create ourselves: its manifest, how admission treats it, and its removal."""

import json
import re
import secrets
from datetime import timedelta
from functools import partial

from kube_rebalancer.cluster.client.api import Api, ApiError, has_status
from kube_rebalancer.cluster.client.retry import retrying
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.values.quantity import CPU, MEMORY
from kube_rebalancer.moves import marks
from kube_rebalancer.moves.marks import Mark, MoveRecord
from kube_rebalancer.moves.move import eviction_of
from kube_rebalancer.moves.replica_set import is_ready, replicas_of, wait_for_no_surplus
from kube_rebalancer.moves.steering import gate, startup_probe
from kube_rebalancer.moves.withdrawal import withdrawn

# A name as the API server would generate it.
_LONGEST_PREFIX = 58
_SUFFIX_LENGTH = 5
_SUFFIX_LETTERS = "bcdfghjklmnpqrstvwxz2456789"
_TOKEN_VOLUME = re.compile(r"kube-api-access-[a-z0-9]{5}")
_CONFLICT_SECONDS = 10
_RESIZABLE = (CPU, MEMORY)
# A running pod has gained or lost these since it was admitted, or has them from an older service account.
_CHANGE_WITH_TIME = (
    "annotations",
    "finalizers",
    "resources",
    "nodeName",
    "schedulingGates",
    "ephemeralContainers",
    "activeDeadlineSeconds",
    "imagePullSecrets",
)
TWIN_REFUSED = "its dry run with the ReplicaSet as owner is refused, so the two pods cannot be compared"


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


def twin_of(wanted: Json, replica_set: Json) -> Json:
    """The same pod, but controlled by the ReplicaSet. Only for a dry run.

    It does not block its owner's deletion, for which OwnerReferencesPermissionEnforcement asks a right.
    """
    owner = {
        "apiVersion": kinds.REPLICA_SET.api_version,
        "kind": kinds.REPLICA_SET.name,
        "name": replica_set["metadata"]["name"],
        "uid": replica_set["metadata"]["uid"],
        "controller": True,
    }
    return wanted | {"metadata": wanted["metadata"] | {"ownerReferences": [owner]}}


def dry_run(api: Api, wanted: Json) -> Json:
    return api.write("POST", kinds.POD.path(wanted["metadata"]["namespace"]), wanted, dryRun="All")


def create(api: Api, wanted: Json) -> Json:
    api.marked_pods.note(marks.path_of(kinds.POD, wanted))
    try:
        return api.write("POST", kinds.POD.path(wanted["metadata"]["namespace"]), wanted)
    except ApiError as error:
        found = api.find(marks.path_of(kinds.POD, wanted)) if error.status == 409 else None
        if found and marks.mark_of(found) == Mark.CREATED:
            return found
        raise


def is_over_quota(error: ApiError) -> bool:
    return error.status == 403 and "exceeded quota" in error.message


def difference(ours: Json, *, twin: Json, siblings: list[Json], template: Json) -> str | None:
    """Why our pod is no true replica. Admission may go by its owner, which the admitted twin shows,
    or by who asks, which only the siblings can show.
    """
    if gate.ungating(ours) is None or marks.mark_of(ours) != Mark.CREATED:
        return "admission removes the gate or the mark from a pod that we create"
    # A running pod's other labels may have been added or changed by anyone.
    stated = template.get("metadata", {}).get("labels", {})
    added = [key for key, value in ours["metadata"].get("labels", {}).items() if stated.get(key) != value]
    mine = _lasting_traits(ours, added)
    differences = {
        "its siblings": min((_differing(mine, _lasting_traits(each, added)) for each in siblings), key=len),
        "one that its ReplicaSet owns": _differing(_traits(ours), _traits(twin)),
    }
    for other, fields in differences.items():
        if fields:
            return f"a pod that we create would differ from {other} in its {' and '.join(fields)}"
    return None


def _differing(one: Json, other: Json) -> list[str]:
    """In words, and without the values, which may be secrets."""
    keys = sorted(key for key in one.keys() | other.keys() if one.get(key) != other.get(key))
    return [re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower() for key in keys]


def _traits(pod: Json) -> Json:
    """A copy of the whole pod but for its identity, with all its resources under one key."""
    metadata = {key: pod["metadata"].get(key) for key in ("labels", "annotations", "finalizers")}
    traits: Json = json.loads(_TOKEN_VOLUME.sub("token", json.dumps(pod["spec"] | metadata)))
    traits.pop("serviceAccount", None)  # An alias of serviceAccountName.
    containers = (*traits["containers"], *traits.get("initContainers", ()))
    for each in containers:
        startup_probe.remove_ours(each)
    sizes = {each["name"]: each.pop("resources", {}) for each in containers}
    sizes[""] = traits.pop("resources", {})
    traits["resources"] = {
        (name, bound, resource): amount
        for name, resources in sizes.items()
        for bound in ("requests", "limits")
        for resource, amount in resources.get(bound, {}).items()
    }
    traits["containerClaims"] = {name: each["claims"] for name, each in sizes.items() if "claims" in each}
    return traits


def _lasting_traits(pod: Json, labels: list[str]) -> Json:
    """Those in which a new pod and one that has run for long are alike."""
    traits = _traits(pod)
    traits["labels"] = {key: (traits["labels"] or {}).get(key) for key in labels}
    traits["otherResources"] = {
        key: amount for key, amount in traits["resources"].items() if key[-1] not in _RESIZABLE
    }
    for constraint in traits.get("topologySpreadConstraints", ()):
        if constraint.get("matchLabelKeys"):  # Only from Kubernetes 1.34 are they merged into the selector.
            constraint.pop("labelSelector", None)
    return {key: value for key, value in traits.items() if key not in _CHANGE_WITH_TIME}


def hand_over(api: Api, path: str, *, first_to_go: bool = False) -> Json | None:
    """Gives our pod to the ReplicaSet, which then has one too many."""

    def change(pod: Json) -> Json | None:
        if marks.mark_of(pod) != Mark.CREATED or "deletionTimestamp" in pod["metadata"]:
            return None
        metadata = marks.first_to_go(pod) if first_to_go else marks.unmarked()
        metadata["ownerReferences"] = marks.with_controller(pod, marks.recorded_owner(pod))
        return {"metadata": metadata, **(gate.ungating(pod) or {})}

    api.marked_pods.note(path)
    return api.amend(path, change)


def remove(api: Api, path: str, withdrawal: timedelta) -> bool:
    """Removes a pod of ours that was not handed over, if there is one. It needs no `delete` on pods."""
    return retrying(api.clock, lambda error: has_status(error, 404, 409), _CONFLICT_SECONDS)(
        _remove, api, path, withdrawal
    )


def _remove(api: Api, path: str, withdrawal: timedelta) -> bool:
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
    if (old is None and is_ready(pod)) or not _evict(api, pod, withdrawal):
        hand_over(api, path, first_to_go=True)
        wait_for_no_surplus(api, namespace, owner)
        marks.unmark_first_to_go(api, path)
    return True


def _evict(api: Api, pod: Json, withdrawal: timedelta) -> bool:
    """Only as it was read: a hand-over whose answer was lost may still arrive."""
    path = marks.path_of(kinds.POD, pod)

    def evict(seen: Json, *, dry_run: bool = False) -> None:
        metadata = seen["metadata"]
        same = {key: metadata[key] for key in (("uid",) if dry_run else ("uid", "resourceVersion"))}
        eviction = eviction_of(metadata["namespace"], metadata["name"], same, dry_run=dry_run)
        api.impatient().write("POST", f"{path}/eviction", eviction)

    ask = partial(evict, pod, dry_run=True)
    try:
        with withdrawn(api, path, pod["metadata"]["uid"], withdrawal, ask_budgets=ask) as out:
            evict(out if out and marks.mark_of(out) == Mark.CREATED else pod)
    except RebalancerError as error:
        if has_status(error, 404, 409):
            raise
        return False
    return True
