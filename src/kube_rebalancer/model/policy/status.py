"""A policy's status. The operator writes this type and the CRD is generated from it, so nothing is pruned."""

from typing import Annotated, Literal

from msgspec import Meta

from kube_rebalancer.model.base import Instant, Json, Part

Truth = Literal["True", "False", "Unknown"]
_BY_TYPE = Meta(extra_json_schema={"x-kubernetes-list-type": "map", "x-kubernetes-list-map-keys": ["type"]})


class PolicyCondition(Part):
    type: str
    status: Truth
    reason: str
    message: str
    last_transition_time: Instant
    observed_generation: int | None = None


class PolicyStatus(Part):
    observed_generation: int | None = None
    conditions: Annotated[list[PolicyCondition], _BY_TYPE] = []
    confirmed_at: Instant | None = None
    """Renewed each minute by the operator that leads. If it is old, so is the rest."""
    imbalance: float | None = None
    """The worst pool's fullest minus emptiest node, in points, at the last plan."""
    due_since: Instant | None = None
    rest_until: Instant | None = None
    """After a run that stopped at a limit, when the next may start."""
    last_handled_run: str | None = None
    """The last value of the run annotation that was acted on."""
    last_handled_approval: str | None = None
    """The value of the approve annotation, once it has been carried out or turned down."""
    plan: Json | None = None
    """What a run would do now, as `plan -o json` prints it."""
    last_run: Json | None = None
    """The last run, as `apply -o json` prints it."""
    history: list[Json] = []
    """The last ten runs in brief, newest first."""
    held_since: dict[str, Instant] = {}
    """For each node whose drain the guard is delaying, since when."""
    drain_plan: Json | None = None
    """In dry-run, what emptying the cordoned nodes would do, as `drain --dry-run -o json` prints it."""
    last_drain: Json | None = None
    """The operator's last part in a drain, as `drain -o json` prints it."""
