"""A small shop, as its administrator would create it, for `plan --example` and the demo."""

from typing import NamedTuple

from kube_rebalancer.model.base import Json
from kube_rebalancer.model.names import DISPOSABLE_VOLUMES, HOSTNAME

NAMESPACE = "shop"
WORKERS = ("worker-1", "worker-2", "worker-3")
RETURNED = WORKERS[-1]
HOLDS_DATA = "media"
_CLAIM = "data"
_DISK = {"accessModes": ["ReadWriteOnce"], "storageClassName": ""}
_DISK_SIZE = {"storage": "100Gi"}


class _App(NamedTuple):
    name: str
    replicas: int
    cpu: str
    memory: str
    empty_dirs: dict[str, str]
    """Where each is mounted."""
    disposable: str = ""


_SERVICES = (
    _App("web", 4, "250m", "512Mi", {"tmp": "/tmp", "cache": "/var/cache/nginx"}),
    _App("api", 3, "500m", "1Gi", {"tmp": "/tmp"}),
    _App("cart", 2, "250m", "512Mi", {"tmp": "/tmp"}),
    _App("mailer", 1, "500m", "1Gi", {"tmp": "/tmp", "logs": "/var/log/mailer"}, "logs"),
    _App("reports", 1, "1", "3Gi", {"scratch": "/scratch"}, "scratch"),
    _App(HOLDS_DATA, 1, "250m", "512Mi", {"uploads": "/srv/uploads"}),
)
# Two of these on one node are more than the services can make up for, so the plan has advice.
_DATABASE = _App("db", 3, "1500m", "6Gi", {"socket": "/var/run/postgresql"}, "socket")


def shop_objects() -> list[Json]:
    return [
        {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}},
        *map(_node, ("control-plane", *WORKERS)),
        *(each for number in range(_DATABASE.replicas) for each in _disk(f"{_CLAIM}-db-{number}")),
        _database(),
        *(_workload("Deployment", each) for each in _SERVICES),
        _budget("db"),
        _budget("api"),
    ]


def _node(name: str) -> Json:
    labels, taints = {HOSTNAME: name}, []
    if name not in WORKERS:
        labels["node-role.kubernetes.io/control-plane"] = ""
        taints.append({"key": "node-role.kubernetes.io/control-plane", "effect": "NoSchedule"})
    status = {
        "capacity": {"cpu": "8", "memory": "32Gi", "pods": "110"},
        "allocatable": {"cpu": "7800m", "memory": "29Gi", "pods": "110"},
        "conditions": [{"type": "Ready", "status": "True"}],
    }
    metadata = {"name": name, "labels": labels}
    return {
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": metadata,
        "spec": {"taints": taints},
        "status": status,
    }


def _workload(kind: str, app: _App) -> Json:
    container = {
        "name": app.name,
        "image": f"example.invalid/{app.name}:1",
        "resources": {"requests": {"cpu": app.cpu, "memory": app.memory}},
        "securityContext": {"readOnlyRootFilesystem": True},
        "volumeMounts": [{"name": name, "mountPath": path} for name, path in app.empty_dirs.items()],
    }
    pod = {"containers": [container], "volumes": [{"name": name, "emptyDir": {}} for name in app.empty_dirs]}
    labels = {"app": app.name}
    template = {"metadata": {"labels": labels}, "spec": pod}
    spec = {"replicas": app.replicas, "selector": {"matchLabels": labels}, "template": template}
    workload = _namespaced("apps/v1", kind, app.name, spec)
    if app.disposable:
        workload["metadata"]["annotations"] = {DISPOSABLE_VOLUMES: app.disposable}
    return workload


def _database() -> Json:
    database = _workload("StatefulSet", _DATABASE)
    spec = database["spec"]
    (container,) = spec["template"]["spec"]["containers"]
    container["volumeMounts"].append({"name": _CLAIM, "mountPath": "/var/lib/postgresql"})
    claim = {"metadata": {"name": _CLAIM}, "spec": {**_DISK, "resources": {"requests": _DISK_SIZE}}}
    spec.update(podManagementPolicy="Parallel", volumeClaimTemplates=[claim])
    return database


def _disk(name: str) -> list[Json]:
    """A network disk and its claim, bound by hand: the sandbox has no provisioner."""
    disk = {
        **_DISK,
        "capacity": _DISK_SIZE,
        "csi": {"driver": "disk.example.invalid", "volumeHandle": name},
        "claimRef": {"namespace": NAMESPACE, "name": name},
    }
    claim = {**_DISK, "resources": {"requests": _DISK_SIZE}, "volumeName": name}
    return [
        {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": name}, "spec": disk},
        _namespaced("v1", "PersistentVolumeClaim", name, claim),
    ]


def _budget(app: str) -> Json:
    spec = {"selector": {"matchLabels": {"app": app}}, "maxUnavailable": 1}
    return _namespaced("policy/v1", "PodDisruptionBudget", app, spec)


def _namespaced(api_version: str, kind: str, name: str, spec: Json) -> Json:
    metadata = {"name": name, "namespace": NAMESPACE}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec}
