"""DeschedulerPolicies, in each of the shapes that users keep them in."""

import json

import yaml

from kube_rebalancer.conversion.converter import convert_text
from kube_rebalancer.files.documents import split_documents
from tests.support.builders import (
    REQUIRED,
    apart,
    deployment,
    mount,
    node,
    on_nodes,
    resource,
    spread,
    taint,
    volume,
)

LOW, HIGH, DUPLICATES = "LowNodeUtilization", "HighNodeUtilization", "RemoveDuplicates"
SPREAD, AFFINITY = "RemovePodsViolatingTopologySpreadConstraint", "RemovePodsViolatingNodeAffinity"
APART, TAINTS = "RemovePodsViolatingInterPodAntiAffinity", "RemovePodsViolatingNodeTaints"
RESTARTS, LIFETIME, FAILED = "RemovePodsHavingTooManyRestarts", "PodLifeTime", "RemoveFailedPods"

LEAST_ARGUMENTS = {
    LOW: {"thresholds": {"cpu": 25, "pods": 30}, "targetThresholds": {"cpu": 60, "pods": 50}},
    HIGH: {"thresholds": {"memory": 15}},
    DUPLICATES: {},
    SPREAD: {},
    AFFINITY: {"nodeAffinityType": [REQUIRED]},
    APART: {},
    TAINTS: {},
    RESTARTS: {"podRestartThreshold": 40},
    LIFETIME: {"maxPodLifeTimeSeconds": 90_000},
    FAILED: {},
}


def profile(*plugins, name="main", **evictor):
    """Each plugin is a name, or a name and further arguments."""
    pairs = [(each, {}) if isinstance(each, str) else each for each in plugins]
    configs = [{"name": plugin, "args": LEAST_ARGUMENTS[plugin] | more} for plugin, more in pairs]
    balancing = [plugin for plugin, _ in pairs if plugin in (LOW, HIGH, DUPLICATES, SPREAD)]
    others = [plugin for plugin, _ in pairs if plugin not in balancing]
    return {
        "name": name,
        "pluginConfig": [*configs, *([{"name": "DefaultEvictor", "args": evictor}] if evictor else [])],
        "plugins": {"balance": {"enabled": balancing}, "deschedule": {"enabled": others}},
    }


def original(*profiles, **fields):
    return {
        "apiVersion": "descheduler/v1alpha2",
        "kind": "DeschedulerPolicy",
        "profiles": list(profiles),
        **fields,
    }


AS_THE_CHART = original(
    profile(
        DUPLICATES,
        (RESTARTS, {"includingInitContainers": True}),
        AFFINITY,
        TAINTS,
        APART,
        SPREAD,
        LOW,
        podProtections={"defaultDisabled": ["PodsWithLocalStorage"], "extraEnabled": ["PodsWithPVC"]},
    )
)


def older(**strategies):
    """Each strategy's parameters, or whether it is enabled."""
    each = {k: v if "enabled" in v else {"enabled": True, "params": v} for k, v in strategies.items()}
    return {"apiVersion": "descheduler/v1alpha1", "kind": "DeschedulerPolicy", "strategies": each}


def application(values, **helm):
    """As Argo CD shows it, with its values once more in its status."""
    source = {"source": {"chart": "descheduler", "helm": {"values": yaml.safe_dump(values), **helm}}}
    return resource("argoproj.io/v1alpha1", "Application", "d", spec=source, status={"history": [source]})


def config_map(policy, name="rules"):
    return resource("v1", "ConfigMap", name, "kube-system", data={"policy.yaml": yaml.safe_dump(policy)})


def chart_values(policy, **values):
    return {
        "deschedulerPolicy": {k: v for k, v in policy.items() if k not in ("apiVersion", "kind")},
        **values,
    }


def runner(kind, *flags, mounts="rules", **spec):
    pod = {"containers": [{"args": list(flags)}], "volumes": [{"configMap": {"name": mounts}}]}
    template = {"template": {"spec": pod}}
    own = {"jobTemplate": {"spec": template}} if kind == "CronJob" else template
    return resource("batch/v1" if kind == "CronJob" else "apps/v1", kind, "descheduler", spec=own | spec)


def converted(*documents):
    return convert_text("\n".join(map(json.dumps, documents)).encode(), "file", split_documents)


def by_usage(url):
    """An original that balances by a query to this Prometheus."""
    metrics = {"source": "Prometheus", "prometheus": {"query": "node:busy:ratio"}}
    bounds = {"thresholds": {"MetricResource": 20}, "targetThresholds": {"MetricResource": 45}}
    server = {"url": url, "authToken": {"secretReference": {"namespace": "watch", "name": "token"}}}
    return original(
        profile((LOW, bounds | {"metricsUtilization": metrics})),
        metricsProviders=[{"source": "Prometheus", "prometheus": server}],
    )


SPARED = ("stored", "critical")
"""The workloads that every original of OCCASIONS protects."""
_SHIELDED = {"podProtections": {"extraEnabled": ["PodsWithPVC"]}}
_PACKING = HIGH, {"thresholds": {"cpu": 40, "memory": 40}}
_BALANCING = LOW, {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 30}}
_AGE = {"podLifeTime": {"maxPodLifeTimeSeconds": 1}}
_PLUGINS = {LOW: _BALANCING, HIGH: _PACKING, LIFETIME: (LIFETIME, {"maxPodLifeTimeSeconds": 1})}
_FOR_DEV = LIFETIME, {"maxPodLifeTimeSeconds": 1, "namespaces": {"include": ["dev"]}}

OCCASIONS = {
    **{
        name: (original(profile(_PLUGINS.get(name, name), **_SHIELDED)), name)
        for name in LEAST_ARGUMENTS
        if name != FAILED
    },
    "the chart's own": (chart_values(AS_THE_CHART), DUPLICATES),
    "packing, one for each namespace": (
        original(profile(_PACKING, **_SHIELDED), maxNoOfPodsToEvictPerNamespace=1),
        HIGH,
    ),
    "packing, one in all": (original(profile(_PACKING, **_SHIELDED), maxNoOfPodsToEvictTotal=1), HIGH),
    "a plugin for one namespace": (original(profile(_BALANCING, _FOR_DEV, **_SHIELDED)), LOW),
    "an Application": (application(chart_values(original(profile(_BALANCING, **_SHIELDED)))), LOW),
    "strategies": (older(PodLifeTime=_AGE) | {"ignorePvcPods": True}, LIFETIME),
}
"""Each original, with the plugin whose occasion it is tried on."""


def occasion_for(plugin):
    """Workloads in two namespaces give the plugin cause to evict from the node a. So do those of SPARED."""

    def workload(name, namespace, **fields):
        rules = {
            SPREAD: {"topologySpreadConstraints": spread(name, hard=True)},
            AFFINITY: {"affinity": on_nodes("disk", "fast")},
            APART: {"affinity": apart(name)},
        }
        on = {"b" if plugin == HIGH and name in SPARED else "a": 2}
        return deployment(name, "300m", on=on, namespace=namespace, **rules.get(plugin, {}), **fields)

    fast = {"labels": {"disk": "fast"}}
    return [
        resource("v1", "Namespace", "dev"),
        node("a", taints=[taint("reserved")] * (plugin == TAINTS)),
        node("b", "6", **fast),
        node("c", "6", **fast),
        workload("web", "default"),
        workload("trial", "dev"),
        workload("stored", "default", volumes=mount("disk")),
        workload("critical", "default", priorityClassName="system-cluster-critical", priority=2_000_000_000),
        *[deployment("ballast", "1500m", on={"b": 1, "c": 2})] * (plugin == HIGH),
        *volume("disk", mode="ReadWriteMany"),
    ]
