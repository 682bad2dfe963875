"""A small shop, for `plan --example` and the demo."""

import msgspec

from kube_rebalancer.cluster.api import Json
from kube_rebalancer.cluster.saved import load_saved
from kube_rebalancer.cluster.view import View
from kube_rebalancer.model.names import HOSTNAME

NAMESPACE = "shop"
WORKERS = ("worker-1", "worker-2", "worker-3")
RETURNED = WORKERS[-1]
# Name, replicas, CPU and memory.
_SERVICES = (
    ("web", 6, "500m", "1Gi"),
    ("api", 3, "750m", "2Gi"),
    ("cart", 2, "250m", "1Gi"),
    ("search", 2, "1", "4Gi"),
    ("mailer", 1, "500m", "1Gi"),
    ("reports", 1, "750m", "3Gi"),
)


def shop_objects() -> list[Json]:
    """What an administrator would create."""
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": NAMESPACE}}
    workloads = [_workload("Deployment", *service) for service in _SERVICES]
    workloads.append(_workload("StatefulSet", "db", 1, "1", "4Gi"))
    return [namespace, *map(_node, ("control-plane", *WORKERS)), *workloads]


def example_view() -> View:
    """The shop just after its last worker has come back from a drain."""
    objects = shop_objects()
    placed = 0
    for workload in [each for each in objects if "template" in each.get("spec", {})]:
        name, spec = workload["metadata"]["name"], workload["spec"]
        workload["status"] = dict.fromkeys(
            ("replicas", "updatedReplicas", "availableReplicas"), spec["replicas"]
        )
        owner = workload
        if workload["kind"] == "Deployment":
            owner = {**workload, "kind": "ReplicaSet", "metadata": _owned(f"{name}-6f7c9", workload)}
            objects.append(owner)
        for number in range(spec["replicas"]):
            metadata = {
                **_owned(f"{owner['metadata']['name']}-{number}", owner),
                **spec["template"]["metadata"],
            }
            pod_spec = {**spec["template"]["spec"], "nodeName": WORKERS[placed % 2]}
            status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
            objects.append(
                {"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": pod_spec, "status": status}
            )
            placed += 1
    return load_saved([("the example", msgspec.json.encode(objects))]).view


def _owned(name: str, owner: Json) -> Json:
    reference = {
        "apiVersion": "apps/v1",
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "controller": True,
    }
    return {"name": name, "namespace": NAMESPACE, "ownerReferences": [reference]}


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


def _workload(kind: str, name: str, replicas: int, cpu: str, memory: str) -> Json:
    container = {
        "name": name,
        "image": f"example.invalid/{name}:1",
        "resources": {"requests": {"cpu": cpu, "memory": memory}},
    }
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": [container]}}
    spec = {"replicas": replicas, "selector": {"matchLabels": {"app": name}}, "template": template}
    return {
        "apiVersion": "apps/v1",
        "kind": kind,
        "metadata": {"name": name, "namespace": NAMESPACE},
        "spec": spec,
    }
