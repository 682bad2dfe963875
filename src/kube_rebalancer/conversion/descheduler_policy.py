"""The DeschedulerPolicy, as of descheduler 0.36.

Descheduler ignores a field that it does not know. We refuse it: it may be a protection of a later release.
"""

from typing import Annotated, Any, ClassVar, Literal

from msgspec import Meta, field

from kube_rebalancer.model.base import Count, Int32, Json, Part
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube.selectors import LabelSelector
from kube_rebalancer.model.policy.spec import Name

API_VERSION = "descheduler/v1alpha2"
KIND = "DeschedulerPolicy"

Words = tuple[str, ...]
Unsigned = Annotated[int, Meta(ge=0)]
Thresholds = Annotated[dict[Name, Annotated[float, Meta(ge=0, le=100)]], Meta(min_length=1, max_length=16)]
Source = Literal["KubernetesMetrics", "Prometheus"]
DefaultProtection = Literal["PodsWithLocalStorage", "DaemonSetPods", "SystemCriticalPods", "FailedBarePods"]
ExtraProtection = Literal["PodsWithPVC", "PodsWithoutPDB", "PodsWithResourceClaims"]


class Strict(Part, forbid_unknown_fields=True):
    pass


class Names(Strict):
    include: Words = ()
    exclude: Words = ()


class Arguments(Strict, kw_only=True):
    """Each plugin's class bears its name."""

    point: ClassVar[str] = "deschedule"
    api_version: str = ""
    kind: str = ""


class Priority(Strict):
    value: Int32 | None = None
    name: str = ""

    def __post_init__(self) -> None:
        if self.value is not None and self.name:
            raise InputError("it has both a value and a name, so descheduler would not start")


class ProtectedStorageClass(Strict):
    name: str


class ClaimConfig(Strict):
    protected_storage_classes: tuple[ProtectedStorageClass, ...] = ()


class ProtectionConfig(Strict):
    claims: ClaimConfig = field(default_factory=ClaimConfig, name="PodsWithPVC")


class PodProtections(Strict):
    default_disabled: tuple[DefaultProtection, ...] = ()
    extra_enabled: tuple[ExtraProtection, ...] = ()
    config: ProtectionConfig = field(default_factory=ProtectionConfig)


class DefaultEvictor(Arguments):
    point: ClassVar[str] = "filter"
    node_selector: str = ""
    label_selector: LabelSelector = field(default_factory=LabelSelector)
    namespace_label_selector: LabelSelector = field(default_factory=LabelSelector)
    priority_threshold: Priority = field(default_factory=Priority)
    node_fit: bool = False
    min_replicas: Count = 0
    min_pod_age: str | None = None
    no_eviction_policy: Literal["", "Preferred", "Mandatory"] = ""
    pod_protections: PodProtections = field(default_factory=PodProtections)
    evict_local_storage_pods: bool = False
    evict_daemon_set_pods: bool = False
    evict_system_critical_pods: bool = False
    evict_failed_bare_pods: bool = False
    ignore_pvc_pods: bool = False
    ignore_pods_without_pdb: bool = field(default=False, name="ignorePodsWithoutPDB")

    def __post_init__(self) -> None:
        if self._flagged and self._listed:
            raise InputError("podProtections cannot be mixed with the older evict... and ignore... flags")

    def lifts(self, protection: DefaultProtection) -> bool:
        return protection in self._flagged | self._listed

    def adds(self, protection: ExtraProtection) -> bool:
        return protection in self._flagged | self._listed

    @property
    def _listed(self) -> set[str]:
        return {*self.pod_protections.default_disabled, *self.pod_protections.extra_enabled}

    @property
    def _flagged(self) -> set[str]:
        flags = {
            "PodsWithLocalStorage": self.evict_local_storage_pods,
            "DaemonSetPods": self.evict_daemon_set_pods,
            "SystemCriticalPods": self.evict_system_critical_pods,
            "FailedBarePods": self.evict_failed_bare_pods,
            "PodsWithPVC": self.ignore_pvc_pods,
            "PodsWithoutPDB": self.ignore_pods_without_pdb,
        }
        return {name for name, on in flags.items() if on}


class Utilization(Arguments, kw_only=True):
    point: ClassVar[str] = "balance"
    thresholds: Thresholds
    number_of_nodes: Int32 = 0
    evictable_namespaces: Names = field(default_factory=Names)


class NodeQuery(Strict):
    query: str = ""


class MetricsUtilization(Strict):
    metrics_server: bool = False
    source: Source | None = None
    prometheus: NodeQuery | None = None

    def __post_init__(self) -> None:
        if not (self.source or self.metrics_server):
            raise InputError("metricsUtilization needs a source")


class EvictionLimits(Strict):
    node: Unsigned | None = None


class LowNodeUtilization(Utilization, kw_only=True):
    target_thresholds: Thresholds
    use_deviation_thresholds: bool = False
    metrics_utilization: MetricsUtilization | None = None
    eviction_limits: EvictionLimits = field(default_factory=EvictionLimits)

    def __post_init__(self) -> None:
        low, high = self.thresholds, self.target_thresholds
        if low.keys() != high.keys():
            raise InputError("thresholds and targetThresholds must name the same resources")
        if not self.use_deviation_thresholds and any(low[each] > high[each] for each in low):
            raise InputError("thresholds must not be above targetThresholds")


class HighNodeUtilization(Utilization, kw_only=True):
    eviction_modes: tuple[Literal["OnlyThresholdingResources"], ...] = ()


class InNamespaces(Arguments, kw_only=True):
    namespaces: Names = field(default_factory=Names)


class Selecting(InNamespaces, kw_only=True):
    label_selector: LabelSelector = field(default_factory=LabelSelector)


class RemoveDuplicates(InNamespaces):
    point: ClassVar[str] = "balance"
    exclude_owner_kinds: Words = ()


class RemovePodsViolatingTopologySpreadConstraint(Selecting):
    point: ClassVar[str] = "balance"
    constraints: tuple[Literal["DoNotSchedule", "ScheduleAnyway"], ...] = ()
    topology_balance_node_fit: bool = True


class RemovePodsViolatingInterPodAntiAffinity(Selecting):
    pass


AffinityType = Literal[
    "requiredDuringSchedulingIgnoredDuringExecution", "preferredDuringSchedulingIgnoredDuringExecution"
]


class RemovePodsViolatingNodeAffinity(Selecting):
    node_affinity_type: Annotated[tuple[AffinityType, ...], Meta(min_length=1)]


class RemovePodsViolatingNodeTaints(Selecting):
    include_prefer_no_schedule: bool = False
    excluded_taints: Words = ()
    included_taints: Words | None = None
    """An empty list includes none."""


class RemovePodsHavingTooManyRestarts(Selecting):
    pod_restart_threshold: Annotated[int, Meta(ge=1)]
    including_init_containers: bool = False
    states: tuple[Literal["Running", "CrashLoopBackOff"], ...] = ()


class LifeTimeCondition(Strict):
    type: str = ""
    status: str = ""
    reason: str = ""
    min_time_since_last_transition_seconds: Unsigned | None = None


class PodLifeTime(Selecting):
    owner_kinds: Names = field(default_factory=Names)
    max_pod_life_time_seconds: Unsigned | None = None
    states: Words = ()
    conditions: tuple[LifeTimeCondition, ...] = ()
    exit_codes: tuple[Int32, ...] = ()
    including_init_containers: bool = False
    including_ephemeral_containers: bool = False


class RemoveFailedPods(Selecting):
    exclude_owner_kinds: Words = ()
    min_pod_lifetime_seconds: Unsigned | None = None
    reasons: Words = ()
    exit_codes: tuple[Int32, ...] = ()
    including_init_containers: bool = False


PLUGINS: dict[str, type[Arguments]] = {
    each.__name__: each
    for each in (
        DefaultEvictor,
        LowNodeUtilization,
        HighNodeUtilization,
        RemoveDuplicates,
        RemovePodsViolatingTopologySpreadConstraint,
        RemovePodsViolatingInterPodAntiAffinity,
        RemovePodsViolatingNodeAffinity,
        RemovePodsViolatingNodeTaints,
        RemovePodsHavingTooManyRestarts,
        PodLifeTime,
        RemoveFailedPods,
    )
}


class PluginConfig(Strict):
    name: str
    args: Json = {}


class PluginSet(Strict):
    enabled: Words = ()
    disabled: Words = ()


# Descheduler's code spells two of these in lower case, and its manual does not.
Point = Literal[
    "presort", "preSort", "sort", "deschedule", "balance", "filter", "preevictionfilter", "preEvictionFilter"
]


class Profile(Strict):
    name: str = ""
    plugin_config: tuple[PluginConfig, ...] = ()
    plugins: dict[Point, PluginSet] = {}


class SecretReference(Strict):
    namespace: str = ""
    name: str = ""


class AuthToken(Strict):
    secret_reference: SecretReference | None = None


class PrometheusServer(Strict):
    url: str = ""
    auth_token: AuthToken | None = None


class MetricsProvider(Strict):
    source: Source
    prometheus: PrometheusServer | None = None


class MetricsCollector(Strict):
    enabled: bool = False


class Original(Strict):
    api_version: str
    kind: str
    metadata: Any = None
    profiles: Annotated[tuple[Profile, ...], Meta(max_length=256)] = ()
    node_selector: str = ""
    max_no_of_pods_to_evict_per_node: Unsigned | None = None
    max_no_of_pods_to_evict_per_namespace: Unsigned | None = None
    max_no_of_pods_to_evict_total: Unsigned | None = None
    eviction_failure_event_notification: bool = False
    metrics_collector: MetricsCollector | None = None
    metrics_providers: tuple[MetricsProvider, ...] = ()
    grace_period_seconds: int | None = None
