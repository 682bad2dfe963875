"""The older DeschedulerPolicy, which has strategies, rewritten with profiles as descheduler 0.30 did."""

from typing import Any

from msgspec import field

from kube_rebalancer.conversion.decoding import typed
from kube_rebalancer.conversion.descheduler_policy import API_VERSION, KIND, Strict, Words
from kube_rebalancer.conversion.notes import Note
from kube_rebalancer.conversion.profiles import plugin_named
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError, quoted

OLDER_VERSION = "descheduler/v1alpha1"

_OF_THE_EVICTOR = (
    "evictFailedBarePods",
    "evictLocalStoragePods",
    "evictSystemCriticalPods",
    "evictDaemonSetPods",
    "ignorePvcPods",
)
_LEVELS = {"thresholds": 20, "targetThresholds": 50}
_ON_IN_THE_CHART: dict[str, Json] = {
    "LowNodeUtilization": {
        "nodeResourceUtilizationThresholds": {
            name: dict.fromkeys(("cpu", "memory", "pods"), level) for name, level in _LEVELS.items()
        }
    },
    "RemoveDuplicates": {},
    "RemovePodsHavingTooManyRestarts": {
        "podsHavingTooManyRestarts": {"podRestartThreshold": 100, "includingInitContainers": True}
    },
    "RemovePodsViolatingInterPodAntiAffinity": {},
    "RemovePodsViolatingNodeAffinity": {
        "nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]
    },
    "RemovePodsViolatingNodeTaints": {},
    "RemovePodsViolatingTopologySpreadConstraint": {},
}


class _Parameters(Strict):
    node_resource_utilization_thresholds: Json = {}
    pods_having_too_many_restarts: Json = {}
    pod_life_time: Json = {}
    remove_duplicates: Json = {}
    failed_pods: Json = {}
    node_affinity_type: Words = ()
    include_soft_constraints: bool = False
    include_prefer_no_schedule: bool = False
    excluded_taints: Words = ()
    included_taints: Words | None = None
    namespaces: Json = {}
    label_selector: Json = {}
    threshold_priority: int | None = None
    threshold_priority_class_name: str = ""
    node_fit: bool = False


class _Strategy(Strict):
    enabled: bool = False
    weight: int = 0
    params: _Parameters = field(default_factory=_Parameters)


def with_profiles(policy: Json, place: str) -> Json:
    """What it does not know is passed on, for the newer format's reader to refuse."""
    evictor = {name: policy[name] for name in _OF_THE_EVICTOR if name in policy}
    profiles = []
    for name, given in typed(policy.get("strategies") or {}, Json, f"{place}, strategies").items():
        point = plugin_named(name, place).point
        if (strategy := typed(given, _Strategy, f"{place}, strategy {quoted(name)}")).enabled:
            configs = [
                {"name": name, "args": _arguments(name, strategy.params)},
                {"name": "DefaultEvictor", "args": evictor | _protections(name, strategy.params)},
            ]
            profiles.append({"pluginConfig": configs, "plugins": {point: {"enabled": [name]}}})
    rest = {key: each for key, each in policy.items() if key not in (*evictor, "strategies", "tracing")}
    if "profiles" in rest:
        raise InputError(f"{place}: it has profiles, which {OLDER_VERSION} does not read")
    return rest | {"apiVersion": API_VERSION, "kind": KIND, "profiles": profiles}


def over_the_charts(strategies: Json) -> tuple[Json, list[Note]]:
    """Helm merges values into the chart's. Which others the chart enables depends on its version."""
    own = {name: {"enabled": True, "params": each} for name, each in _ON_IN_THE_CHART.items()}
    text = "the chart may enable more than these values name. To include those, convert its ConfigMap"
    return (
        {name: _merged(own.get(name), each) for name, each in strategies.items()},
        [Note("strategies", text)] * bool(own.keys() - strategies.keys()),
    )


def _merged(base: Any, values: Any) -> Any:
    """A null removes a key."""
    if not (isinstance(base, dict) and isinstance(values, dict)):
        return values
    both = base | {key: _merged(base.get(key), each) for key, each in values.items()}
    return {key: each for key, each in both.items() if each is not None}


def _arguments(name: str, params: _Parameters) -> Json:
    if name.endswith("NodeUtilization"):
        levels = params.node_resource_utilization_thresholds
        unread = () if name.startswith("Low") else ("targetThresholds", "useDeviationThresholds")
        return {k: v for k, v in levels.items() if k not in unread} | {
            "evictableNamespaces": params.namespaces
        }
    lifetime = dict(params.pod_life_time)
    lifetime["states"] = lifetime.pop("podStatusPhases", None) or lifetime.get("states")
    own: dict[str, Json] = {
        "PodLifeTime": lifetime,
        "RemoveDuplicates": params.remove_duplicates,
        "RemoveFailedPods": params.failed_pods,
        "RemovePodsHavingTooManyRestarts": params.pods_having_too_many_restarts,
        "RemovePodsViolatingNodeAffinity": {"nodeAffinityType": params.node_affinity_type},
        "RemovePodsViolatingNodeTaints": {
            "includePreferNoSchedule": params.include_prefer_no_schedule,
            "excludedTaints": params.excluded_taints,
            "includedTaints": params.included_taints,
        },
        "RemovePodsViolatingTopologySpreadConstraint": {
            "constraints": ["DoNotSchedule", *["ScheduleAnyway"] * params.include_soft_constraints]
        },
    }
    return own.get(name, {}) | {"namespaces": params.namespaces}


def _protections(name: str, params: _Parameters) -> Json:
    """Three strategies ignored a labelSelector, but whoever wrote one meant to spare the other pods."""
    threshold = {"value": params.threshold_priority, "name": params.threshold_priority_class_name}
    return {
        "labelSelector": params.label_selector,
        "nodeFit": params.node_fit and name != "PodLifeTime",
        "priorityThreshold": threshold,
    }
