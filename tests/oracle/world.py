"""Builds one random cluster in a sandbox that runs no controllers, so that it stays exactly as built."""

import random

from kube_rebalancer.model.kube import kinds
from tests.support.builders import ZONE, deployment, mount, resource, volume
from tests.support.random_rules import APPS, NAMESPACES, ZONES, Dice

PRIORITIES = {"low": 0, "normal": 10, "high": 20}
DRIVERS = ["disk.example.com", "share.example.com"]
_REMOVED = (
    kinds.POD,
    kinds.NODE,
    kinds.REPLICA_SET,
    kinds.STATEFUL_SET,
    kinds.CLAIM,
    kinds.VOLUME,
    kinds.CSI_NODE,
    kinds.ATTACHMENT,
)


def prepare(cluster):
    cluster.sandbox.processes.stop("kube-controller-manager")
    cluster.kubelet.stop()
    overhead = {"podFixed": {"cpu": "120m", "memory": "70Mi"}}
    cluster.add(
        *(
            resource("v1", "Namespace", name, metadata={"labels": labels})
            for name, labels in NAMESPACES.items()
        ),
        *(
            resource("scheduling.k8s.io/v1", "PriorityClass", name, value=value, preemptionPolicy="Never")
            for name, value in PRIORITIES.items()
        ),
        resource("node.k8s.io/v1", "RuntimeClass", "heavy", handler="heavy", overhead=overhead),
        *(
            resource(
                "v1", "Service", f"s{number}", "default", spec={"selector": selector, "ports": [{"port": 80}]}
            )
            for number, selector in enumerate(
                [{"app": "web"}, {"version": "1"}, {"app": "db", "version": "2"}]
            )
        ),
    )


class World:
    def __init__(self, cluster, seed):
        self.cluster = cluster
        self.dice = dice = Dice(random.Random(seed))
        self._count = 0
        self._claims = {namespace: ["missing"] for namespace in NAMESPACES}
        cluster.stop_scheduler()
        for kind in _REMOVED:
            for namespace in NAMESPACES if kind.namespaced else [""]:
                cluster.api.write("DELETE", kind.path(namespace), {"gracePeriodSeconds": 0})
        size = dice.pick([2, 3, 5, 8, 12, 20, 40, 99])
        cluster.create([dice.node(f"n{number:02}") for number in range(size)])
        self._add_storage()
        owners = [
            deployment(app, kind=kind, own={"replicas": 1})
            for app, kind in zip(APPS, ["ReplicaSet", "ReplicaSet", "StatefulSet"], strict=False)
        ]
        self._owners = {each["metadata"]["name"]: each for each in cluster.add(*owners)}
        for _ in range(dice.rng.randint(0, min(2 * size, 60))):
            self._add_resident()
        # A scheduler reads the whole cluster before it starts, so none of its caches can be behind.
        cluster.sandbox.start_scheduler()
        for _ in range(dice.pick([0, 0, 2, 4])):
            self._add_nominee()

    def pod(self, rules=0.25, **extra):
        dice, self._count = self.dice, self._count + 1
        namespace, labels = dice.pick(["default", "default", *NAMESPACES]), dice.labels()
        spec = {
            **dice.pod_spec(rules),
            "priorityClassName": dice.pick(list(PRIORITIES)),
            **dice.maybe(0.1, runtimeClassName=lambda: "heavy"),
            **dice.maybe(0.15, volumes=lambda: mount(*dice.some(self._claims[namespace]))),
            **extra,
        }
        if dice.chance(0.08):
            spec["containers"] = [
                {"name": "c", "image": "example.invalid/absent:1"},
                {"name": "d", "image": "d", "resources": {"requests": {"cpu": "50m"}}},
            ]
            spec.pop("initContainers", None)
            spec["resources"] = {"requests": dict(dice.some([("cpu", "700m"), ("memory", "1Gi")]))}
        metadata = {"labels": labels}
        if namespace == "default" and (owner := self._owners.get(labels["app"])) and dice.chance(0.7):
            reference = {key: owner["metadata"][key] for key in ("name", "uid")}
            metadata["ownerReferences"] = [
                {"apiVersion": "apps/v1", "kind": owner["kind"], "controller": True, **reference}
            ]
        return resource("v1", "Pod", f"p{self._count}", namespace, metadata=metadata, spec=spec)

    def _add_storage(self):
        dice, cluster = self.dice, self.cluster
        for name in dice.node_names:
            drivers = [
                {
                    "name": driver,
                    "nodeID": name,
                    **dice.maybe(0.7, allocatable=lambda: {"count": dice.pick([1, 1, 2])}),
                }
                for driver in DRIVERS
            ]
            if dice.chance(0.8):
                cluster.create([resource("storage.k8s.io/v1", "CSINode", name, spec={"drivers": drivers})])
        for number in range(14):
            name, namespace, driver = f"v{number}", dice.pick(["default", *NAMESPACES]), dice.pick(DRIVERS)
            key = dice.pick([ZONE, "failure-domain.beta.kubernetes.io/zone"])
            disk, claim = volume(
                name,
                mode=dice.pick(["ReadWriteOnce", "ReadWriteMany", "ReadWriteMany", "ReadWriteOncePod"]),
                zone=dice.pick(ZONES) if dice.chance(0.3) else None,
                labels={key: "__".join(dice.some(ZONES))} if dice.chance(0.3) else None,
                namespace=namespace,
                driver=driver,
            )
            self._claims[namespace].append(name)
            if dice.chance(0.07):
                del claim["spec"]["volumeName"]
                cluster.create([claim])
                continue
            claim["metadata"]["annotations"] = {"pv.kubernetes.io/bind-completed": "yes"}
            cluster.create([disk, claim])
            cluster.set_status(kinds.CLAIM, name, {"phase": "Bound"}, namespace)
            if dice.chance(0.2):
                spec = {
                    "attacher": driver,
                    "nodeName": dice.pick(dice.node_names),
                    "source": {"persistentVolumeName": name},
                }
                cluster.create([resource("storage.k8s.io/v1", "VolumeAttachment", name, spec=spec)])

    def _add_resident(self):
        dice, cluster = self.dice, self.cluster
        (pod,) = cluster.create([self.pod(0.15, nodeName=dice.pick(dice.node_names))])
        name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
        if dice.chance(0.12):
            cluster.api.write("DELETE", kinds.POD.path(namespace, name), {"gracePeriodSeconds": 3600})
        elif dice.chance(0.07):
            cluster.set_status(kinds.POD, name, {"phase": dice.pick(["Succeeded", "Failed"])}, namespace)
        elif dice.chance(0.2):
            held, allocated = (
                {"cpu": dice.pick(["50m", "1500m"]), "memory": dice.pick(["100Mi", "2Gi"])} for _ in range(2)
            )
            status = {
                "name": pod["spec"]["containers"][0]["name"],
                "resources": {"requests": held},
                "allocatedResources": allocated,
            }
            pending = [
                {
                    "type": "PodResizePending",
                    "status": "True",
                    "reason": dice.pick(["Infeasible", "Deferred"]),
                }
            ]
            cluster.set_status(
                kinds.POD,
                name,
                {"phase": "Running", "containerStatuses": [status], "conditions": pending},
                namespace,
            )

    def _add_nominee(self):
        (pod,) = self.cluster.create([self.pod(0.4, schedulingGates=[{"name": "example.com/wait"}])])
        status = {"nominatedNodeName": self.dice.pick(self.dice.node_names)}
        self.cluster.set_status(kinds.POD, pod["metadata"]["name"], status, pod["metadata"]["namespace"])
