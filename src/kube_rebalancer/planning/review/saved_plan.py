"""What is read back from the output of `plan`, and the checks that it is whole and is for this cluster."""

from typing import Annotated

import msgspec

from kube_rebalancer.model import names
from kube_rebalancer.model.base import Record
from kube_rebalancer.model.decoding import decode
from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.output.plan import PLAN_FORMAT, Plan, PlannedMove, plan_id

_HOW = "save it with `kube-rebalancer plan -o json`"


class _Head(Record):
    api_version: str = ""
    kind: str = ""
    format_version: Annotated[int, msgspec.Meta(ge=1)] | None = None


class SavedPlan(Record):
    """The rest of the file is for people, so a later release may add to it as it likes."""

    id: str
    cluster: str
    steering: bool
    move_count: int
    moves: list[PlannedMove]


def parse_saved_plan(data: msgspec.Raw, name: str) -> SavedPlan:
    try:
        _check_head(data)
        plan = decode(data, SavedPlan)
    except (InputError, msgspec.DecodeError) as error:
        raise InputError(f"{name}: {str(error).replace('`$.', '`')}") from None
    except RecursionError:
        raise InputError(f"{name}: nested too deeply") from None
    if len(plan.moves) != plan.move_count:
        found = f"it holds {len(plan.moves)} of its {plan.move_count} moves"
        raise InputError(f"{name}: {found}, so it is cut short or was edited")
    if plan_id(plan.moves) != plan.id or len({move.uid for move in plan.moves}) < len(plan.moves):
        raise InputError(
            f"{name}: its moves are not those of plan {quoted(plan.id)}, so it is damaged or was edited"
        )
    return plan


def _check_head(data: msgspec.Raw) -> None:
    if bytes(memoryview(data)[:1]) != b"{":
        raise InputError(f"not a plan; {_HOW}")
    head = decode(data, _Head)
    if head.kind != Plan.__name__:
        raise InputError(
            f"not a plan, as its `kind` is {quoted(head.kind) if head.kind else 'missing'}; {_HOW}"
        )
    if head.api_version.partition("/")[0] != names.GROUP:
        raise InputError(f"not a plan of ours, as its `apiVersion` is not {names.API_VERSION}; {_HOW}")
    if head.format_version is None:
        raise InputError(
            f"it has no formatVersion: it is cut short, or its release named no pod's UID; {_HOW}"
        )
    if head.format_version > PLAN_FORMAT:
        raise InputError(f"it has format {head.format_version}, which needs a newer release")


def check_cluster(plan: SavedPlan, snapshot: Snapshot, name: str) -> None:
    """A plan from a dump with no Namespaces names no cluster. Then one of its pods must be here."""
    here = snapshot.cluster_id()
    if plan.cluster and here:
        if plan.cluster != here:
            raise InputError(
                f"{name} is a plan for another cluster: its kube-system has the UID {quoted(plan.cluster)}, "
                f"and this one's has {quoted(here)}"
            )
    elif plan.moves and {move.uid for move in plan.moves}.isdisjoint(
        pod.uid for pod in snapshot.pods.values()
    ):
        raise InputError(f"{name} names no cluster, and none of its pods is in this one")
