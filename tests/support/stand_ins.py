"""Stand-ins for other people's operators and autoscalers. Each does what the real one's source says."""

import threading
from contextlib import contextmanager, suppress

from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.replica_set import is_ready
from tests.support.builders import HOST, budget, deployment, merged, node, pod, resource, service
from tests.support.drainers import ask_to_evict, is_cordoned
from tests.support.webhooks import hook, reviewing


@contextmanager
def running(stand_in, folder=None):
    """Its `reconcile` is called again and again, and its `review`, if it has one, for each eviction."""
    stop, cluster = threading.Event(), stand_in.cluster

    def loop():
        while not stop.wait(0.1):
            with suppress(RebalancerError):  # A conflict, or a pod that has just gone.
                stand_in.reconcile()

    thread = threading.Thread(target=loop)
    thread.start()
    try:
        if not hasattr(stand_in, "review"):
            yield stand_in
            return
        seen = []
        with reviewing(folder, lambda request: seen.append(1) or stand_in.review(request)) as (url, bundle):
            evictions = hook("neighbour", url, bundle, "Ignore")
            evictions["rules"][0]["resources"] = ["pods/eviction"]
            kind = "admissionregistration.k8s.io/v1", "ValidatingWebhookConfiguration"
            cluster.add(resource(*kind, "neighbour", webhooks=[evictions]))
            cluster.wait(lambda: ask_to_evict(cluster, pod("probe"), dryRun="All") and seen, "the webhook")
            yield stand_in
    finally:
        stop.set()
        thread.join()


def name_of(item):
    return item["metadata"]["name"]


def node_of(item):
    return item["spec"].get("nodeName")


def owned(name, kind, owner, labels, **fields):
    """The garbage collector leaves alone what belongs to a kind that it cannot find."""
    reference = {
        "apiVersion": "example.com/v1",
        "kind": kind,
        "name": owner,
        "uid": owner,
        "controller": True,
    }
    metadata = {"labels": {"app": owner, **labels}, "ownerReferences": [reference]}
    return pod(name, "100m", metadata=metadata, **fields)


def selecting(name, labels, **spec):
    return budget(name, **spec | {"selector": {"matchLabels": labels}})


def is_real(request):
    return not (request.get("dryRun") or (request["object"].get("deleteOptions") or {}).get("dryRun"))


def denial(code, message):
    return {"allowed": False, "status": {"code": code, "message": message}}


class StandIn:
    def __init__(self, cluster):
        self.cluster = cluster

    def label(self, item, labels):
        self.cluster.patch(kinds.POD.path("default", name_of(item)), {"metadata": {"labels": labels}})

    def delete(self, kind, name):
        self.cluster.api.write("DELETE", kind.path("default", name), {})

    def is_leaving(self, item):
        return bool(node_of(item)) and is_cordoned(self.cluster, node_of(item))

    def settle(self, count):
        self.cluster.wait(lambda: sum(map(is_ready, self.cluster.pods())) >= count, "its pods")
        self.cluster.await_settled()


class CloudNativePg(StandIn):
    ROLE = "cnpg.io/instanceRole"

    def __init__(self, cluster, *places):
        super().__init__(cluster)
        self.names, self.switchovers = [f"pg-{number}" for number in range(len(places))], 0
        roles = ["primary"] + ["replica"] * len(places)
        cluster.add(*(self._pod(*each) for each in zip(self.names, roles, places, strict=False)))
        cluster.add(selecting("pg-primary", {self.ROLE: "primary"}, minAvailable=1))
        if len(places) > 2:
            cluster.add(selecting("pg", {self.ROLE: "replica"}, minAvailable=len(places) - 2))
        self.settle(len(places))

    def _pod(self, name, role, on=None):
        return owned(name, "Cluster", "pg", {"cnpg.io/cluster": "pg", self.ROLE: role}, on=on)

    def reconcile(self):
        pods = self.cluster.pods("pg")
        for name in set(self.names) - set(map(name_of, pods)):
            self.cluster.create([self._pod(name, "replica")])
        (primary,) = (each for each in pods if each["metadata"]["labels"][self.ROLE] == "primary")
        others = [each for each in pods if each is not primary]
        whole = len(pods) == len(self.names) and all(map(is_ready, pods))
        successors = [each for each in others if not self.is_leaving(each)]
        if self.is_leaving(primary) and whole and successors and node_of(primary) not in map(node_of, others):
            self.switchovers += 1
            self.label(successors[0], {self.ROLE: "primary"})
            self.label(primary, {self.ROLE: "replica"})


class Zalando(StandIn):
    def __init__(self, cluster, on):
        super().__init__(cluster)
        self.switchovers = 0
        pg = deployment("pg", on=on, kind="StatefulSet", labels={"spilo-role": "replica"})
        cluster.arrange(*map(node, "abc"), pg)
        self.label(next(each for each in cluster.pods() if node_of(each) == "a"), {"spilo-role": "master"})
        cluster.add(selecting("postgres-pg-pdb", {"spilo-role": "master"}, minAvailable=1))
        self.settle(sum(on.values()))

    def reconcile(self):
        pods = self.cluster.pods()
        masters = [each for each in pods if each["metadata"]["labels"]["spilo-role"] == "master"]
        for master in filter(self.is_leaving, masters):
            if successors := [each for each in pods if is_ready(each) and not self.is_leaving(each)]:
                self.switchovers += 1
                self.label(successors[0], {"spilo-role": "master"})
                self.label(master, {"spilo-role": "replica"})
            elif len(pods) == 1:
                self.delete(kinds.POD, name_of(master))


class Strimzi(StandIn):
    """With Drain Cleaner, which denies the eviction, or else leaves that to a budget."""

    def __init__(self, cluster, *, denies):
        super().__init__(cluster)
        self.denies, self.to_roll, self.names = denies, set(), ["kafka-0", "kafka-1", "kafka-2"]
        cluster.add(*map(self._pod, self.names, "aab"), service("kafka"))
        cluster.add(budget("kafka", minAvailable=2 if denies else 3))
        self.settle(3)

    def _pod(self, name, on=None):
        return owned(name, "StrimziPodSet", "kafka", {"strimzi.io/kind": "Kafka"}, on=on)

    def review(self, request):
        if is_real(request):
            self.to_roll.add(request["name"])
        return denial(500, "the pod will be rolled by the Cluster Operator") if self.denies else {}

    def reconcile(self):
        pods = self.cluster.pods()
        for name in set(self.names) - set(map(name_of, pods)):
            self.cluster.create([self._pod(name)])
        for each in pods if sum(map(is_ready, pods)) == 3 else ():
            if name_of(each) in self.to_roll and self.is_leaving(each):
                return self.delete(kinds.POD, name_of(each))
        return None


class Rook(StandIn):
    OSD = {"app": "rook-ceph-osd"}

    def __init__(self, cluster, places):
        super().__init__(cluster)
        self.places = places
        for number, host in enumerate(places):
            labels = {**self.OSD, "osd": str(number), "topology-location-host": host}
            own = {"selector": {"matchLabels": labels}, "replicas": 1, "strategy": {"type": "Recreate"}}
            disk = {"nodeSelector": {HOST: host}, "volumes": [{"name": "dev", "hostPath": {"path": "/dev"}}]}
            cluster.add(deployment(f"osd-{number}", "100m", labels=labels, own=own, **disk))
        cluster.add(selecting("rook-ceph-osd", self.OSD, maxUnavailable=1))
        self.settle(len(places))

    def reconcile(self):
        hosts = (
            e["metadata"]["labels"]["topology-location-host"] for e in self.cluster.pods() if not node_of(e)
        )
        down = next((each for each in hosts if is_cordoned(self.cluster, each)), None)
        if down and self.cluster.api.find(kinds.BUDGET.path("default", "rook-ceph-osd")):
            for host in set(self.places) - {down}:
                labels = {"topology-location-host": host}
                self.cluster.add(selecting(f"rook-ceph-osd-host-{host}", labels, maxUnavailable=0))
            self.delete(kinds.BUDGET, "rook-ceph-osd")


class Longhorn(StandIn):
    def __init__(self, cluster):
        super().__init__(cluster)
        self.hosts = "ab"
        for name in (f"manager-{host}" for host in self.hosts):
            labels, volumes = (
                {"longhorn.io/component": "instance-manager"},
                [{"name": "h", "hostPath": {"path": "/"}}],
            )
            cluster.add(owned(name, "InstanceManager", name, labels, on=name[-1], volumes=volumes))
            cluster.add(budget(name, minAvailable=1))
        self.settle(3)

    def reconcile(self):
        users = self.cluster.api.items(kinds.POD.path(), labelSelector="app=user")
        for host in self.hosts:
            if is_cordoned(self.cluster, host) and host not in map(node_of, users):
                self.delete(kinds.BUDGET, f"manager-{host}")


class Eck(StandIn):
    """Its health is green only if every pod is Ready, and the test says that the shards have recovered."""

    def __init__(self, cluster, *, masters):
        super().__init__(cluster)
        prefix, self.masters, self.has_recovered = "elasticsearch.k8s.elastic.co/", masters, False
        labels = {"common.k8s.elastic.co/type": "elasticsearch", f"{prefix}cluster-name": "es"}
        labels |= {f"{prefix}node-data": "true", f"{prefix}node-ingest": "true"}
        cluster.arrange(
            *map(node, "abc"), deployment("es", on={"a": 2, "b": 1}, kind="StatefulSet", labels=labels)
        )
        for each in cluster.pods()[:masters]:
            self.label(each, {f"{prefix}node-master": "true"})
        cluster.add(budget("es", minAvailable=3))
        self.settle(3)

    def reconcile(self):
        is_green = self.has_recovered and sum(map(is_ready, self.cluster.pods())) == 3
        spec = {"minAvailable": 3 - (is_green and self.masters > 1)}
        self.cluster.patch(kinds.BUDGET.path("default", "es"), {"spec": spec})


class KubeVirt(StandIn):
    def __init__(self, cluster, *, migratable):
        super().__init__(cluster)
        self.migratable, self.is_evacuating = migratable, False
        cluster.add(self._pod("source", "a"))
        self.settle(1)

    def _pod(self, name, on=None):
        labels = {"kubevirt.io": "virt-launcher"}
        return owned(name, "VirtualMachineInstance", "vm", labels, on=on, restartPolicy="Never")

    def review(self, request):
        source = self.cluster.api.find(kinds.POD.path("default", request["name"]))
        if not source or source["status"]["phase"] == "Succeeded":
            return {}
        if not self.migratable:
            return denial(429, "VMI vm is configured with an eviction strategy but is not live-migratable")
        self.is_evacuating |= is_real(request)
        return denial(429, "Eviction triggered evacuation of VMI default/vm")

    def reconcile(self):
        pods = {name_of(each): each for each in self.cluster.pods()}
        if self.is_evacuating and "target" not in pods:
            self.cluster.create([self._pod("target")])
        elif "source" in pods and "target" in pods and is_ready(pods["target"]):
            ended = {"phase": "Succeeded", "conditions": [{"type": "Ready", "status": "False"}]}
            self.cluster.set_status(kinds.POD, "source", ended)


class Autoscaler(StandIn):
    """It adds a node for a pod that the scheduler has refused, and for nothing else."""

    KARPENTER = {"karpenter.sh/nodepool": "default"}

    def __init__(self, cluster):
        super().__init__(cluster)
        self.added = []

    def reconcile(self):
        conditions = (e for pod in self.cluster.pods() for e in pod["status"].get("conditions", ()))
        if not self.added and any(each.get("reason") == "Unschedulable" for each in conditions):
            self.added += self.cluster.add(merged(node("new"), {"metadata": {"labels": self.KARPENTER}}))
