"""The RebalancePolicy. The CRD is generated from it, so a file is judged as the API server would judge it.

A field's docstring is its description there. Run `make manifests` after a change.
"""

import difflib
import re
from datetime import datetime, timedelta
from enum import StrEnum
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field

from kube_rebalancer.model import names
from kube_rebalancer.model.base import Instant, Labels, Part, cel, in_crd
from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.kube.selectors import Expression, LabelSelector
from kube_rebalancer.model.policy.window import Window
from kube_rebalancer.model.values.duration import PATTERN, parse_duration

Name = Annotated[str, Meta(min_length=1, max_length=317)]


class Strategy(StrEnum):
    AUTO = "Auto"
    SURGE = "Surge"
    EVICT = "Evict"
    SCALE_CYCLE = "ScaleCycle"


class Allow(StrEnum):
    DOWNTIME = "Downtime"
    LOCAL_STORAGE = "LocalStorage"
    STATEFUL_SETS = "StatefulSets"
    DEVICES = "Devices"
    SYSTEM_CRITICAL = "SystemCritical"
    CONSOLIDATED_NODES = "ConsolidatedNodes"
    ROLLOUTS = "Rollouts"
    REPLICA_SETS = "ReplicaSets"


class Mode(StrEnum):
    SPREAD = "Spread"
    PACK = "Pack"
    NONE = "None"


class Load(StrEnum):
    REQUESTS = "Requests"
    USAGE = "Usage"
    BOTH = "Both"


class Occasion(StrEnum):
    EVICTION = "Eviction"
    CORDON = "Cordon"
    TAINT = "Taint"


class EmptyDirs(StrEnum):
    """Which emptyDir volumes pin their pod."""

    DATA = "Data"
    ALL = "All"
    NONE = "None"


NodeEvent = Literal["NodeReturned", "NodeAdded"]


class Duration(timedelta):
    """A type of its own, so that msgspec hands it to our parser."""


_DURATION = in_crd(type="string", maxLength=72, pattern=PATTERN)
Span = Annotated[Duration, _DURATION, cel("duration(self) <= duration('8760h')", "must be at most 8760h")]
PositiveSpan = Annotated[
    Duration,
    _DURATION,
    cel(
        "duration(self) >= duration('1s') && duration(self) <= duration('8760h')", "must be from 1s to 8760h"
    ),
]


_USUAL_INTERVAL = timedelta(minutes=10)


class Section(Part, forbid_unknown_fields=True):
    pass


class BalanceSpec(Section):
    resources: Annotated[tuple[Name, ...], Meta(min_length=1, max_length=16)] = ("cpu", "memory")
    """The resources that are balanced."""
    mode: Mode = Mode.SPREAD
    """Spread evens out the nodes. Pack empties whole nodes, so that an autoscaler can remove them.
    None balances nothing and owns no node or pod, for a policy that only takes part in drains."""
    pack_points: Annotated[int, Meta(ge=1, le=100)] = 85
    """In Pack, no node is filled above this percentage of allocatable."""
    load: Load = Load.REQUESTS
    """What a node's load is measured by. Whether a pod fits always goes by requests."""
    tolerance_points: Annotated[int, Meta(ge=1, le=100)] = 10
    """The gap between two nodes, in percent of allocatable, that is left alone."""
    pool_by: Annotated[tuple[Name, ...], Meta(max_length=16)] = ()
    """Node label keys. Nodes that differ in one are balanced separately."""
    spread_replicas: bool = True
    """Also separate replicas that share a node or zone needlessly."""
    repair_rules: bool = True
    """Also move pods that break their affinity or spread rules."""


Query = Annotated[str, Meta(min_length=1, max_length=4096)]
LabelName = Annotated[str, Meta(pattern=r"^[a-zA-Z_][a-zA-Z0-9_]*\Z")]


class Queries(Section):
    cpu: Query | None = None
    """PromQL for each pod's cores at one instant, with the labels namespace and pod."""
    memory: Query | None = None
    """The same, in bytes."""


class Prometheus(Section):
    url: Annotated[str, Meta(max_length=2048, pattern=r"^https?://[^/?#@ ]+(/[^?# ]*)?\Z")]
    """Its address, without credentials."""
    window: PositiveSpan = Duration(hours=1)
    """How far back to look."""
    quantile: Annotated[float, Meta(ge=0, le=1)] = 0.9
    """Which of a pod's samples in the window counts as its usage."""
    labels: Annotated[
        dict[LabelName, str],
        in_crd(maxProperties=16),
        cel("self.all(name, name.matches('^[a-zA-Z_][a-zA-Z0-9_]*$'))", "must be Prometheus label names"),
    ] = {}
    """Labels that the series must have, where one store holds several clusters."""
    tenant: Annotated[str, Meta(max_length=150, pattern=r"^[-A-Za-z0-9_.|]*\Z")] = ""
    """Sent as X-Scope-OrgID, which Mimir needs."""
    queries: Queries = field(default_factory=Queries)
    """In place of the queries for cAdvisor's metrics."""

    def __post_init__(self) -> None:
        if self.window < timedelta(seconds=1):
            raise InputError("window must be at least 1s")


class Usage(Section):
    prometheus: Prometheus | None = None
    """Without it, usage comes from the metrics API."""


class NodeAutoscaler(StrEnum):
    AUTO = "Auto"
    PRESENT = "Present"
    ABSENT = "Absent"


class EvacuateSpec(Section):
    when: tuple[Occasion, ...] = ()
    """Eviction guards others' drains, Cordon empties cordoned nodes, Taint moves pods off new taints."""
    max_delay: Span = Duration(minutes=4)
    """The longest that the guard holds back the evictions from one node."""
    node_autoscaler: NodeAutoscaler = NodeAutoscaler.AUTO
    """Whether something adds a node for a Pending pod. Auto looks for Karpenter and cluster-autoscaler."""


class RecycleSpec(Section):
    max_pod_age: PositiveSpan | None = None
    """Older pods are replaced."""
    max_restarts: Annotated[int, Meta(ge=1, le=1_000_000)] | None = None
    """A pod whose containers have restarted this often is replaced, if a sibling is well."""

    def __post_init__(self) -> None:
        if self.max_pod_age is not None and self.max_pod_age < timedelta(seconds=1):
            raise InputError("maxPodAge must be at least 1s")


class Trigger(Section):
    events: tuple[NodeEvent, ...] = ("NodeReturned", "NodeAdded")
    """The node events that make a run due."""
    settle: Span = Duration(minutes=5)
    """How long no node of a pool must have been under maintenance."""
    max_wait: Span = Duration(hours=2)
    """The longest that maintenance can delay a run that is due. An older cordon is not maintenance."""
    interval: PositiveSpan | None = None
    """Also run this often. With usage, Pack or recycle, it is 10m unless it is set."""
    windows: Annotated[tuple[Window, ...], Meta(max_length=32)] = ()
    """When moves may start. Always, if empty."""

    def __post_init__(self) -> None:
        if self.interval is not None and self.interval < timedelta(seconds=1):
            raise InputError("interval must be at least 1s")

    def is_open(self, instant: datetime) -> bool:
        return not self.windows or any(window.contains(instant) for window in self.windows)


class Limits(Section):
    max_moves: Annotated[int, Meta(ge=1, le=100_000)] = 500
    """Moves in one run."""
    max_concurrent: Annotated[int, Meta(ge=1, le=100)] = 10
    """Moves in flight at once."""
    ready_timeout: PositiveSpan = Duration(minutes=10)
    """How long a replacement may take to be scheduled, and then to be Ready."""
    min_overlap: Span = Duration(seconds=10)
    """In a Surge, how long both pods serve, for load balancers to catch up."""
    withdrawal: Annotated[
        Duration, _DURATION, cel("duration(self) <= duration('8s')", "must be at most 8s")
    ] = Duration(seconds=3)
    """How long an old pod is out of its Services before it is stopped. 0s turns that off."""
    cooldown: Span = Duration(minutes=30)
    """Before a later run touches a workload again. Doubles on each failure."""

    def __post_init__(self) -> None:
        if self.ready_timeout < timedelta(seconds=1):
            raise InputError("readyTimeout must be at least 1s")
        if self.withdrawal > timedelta(seconds=8):
            raise InputError("withdrawal must be at most 8s, since the kubelet undoes it every 10s")


MOST_VOLUMES = 256
LOWEST_PRIORITY = -(2**31)


class Protect(Section):
    min_pod_age: Span = Duration(minutes=1)
    """Younger pods wait."""
    empty_dir: EmptyDirs = EmptyDirs.DATA
    """Which emptyDir volumes keep their pod in place. Data is all that nobody has declared disposable."""
    disposable_volumes: Annotated[tuple[Name, ...], Meta(max_length=MOST_VOLUMES)] = ()
    """The emptyDirs that may be lost, as VOLUME or NAMESPACE/WORKLOAD/VOLUME. Any part may have a *."""
    min_replicas: Annotated[int, Meta(ge=1, le=2**31 - 1)] | None = None
    """The pods of workloads with fewer replicas stay."""
    below_priority: Annotated[int, Meta(ge=LOWEST_PRIORITY, le=2**31 - 1)] | None = None
    """Only pods of a lower priority move."""
    claims: bool = False
    """Pods with a PersistentVolumeClaim stay."""
    without_budget: bool = False
    """Pods that no PodDisruptionBudget selects stay."""
    local_storage: bool = False
    """Pods with an emptyDir or a hostPath volume stay, whoever has declared it disposable."""


class PolicySpec(Section):
    """An empty spec is a good policy."""

    suspend: bool = False
    """Starts no more moves. Those in flight finish."""
    node_selector: LabelSelector = field(default_factory=LabelSelector)
    """The nodes to balance. All, if empty."""
    namespace_selector: LabelSelector = field(default_factory=LabelSelector)
    """The namespaces whose pods may move. The others still count as load."""
    pod_selector: LabelSelector = field(default_factory=LabelSelector)
    """The pods that may move. The others still count as load."""
    strategy: Strategy = Strategy.AUTO
    """How a pod is replaced. Auto is Surge where that is safe, and otherwise Evict."""
    balance: BalanceSpec = field(default_factory=BalanceSpec)
    """What counts as balanced."""
    usage: Usage = field(default_factory=Usage)
    """Where usage is read, if balance.load needs it."""
    make_room: bool = False
    """Also move pods so that a Pending pod fits."""
    evacuate: EvacuateSpec = field(default_factory=EvacuateSpec)
    """When pods are taken off a node."""
    recycle: RecycleSpec = field(default_factory=RecycleSpec)
    """When a pod is replaced for its age or its restarts."""
    trigger: Trigger = field(default_factory=Trigger)
    """When a run starts."""
    limits: Limits = field(default_factory=Limits)
    """How much a run may do."""
    protect: Protect = field(default_factory=Protect)
    """Which pods are left alone."""
    allow: tuple[Allow, ...] = ()
    """Protections to lift."""

    @property
    def balances(self) -> bool:
        return self.balance.mode != Mode.NONE

    @property
    def needs_usage(self) -> bool:
        return self.balance.load != Load.REQUESTS and self.balance.mode == Mode.SPREAD

    @property
    def interval(self) -> timedelta | None:
        """No event tells of usage, age, restarts or room to pack, so those are looked at now and then."""
        silent = self.needs_usage or self.balance.mode == Mode.PACK or self.recycle != RecycleSpec()
        return self.trigger.interval or (_USUAL_INTERVAL if silent else None)


class PolicyMetadata(Part):
    name: str = ""
    uid: str = ""
    generation: int = 0
    annotations: Labels = {}
    creation_timestamp: Instant | None = None
    deletion_timestamp: Instant | None = None


class Policy(Section):
    """Says which nodes to keep in balance, when, and what may be moved to do it."""

    api_version: str = names.API_VERSION
    kind: str = "RebalancePolicy"
    metadata: PolicyMetadata = field(default_factory=PolicyMetadata)
    spec: PolicySpec = field(default_factory=PolicySpec)
    status: dict[str, Any] = {}

    @property
    def name(self) -> str:
        return self.metadata.name

    @property
    def dry_run(self) -> bool:
        return names.is_on(self.metadata.annotations.get(names.DRY_RUN))

    @property
    def approval(self) -> str | None:
        """The id of the plan that is approved."""
        return self.metadata.annotations.get(names.APPROVE)

    @property
    def suspended(self) -> bool:
        return self.spec.suspend or names.is_on(self.metadata.annotations.get(names.PAUSE))


_PARTS: tuple[type[Part], ...] = (
    *Section.__subclasses__(),
    PolicyMetadata,
    Window,
    LabelSelector,
    Expression,
)
_FIELDS = {name for part in _PARTS for name in part.__struct_encode_fields__}


def parse_policy(document: Any) -> Policy:
    try:
        policy = msgspec.convert(_without_nulls(document), Policy, dec_hook=_decode_duration)
    except msgspec.ValidationError as error:
        raise InputError(f"{error}{_suggestion(str(error))}".replace("$.", "")) from None
    if policy.api_version != names.API_VERSION:
        raise InputError(
            f"apiVersion is {quoted(policy.api_version)}; this release reads {names.API_VERSION}"
        )
    return policy


def _without_nulls(value: Any) -> Any:
    """The API server treats `limits:` with nothing under it as unset."""
    if isinstance(value, dict):
        return {
            key: _without_nulls(item) for key, item in value.items() if item is not None or key not in _FIELDS
        }
    return value


def _decode_duration(_: type, value: Any) -> Duration:
    if not isinstance(value, str):
        raise InputError(f"{quoted(value)} needs a unit, as in 90s, 5m or 1h30m")
    return Duration(seconds=parse_duration(value).total_seconds())


def _suggestion(message: str) -> str:
    unknown = re.search(r"unknown field `([^`]*)`", message)
    if not unknown:
        return ""
    close = difflib.get_close_matches(unknown[1], sorted(_FIELDS), n=1)
    if not close:
        return ""
    return (
        "; it belongs elsewhere: check the indentation"
        if close[0] == unknown[1]
        else f"; did you mean `{close[0]}`?"
    )
