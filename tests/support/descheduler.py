"""DeschedulerPolicies, in each of the shapes that users keep them in."""

import json

import yaml

from kube_rebalancer.conversion.converter import convert_text
from kube_rebalancer.files.documents import split_documents
from tests.support.builders import REQUIRED, resource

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
