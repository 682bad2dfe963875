"""Finds what interrupted moves left behind, from the cluster alone, and undoes it."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import Api, ApiError
from kube_rebalancer.cluster.snapshot_reader import is_served
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Document, Json, Record
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Limits, Strategy
from kube_rebalancer.moves import marks
from kube_rebalancer.moves.marked_pods import marked_pods
from kube_rebalancer.moves.marks import Mark, UnreadableRecord
from kube_rebalancer.moves.replica_set import wait_for_no_surplus
from kube_rebalancer.moves.scale_cycle import count_to_restore, restore_count
from kube_rebalancer.moves.steering import gate, own_pod
from kube_rebalancer.moves.surge import take_back
from kube_rebalancer.workloads import catalog


class Leftover(Record):
    kind: str
    namespace: str
    name: str
    action: str
    error: str = ""


class Recovery(Document):
    dry_run: bool
    leftovers: list[Leftover]

    @property
    def errors(self) -> list[str]:
        return [leftover.error for leftover in self.leftovers if leftover.error]


class _Remedy(NamedTuple):
    action: str
    apply: Callable[[], object]


# Counts first, since capacity is missing. Costs after handovers, since undoing those relies on them.
_ORDER: list[str | None] = [Mark.SCALED_DOWN, Mark.GATED, Mark.HANDED_OVER, Mark.FIRST_TO_GO, Mark.CREATED]


def recover(api: Api, *, dry_run: bool = False) -> Recovery:
    """The caller holds the Lease, and has no move in flight. One bad leftover does not hold up the rest."""
    found: list[tuple[kinds.Resource, Json]] = [
        (kind, item)
        for kind in catalog.api_kinds(Strategy.SCALE_CYCLE)
        if not kind.custom or is_served(api, kind)
        for item in api.items(kind.path(), labelSelector=names.MOVE_LABEL)
    ]
    found += [(kinds.POD, pod) for pod in marked_pods(api)]
    found = [(kind, item) for kind, item in found if "deletionTimestamp" not in item["metadata"]]
    found.sort(key=lambda entry: _ORDER.index(mark) if (mark := marks.mark_of(entry[1])) in _ORDER else -1)
    leftovers = []
    for kind, item in found:
        leftover = Leftover(kind.name, item["metadata"]["namespace"], item["metadata"]["name"], "leave it")
        try:
            leftover.action, apply = _remedy(api, kind, item)
            if not dry_run:
                apply()
        except (UnreadableRecord, ApiError) as error:
            leftover.error = str(error)
        leftovers.append(leftover)
    return Recovery(dry_run, leftovers)


def _remedy(api: Api, kind: kinds.Resource, item: Json) -> _Remedy:
    path = marks.path_of(kind, item)
    match kind.name, marks.mark_of(item):
        case _, Mark.SCALED_DOWN if kind is not kinds.POD:
            count = count_to_restore(kind, item)
            action = "keep the count that someone else set" if count is None else f"scale back to {count}"
            return _Remedy(action, partial(restore_count, api, kind, path))
        case "Pod", Mark.GATED:
            return _Remedy("remove the scheduling gate", partial(gate.release, api, path))
        case "Pod", Mark.HANDED_OVER:
            marks.record_of(item)
            return _Remedy("return it to its ReplicaSet", partial(take_back, api, path, Limits().withdrawal))
        case "Pod", Mark.CREATED:
            marks.recorded_owner(item)
            return _Remedy("remove the replacement", partial(own_pod.remove, api, path, Limits().withdrawal))
        case "Pod", Mark.FIRST_TO_GO:
            marks.record_of(item)
            return _Remedy("restore its deletion cost", partial(_restore_cost, api, item))
    raise UnreadableRecord(
        f"{marks.title_of(kind, item)} has a {names.MOVE_LABEL} mark that this release does not know"
    )


def _restore_cost(api: Api, pod: Json) -> None:
    if owner := marks.controller_of(pod):
        wait_for_no_surplus(api, pod["metadata"]["namespace"], owner)
    marks.unmark_first_to_go(api, marks.path_of(kinds.POD, pod))
