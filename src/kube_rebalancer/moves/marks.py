"""What a move writes on a pod, in the same write as the step itself, so that any process can undo it."""

from enum import StrEnum

import msgspec

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError

FORMAT = 1
_LOWEST_COST = str(-(2**31) + 1)


class Mark(StrEnum):
    """The values of the move label."""

    HANDED_OVER = "handed-over"
    FIRST_TO_GO = "first-to-go"
    GATED = "gated"
    SCALED_DOWN = "scaled-down"


class UnreadableRecord(RebalancerError):
    pass


class MoveRecord(msgspec.Struct, rename="camel", omit_defaults=True):
    version: int
    owner: Json | None = None
    """The controller reference that a Surge replaced."""
    siblings: list[str] = []
    """The newest replicas before the Surge, by name: the replacement is not among them."""
    deletion_cost: str | None = None
    """The cost that the pod had before ours."""


def path_of(kind: kinds.Resource, item: Json) -> str:
    return kind.path(item["metadata"]["namespace"], item["metadata"]["name"])


def title_of(kind: kinds.Resource, item: Json) -> str:
    return f"{kind.name} {item['metadata']['namespace']}/{item['metadata']['name']}"


def mark_of(item: Json) -> str | None:
    mark: str | None = item["metadata"].get("labels", {}).get(names.MOVE_LABEL)
    return mark


def is_active(pod: Json) -> bool:
    finished = pod.get("status", {}).get("phase") in ("Succeeded", "Failed")
    return not finished and "deletionTimestamp" not in pod["metadata"]


def controller_of(item: Json) -> Json | None:
    return next(
        (each for each in item["metadata"].get("ownerReferences", ()) if each.get("controller")), None
    )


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


def marked(mark: Mark, record: MoveRecord) -> Json:
    """Metadata for a merge patch."""
    text = msgspec.json.encode(record).decode()
    return {"labels": {names.MOVE_LABEL: mark.value}, "annotations": {names.MOVE_RECORD: text}}


def unmarked() -> Json:
    return {"labels": {names.MOVE_LABEL: None}, "annotations": {names.MOVE_RECORD: None}}


def mark_first_to_go(api: Api, path: str, uid: str) -> bool:
    """Makes a pod the one that its ReplicaSet deletes at the next surplus."""

    def change(pod: Json) -> Json | None:
        if pod["metadata"]["uid"] != uid or mark_of(pod) or not is_active(pod):
            return None
        previous = pod["metadata"].get("annotations", {}).get(names.DELETION_COST)
        metadata = marked(Mark.FIRST_TO_GO, MoveRecord(FORMAT, deletion_cost=previous))
        metadata["annotations"][names.DELETION_COST] = _LOWEST_COST
        return {"metadata": metadata}

    pod = api.amend(path, change)
    return pod is not None and mark_of(pod) == Mark.FIRST_TO_GO


def unmark_first_to_go(api: Api, path: str) -> None:
    def change(pod: Json) -> Json | None:
        if mark_of(pod) != Mark.FIRST_TO_GO or "deletionTimestamp" in pod["metadata"]:
            return None
        metadata, previous = unmarked(), record_of(pod).deletion_cost
        if pod["metadata"]["annotations"].get(names.DELETION_COST) == _LOWEST_COST:
            metadata["annotations"][names.DELETION_COST] = previous
        return {"metadata": metadata}

    api.amend(path, change)
