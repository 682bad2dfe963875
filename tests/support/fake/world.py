"""Controllers, a scheduler and kubelets in miniature. They share no code with the product."""

import hashlib
import itertools
import json
from collections import Counter, defaultdict
from datetime import timedelta

from tests.support.builders import taint
from tests.support.fake.lockstep import Lockstep
from tests.support.fake.server import PLURALS, FakeApi, Store, patched, refusal

_COST = "controller.kubernetes.io/pod-deletion-cost"


def name_of(item):
    return item["metadata"]["name"]


def app_of(pod):
    return pod["metadata"].get("labels", {}).get("app", "")


def is_active(pod):
    return "deletionTimestamp" not in pod["metadata"] and pod["status"]["phase"] != "Succeeded"


def is_ready(pod):
    return is_active(pod) and {"type": "Ready", "status": "True"} in pod["status"].get("conditions", ())


class World:
    """Pods are grouped by their `app` label."""

    def __init__(self, *objects):
        self.clock = Lockstep(self._tick)
        self.store = Store(self.clock)
        self.api = FakeApi(self.clock, self.store, self._evict)
        self.start_seconds = defaultdict(lambda: 2)
        self.serves_for = {}
        """By app, how long each new pod is Ready before it crashes."""
        self.elects_a_leader = set()
        self.evicted = []
        self._numbers = itertools.count()
        self._bound_at, self._deleted_at, self._triggers = {}, {}, []
        self.add(*objects)
        self.fewest = Counter(self.ready())
        self.store.on_write = self._count

    def add(self, *objects):
        for item in objects:
            stored = {key: value for key, value in item.items() if key != "on"}
            running = {"status": _running()} if item["kind"] == "Pod" else {}
            self.store.put(PLURALS[item["kind"]], stored | running)
            self._reconcile()
            unbound = [each for each in self.pods(name_of(item)) if "nodeName" not in each["spec"]]
            for pod, node in zip(unbound, Counter(item.get("on", {})).elements(), strict=False):
                self.store.patch("pods", name_of(pod), spec={"nodeName": node}, status=_running())
        self._reconcile()

    # What a test does and sees.

    def when(self, condition, action, *, after=0):
        self._triggers.append((condition, action, after))

    def at(self, seconds, action):
        self.when(lambda: self.clock.elapsed >= seconds, action)

    def pods(self, app=None):
        return [each for each in self.store.all("pods") if is_active(each) and app in (None, app_of(each))]

    def layout(self, app=None):
        return Counter(each["spec"].get("nodeName") for each in self.pods(app))

    def ready(self):
        return Counter(app_of(each) for each in self.store.all("pods") if is_ready(each))

    def handed_over(self):
        return [each for each in self.pods() if _owner(each).get("kind") == "Deployment"]

    def traces(self):
        return [name_of(each) for each in self.pods() if "kube-rebalancer.io/move" in json.dumps(each)]

    def set_ready(self, pod, ready):
        self._bound_at.pop(pod["metadata"]["uid"], None)
        self.store.patch("pods", name_of(pod), status=_running(ready))

    def set_node_ready(self, name, ready):
        taints = [] if ready else [taint("node.kubernetes.io/not-ready")]
        conditions = [{"type": "Ready", "status": str(ready)}]
        self.store.patch("nodes", name, spec={"taints": taints}, status={"conditions": conditions})

    def blink(self, name, seconds):
        self.set_node_ready(name, False)
        self.at(self.clock.elapsed + seconds, lambda: self.set_node_ready(name, True))

    def cordon(self, name, cordoned=True):
        self.store.patch("nodes", name, spec={"unschedulable": cordoned})

    def roll_out(self, app):
        template = {"metadata": {"annotations": {"restartedAt": str(self.clock.elapsed)}}}
        self.store.patch("deployments", app, spec={"template": template})

    # What the cluster does.

    def _count(self):
        ready = self.ready()
        for app in self.fewest:
            self.fewest[app] = min(self.fewest[app], ready[app])

    def _tick(self):
        assert self.clock.elapsed < 3600, "it has hung"
        with self.store.lock:
            for trigger in [each for each in self._triggers if each[0]()]:
                self._triggers.remove(trigger)
                _, action, after = trigger
                self.at(self.clock.elapsed + after, action) if after else action()
            self._run_pods()
            self._reconcile()
            self._schedule()

    def _evict(self, pod, *, dry_run):
        budget = self.store.get("poddisruptionbudgets", app_of(pod))
        if budget and is_ready(pod) and self._budget_status(budget)["disruptionsAllowed"] < 1:
            message = "Cannot evict pod as it would violate the pod's disruption budget."
            raise refusal(429, message, causes=[{"reason": "DisruptionBudget"}])
        if not dry_run:
            self.evicted.append((app_of(pod), self.clock.elapsed))
            self._delete(pod)
        return {}

    def _delete(self, pod):
        self._deleted_at[pod["metadata"]["uid"]] = self.clock.elapsed
        deadline = self.clock.now() + timedelta(seconds=30)
        self.store.patch("pods", name_of(pod), metadata={"deletionTimestamp": deadline.isoformat()})

    def _run_pods(self):
        now = self.clock.elapsed
        for pod in self.store.all("pods"):
            uid, app = pod["metadata"]["uid"], app_of(pod)
            if uid in self._deleted_at:
                if now >= self._deleted_at[uid] + 1:
                    self.store.delete("pods", name_of(pod))
            elif "Withdrawn" in str(pod["status"]):
                continue
            elif app in self.elects_a_leader:
                if "nodeName" in pod["spec"] and not self.ready()[app]:
                    self.set_ready(pod, True)
            elif uid in self._bound_at and (age := now - self._bound_at[uid] - self.start_seconds[app]) >= 0:
                self.store.patch(
                    "pods", name_of(pod), status=_running(age < self.serves_for.get(app, age + 1))
                )

    def _schedule(self):
        for pod in (each for each in self.pods() if "nodeName" not in each["spec"]):
            room = {name_of(each): self._room(each, pod) for each in self.store.all("nodes")}
            if room[best := max(room, key=room.get)] >= 0:
                self._bound_at[pod["metadata"]["uid"]] = self.clock.elapsed
                self.store.patch("pods", name_of(pod), spec={"nodeName": best}, status={"conditions": []})
            else:
                refused = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}
                self.store.patch("pods", name_of(pod), status={"conditions": [refused]})

    def _room(self, node, pod):
        closed = node["spec"].get("unschedulable") or node["spec"].get("taints")
        selected = pod["spec"].get("nodeSelector", {}).items() <= node["metadata"]["labels"].items()
        if not selected or (closed and {"operator": "Exists"} not in pod["spec"].get("tolerations", ())):
            return -1
        there = [each for each in self.store.all("pods") if each["spec"].get("nodeName") == name_of(node)]
        requests = (
            each["spec"]["containers"][0]["resources"]["requests"].get("cpu", "0") for each in (*there, pod)
        )
        return _millis(node["status"]["allocatable"]["cpu"]) - sum(map(_millis, requests))

    def _reconcile(self):
        for each in self.store.all("deployments"):
            self._roll(each)
        for each in self.store.all("replicasets"):
            self._scale(each)
        for each in self.store.all("statefulsets"):
            for name in (f"{name_of(each)}-{number}" for number in range(each["spec"]["replicas"])):
                if not self.store.get("pods", name):
                    self._create(each, name)
                ordered = each["spec"].get("podManagementPolicy") != "Parallel" and self.clock.elapsed
                if ordered and not is_ready(self.store.get("pods", name)):
                    break
            self._write_status("statefulsets", each, self._owned(each), self._owned(each))
        for each in self.store.all("jobs"):
            self._retry(each)
        for each in self.store.all("poddisruptionbudgets"):
            self.store.patch("poddisruptionbudgets", name_of(each), status=self._budget_status(each))

    def _roll(self, deployment):
        """Every new pod starts at once, and an old one goes for each that is Ready."""
        spec = deployment["spec"]
        revision = hashlib.sha256(json.dumps(spec["template"], sort_keys=True).encode()).hexdigest()[:5]
        name, labels = f"{name_of(deployment)}-{revision}", {"pod-template-hash": revision}
        own = patched(
            spec, {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}}}
        )
        metadata = {"name": name, "namespace": "default", "ownerReferences": [_reference(deployment)]}
        fresh = {"apiVersion": "apps/v1", "kind": "ReplicaSet", "metadata": metadata, "spec": own}
        new = self.store.put("replicasets", patched(self.store.get("replicasets", name), fresh))
        every = [each for each in self.store.all("replicasets") if _owner(each) == _reference(deployment)]
        for old in (each for each in every if name_of(each) != name):
            missing = max(spec["replicas"] - sum(map(is_ready, self._owned(new))), 0)
            self.store.patch(
                "replicasets", name_of(old), spec={"replicas": min(old["spec"]["replicas"], missing)}
            )
        pods = [pod for each in every for pod in self._owned(each)]
        self._write_status("deployments", deployment, pods, self._owned(new))

    def _scale(self, replica_set):
        def worth(pod):
            cost = int(pod["metadata"].get("annotations", {}).get(_COST, 0))
            return "nodeName" in pod["spec"], is_ready(pod), cost, -int(pod["metadata"]["uid"][4:])

        pods, wanted = (
            sorted(self._owned(replica_set), key=worth, reverse=True),
            replica_set["spec"]["replicas"],
        )
        for pod in pods[wanted:]:
            self._delete(pod)
        for _ in range(wanted - len(pods)):
            self._create(replica_set)

    def _retry(self, job):
        every = [each for each in self.store.all("pods") if _owner(each) == _reference(job)]
        if "status" in job and (self._owned(job) or "Succeeded" in json.dumps(every)):
            self.store.patch("jobs", name_of(job), status={"succeeded": int(not self._owned(job))})
        elif not job.get("status", {}).get("succeeded") and not job.get("status", {}).get("conditions"):
            failed = job["status"]["failed"] + 1 if "status" in job else 0
            conditions = [{"type": "Failed", "status": "True"}] * (
                failed > job["spec"].get("backoffLimit", 6)
            )
            self.store.patch("jobs", name_of(job), status={"failed": failed, "conditions": conditions})
            if not conditions:
                self._create(job)

    def _owned(self, owner):
        return [each for each in self.pods() if _owner(each).get("uid") == owner["metadata"]["uid"]]

    def _create(self, owner, name=None):
        name = name or f"{name_of(owner)}-{next(self._numbers):03}"
        metadata = {"name": name, "namespace": "default", "ownerReferences": [_reference(owner)]}
        self.store.put(
            "pods", patched(owner["spec"]["template"], {"metadata": metadata, "status": {"phase": "Pending"}})
        )

    def _write_status(self, plural, workload, pods, updated):
        status = {
            "observedGeneration": workload["metadata"]["generation"],
            "replicas": len(pods),
            "updatedReplicas": len(updated),
            "availableReplicas": sum(map(is_ready, pods)),
        }
        self.store.patch(plural, name_of(workload), status=status)

    def _budget_status(self, budget):
        app, spec = name_of(budget), budget["spec"]
        workload = self.store.get("deployments", app) or self.store.get("statefulsets", app)
        expected, healthy = workload["spec"]["replicas"], self.ready()[app]
        desired = spec["minAvailable"] if "minAvailable" in spec else expected - spec["maxUnavailable"]
        return {
            "observedGeneration": budget["metadata"]["generation"],
            "expectedPods": expected,
            "currentHealthy": healthy,
            "desiredHealthy": desired,
            "disruptionsAllowed": max(healthy - desired, 0),
        }


def _running(ready=True):
    return {"phase": "Running", "conditions": [{"type": "Ready", "status": str(ready)}]}


def _reference(owner):
    identity = {"name": name_of(owner), "uid": owner["metadata"]["uid"]}
    return {"apiVersion": owner["apiVersion"], "kind": owner["kind"], **identity, "controller": True}


def _owner(item):
    return next(iter(item["metadata"].get("ownerReferences", ())), {})


def _millis(cpu):
    return int(cpu[:-1]) if cpu.endswith("m") else 1000 * int(cpu)
