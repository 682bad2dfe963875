"""The shop just after its last worker has come back from a drain, with no cluster behind it."""

from collections.abc import Iterator
from itertools import cycle

import msgspec

from kube_rebalancer.cli.demo.shop import NAMESPACE, RETURNED, WORKERS, shop_objects
from kube_rebalancer.clock import Clock
from kube_rebalancer.files.saved import saved_in
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.snapshot import View


def example_view(clock: Clock) -> View:
    """Adds what the controllers, the scheduler and the kubelets would."""
    objects = shop_objects()
    nodes = cycle(each for each in WORKERS if each != RETURNED)
    replicas: dict[str, int] = {}
    for item in list(objects):
        name, spec = item["metadata"]["name"], item.get("spec", {})
        if "template" in spec:
            replicas[name] = spec["replicas"]
            objects += _run(item, nodes)
        elif item["kind"] == "PodDisruptionBudget":
            pods, allowed = replicas[name], spec["maxUnavailable"]
            item["status"] = {
                "expectedPods": pods,
                "currentHealthy": pods,
                "desiredHealthy": pods - allowed,
                "disruptionsAllowed": allowed,
            }
        elif item["kind"] == "PersistentVolumeClaim":
            item["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            item["status"] = {"phase": "Bound"}
    return saved_in([("the example", msgspec.json.encode(objects))], clock).view


def _run(workload: Json, nodes: Iterator[str]) -> Iterator[Json]:
    """Gives the workload its status, and yields what it owns."""
    spec, owner = workload["spec"], workload
    workload["status"] = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), spec["replicas"])
    if workload["kind"] == "Deployment":
        metadata = _owned(f"{workload['metadata']['name']}-6f7c9", workload)
        owner = {**workload, "kind": "ReplicaSet", "metadata": metadata}
        yield owner
    template = spec["template"]
    claims = [each["metadata"]["name"] for each in spec.get("volumeClaimTemplates", ())]
    for number in range(spec["replicas"]):
        name = f"{owner['metadata']['name']}-{number}"
        disks = [{"name": each, "persistentVolumeClaim": {"claimName": f"{each}-{name}"}} for each in claims]
        yield {
            "apiVersion": "v1",
            "kind": "Pod",
            "metadata": {**_owned(name, owner), **template["metadata"]},
            "spec": {
                **template["spec"],
                "volumes": disks + template["spec"]["volumes"],
                "nodeName": next(nodes),
            },
            "status": {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]},
        }


def _owned(name: str, owner: Json) -> Json:
    reference = {
        "apiVersion": "apps/v1",
        "kind": owner["kind"],
        "name": owner["metadata"]["name"],
        "controller": True,
    }
    return {"name": name, "namespace": NAMESPACE, "ownerReferences": [reference]}
