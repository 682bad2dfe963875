"""What a move writes on a pod, in the same write as the step itself, so that any process can undo it."""

from enum import StrEnum

import msgspec

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds

FORMAT = 1
LOWEST_COST = -(2**31) + 1


class Mark(StrEnum):
    """The values of the move annotation, and of the label."""

    HANDED_OVER = "handed-over"
    FIRST_TO_GO = "first-to-go"
    GATED = "gated"
    CREATED = "created"
    SCALED_DOWN = "scaled-down"


class UnreadableRecord(RebalancerError):
    pass


class MoveRecord(msgspec.Struct, rename="camel", omit_defaults=True):
    version: int
    owner: Json | None = None
    """The reference to the ReplicaSet, while the workload stands in for it as the pod's controller."""
    siblings: list[str] = []
    """The newest replicas before the Surge, by name: the replacement is not among them."""
    deletion_cost: str | None = None
    """The cost that the pod had before ours."""
    replaces: str | None = None
    """On a pod that we created: the old pod's UID."""


def path_of(kind: kinds.Resource, item: Json) -> str:
    return kind.path(item["metadata"]["namespace"], item["metadata"]["name"])


def title_of(kind: kinds.Resource, item: Json) -> str:
    return f"{kind.name} {item['metadata']['namespace']}/{item['metadata']['name']}"


def mark_of(item: Json) -> str | None:
    return names.mark_in(item["metadata"].get("labels", {}), item["metadata"].get("annotations", {}))


def is_active(pod: Json) -> bool:
    finished = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return not finished and "deletionTimestamp" not in pod["metadata"]


def controller_of(item: Json) -> Json | None:
    return next(
        (each for each in item["metadata"].get("ownerReferences", ()) if each.get("controller")), None
    )


def with_controller(pod: Json, controller: Json) -> list[Json]:
    others = [each for each in pod["metadata"].get("ownerReferences", ()) if not each.get("controller")]
    return [controller, *others]


def record_of(pod: Json) -> MoveRecord:
    try:
        record = msgspec.json.decode(
            pod["metadata"].get("annotations", {}).get(names.MOVE_RECORD, ""), type=MoveRecord
        )
    except msgspec.DecodeError as error:
        raise UnreadableRecord(
            f"{title_of(kinds.POD, pod)} has a damaged {names.MOVE_RECORD}: {error}"
        ) from None
    if record.version != FORMAT:
        raise UnreadableRecord(
            f"{title_of(kinds.POD, pod)} has a record of format {record.version}; use a newer release"
        )
    return record


def recorded_owner(pod: Json) -> Json:
    owner = record_of(pod).owner
    if owner is None or not {"kind", "name", "uid"} <= owner.keys():
        raise UnreadableRecord(f"{title_of(kinds.POD, pod)} has a record that names no owner")
    return owner


def marked(mark: Mark, record: MoveRecord) -> Json:
    """Metadata for a merge patch. Recovery finds it only if the pod is in `api.marked_pods`."""
    text = msgspec.json.encode(record).decode()
    annotations = {names.MOVE_MARK: names.MARK_FORMAT + mark.value, names.MOVE_RECORD: text}
    return {**unmarked(), "annotations": annotations}


def unmarked() -> Json:
    """Also drops the label that an earlier release may have left."""
    return {
        "labels": {names.MOVE_LABEL: None},
        "annotations": {names.MOVE_MARK: None, names.MOVE_RECORD: None},
    }


def first_to_go(pod: Json) -> Json:
    """Metadata for a merge patch."""
    previous = pod["metadata"].get("annotations", {}).get(names.DELETION_COST)
    metadata = marked(Mark.FIRST_TO_GO, MoveRecord(FORMAT, deletion_cost=previous))
    metadata["annotations"][names.DELETION_COST] = str(LOWEST_COST)
    return metadata


def mark_first_to_go(api: Api, path: str, uid: str) -> bool:
    """Makes a pod the one that its ReplicaSet deletes at the next surplus."""

    def change(pod: Json) -> Json | None:
        if pod["metadata"]["uid"] != uid or mark_of(pod) or not is_active(pod):
            return None
        return {"metadata": first_to_go(pod)}

    api.marked_pods.note(path)
    pod = api.amend(path, change)
    return pod is not None and mark_of(pod) == Mark.FIRST_TO_GO


def unmark_first_to_go(api: Api, path: str) -> None:
    def change(pod: Json) -> Json | None:
        if mark_of(pod) != Mark.FIRST_TO_GO or "deletionTimestamp" in pod["metadata"]:
            return None
        metadata, previous = unmarked(), record_of(pod).deletion_cost
        if pod["metadata"]["annotations"].get(names.DELETION_COST) == str(LOWEST_COST):
            metadata["annotations"][names.DELETION_COST] = previous
        return {"metadata": metadata}

    api.amend(path, change)
