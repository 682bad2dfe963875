"""The sandbox, with the verbs that tests use."""

import contextlib
import json
from collections import Counter
from datetime import UTC, datetime

import yaml

from kube_rebalancer.cluster.client.api import MERGE_PATCH
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.admin import Admin
from tests.support import builders, commands
from tests.support.builders import OURS
from tests.support.cluster_commands import Commands
from tests.support.cluster_operator import Operators

SCENARIOS = commands.ROOT / "tests" / "scenarios"
LEASE = kinds.LEASE.path("kube-system", "kube-rebalancer")
COOLDOWNS = kinds.CONFIG_MAP.path("kube-system", "kube-rebalancer-cooldowns")
_CONTROLLERS = (
    kinds.DEPLOYMENT,
    kinds.STATEFUL_SET,
    kinds.Resource("DaemonSet", "apps/v1", "daemonsets"),
    kinds.Resource("Job", "batch/v1", "jobs"),
    kinds.REPLICA_SET,
)
_KEPT = ("Namespace", "CustomResourceDefinition")


def load_scenario(name):
    return yaml.load((SCENARIOS / f"{name}.yaml").read_text(), yaml.CSafeLoader)


def mark_of(item):
    annotation = item["metadata"].get("annotations", {}).get(OURS + "move", "")
    return annotation.removeprefix("v2.") or item["metadata"].get("labels", {}).get(OURS + "move")


class Cluster(Commands, Operators, Admin):
    def __init__(self, sandbox):
        super().__init__(sandbox)
        self.kubelet = sandbox.kubelet
        self.operators = {}
        self.flags_of = {}
        self._created = set()
        self._scheduler_is_starting = self._scheduler_is_plain = False

    # Setting the scene.

    def add(self, *objects):
        stored = []
        for item in objects:
            path = self.path_of(item)
            if item["kind"] in _KEPT and self.api.find(path):
                continue
            if item["kind"] not in _KEPT:
                self._created.add(path)
            stored += self.create([{key: value for key, value in item.items() if key != "on"}])
        return stored

    def path_of(self, item):
        return self.resource_of(item).path(
            item["metadata"].get("namespace", "default"), item["metadata"]["name"]
        )

    def arrange(self, *objects, profile=None):
        """Puts each workload's pods where its `on` says, with a scheduler that knows it all."""
        if profile is None and self._scheduler_can_stay(objects):
            # While there is no node, the scheduler can place nothing. That is cheaper than a restart.
            self.add(*(each for each in objects if each["kind"] != "Node"))
            for workload in (item for item in objects if item.get("on")):
                self.place(workload, once_refused=True)
            self.add(*(each for each in objects if each["kind"] == "Node"))
        else:
            self.stop_scheduler()
            self.add(*objects)
            for workload in (item for item in objects if item.get("on")):
                self.place(workload)
            self.sandbox.launch_scheduler(profile)
            self._scheduler_is_starting, self._scheduler_is_plain = True, profile is None
        self._await_arranged()

    def _await_arranged(self):
        """A claim's or a quota's status can come long after the pods have started."""
        self.await_settled()
        for kind, is_ready in (
            (kinds.CLAIM, lambda status: status["phase"] == "Bound"),
            (kinds.QUOTA, lambda status: status.get("used")),
        ):
            if any(f"/{kind.plural}/" in each for each in self._created):
                self.wait(
                    lambda k=kind, f=is_ready: all(f(each["status"]) for each in self.api.items(k.path())),
                    kind.plural,
                )

    def stop_scheduler(self):
        self.sandbox.processes.stop("kube-scheduler")
        self._scheduler_is_plain = False

    def _scheduler_can_stay(self, objects):
        def is_placed(item):
            spec = item.get("spec", {})
            if "template" in spec:
                pod = spec["template"]["spec"]
                return item.get("on") and not {"schedulerName", "schedulingGates", "nodeName"} & pod.keys()
            return item["kind"] != "Pod" or "nodeName" in spec

        few = sum(sum(each.get("on", {}).values()) for each in objects) <= 20
        has_nodes = any("/nodes/" in each for each in self._created)
        return self._scheduler_is_plain and few and not has_nodes and all(map(is_placed, objects))

    def await_scheduler(self):
        """Before anything with a timeout. Tests that only plan need not wait for it."""
        if self._scheduler_is_starting:
            self.sandbox.await_scheduler()
            self._scheduler_is_starting = False

    def play(self, scenario):
        objects = scenario["objects"]
        self.arrange(*(each for each in objects if each["kind"] == "Node"))
        self.add(*(each for each in objects if each["kind"] != "Node"))
        self._await_arranged()
        for step in scenario["steps"]:
            self.drain(step.get("drain", []))
            self.await_settled()
            self.uncordon(step.get("uncordon", []))

    def patch(self, path, patch):
        return self.api.write("PATCH", path, patch, MERGE_PATCH)

    def set_status(self, kind, name, status, namespace="default"):
        self.patch(f"{kind.path(namespace, name)}/status", {"status": status})

    def set_unready(self, pod):
        status = {"conditions": [{"type": "Ready", "status": "False"}]}
        self.set_status(kinds.POD, pod["metadata"]["name"], status, pod["metadata"]["namespace"])

    def cut_off(self, node):
        """As the node lifecycle controller marks it, which the sandbox does not run."""
        self.kubelet.silent_nodes.add(node)
        self.set_status(kinds.NODE, node, {"conditions": [{"type": "Ready", "status": "Unknown"}]})
        taints = [builders.taint("node.kubernetes.io/unreachable")]
        self.patch(kinds.NODE.path(name=node), {"spec": {"taints": taints}})
        for pod in (each for each in self.pods() if each["spec"].get("nodeName") == node):
            self.set_unready(pod)

    def scale(self, name, replicas):
        self.kubectl("scale", f"deployment/{name}", f"--replicas={replicas}")

    def evict(self, pod):
        eviction = builders.resource("policy/v1", "Eviction", pod["metadata"]["name"])
        self.api.write(
            "POST",
            f"{kinds.POD.path(pod['metadata']['namespace'], pod['metadata']['name'])}/eviction",
            eviction,
        )

    def grant(self, *rules, namespace="kube-rebalancer", name="kube-rebalancer"):
        """Adds to what a service account may do, and returns once the authoriser knows."""
        account = {"kind": "ServiceAccount", "name": name, "namespace": namespace}
        last = rules[-1]
        plural, _, subresource = last["resources"][0].partition("/")
        attributes = {
            "verb": last["verbs"][0],
            "group": last["apiGroups"][0],
            "resource": plural,
            "subresource": subresource,
        }
        attributes["name"] = last.get("resourceNames", [""])[0]
        review = {
            "spec": {"user": f"system:serviceaccount:{namespace}:{name}", "resourceAttributes": attributes}
        }
        group, name = "rbac.authorization.k8s.io", f"extra-{len(self._created)}"
        role = {"apiGroup": group, "kind": "ClusterRole", "name": name}
        self.add(
            builders.resource(f"{group}/v1", "ClusterRole", name, rules=list(rules)),
            builders.resource(f"{group}/v1", "ClusterRoleBinding", name, roleRef=role, subjects=[account]),
        )
        reviews = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        self.wait(lambda: self.api.write("POST", reviews, review)["status"]["allowed"], "the permission")

    def revoke_grants(self):
        for path in [each for each in self._created if "/clusterrolebindings/extra-" in each]:
            self.api.write("DELETE", path, {})

    def refusal(self, method, path, body, content_type="application/json"):
        """Why the API server would refuse a write, if it would."""
        try:
            self.api.impatient().write(method, path, body, content_type, dryRun="All")
        except RebalancerError as error:
            return str(error)
        return None

    def place(self, workload, *, once_refused=False):
        """Binds its pods as they appear, or once the scheduler has refused them."""
        namespace, app = workload["metadata"]["namespace"], workload["metadata"]["name"]
        nodes = list(Counter(workload["on"]).elements())

        bound = set()

        def bind_what_is_there():
            # From the server's cache, which is far cheaper but may still show a bound pod as unbound.
            unbound = {"labelSelector": f"app={app}", "fieldSelector": "spec.nodeName=", "resourceVersion": 0}
            found = {
                each["metadata"]["name"]
                for each in self.api.items(kinds.POD.path(namespace), **unbound)
                if each["status"].get("conditions") or not once_refused
            }
            for name in sorted(found - bound):
                bound.add(name)
                binding = builders.resource(
                    "v1", "Binding", name, target={"kind": "Node", "name": nodes.pop(0)}
                )
                self.api.write("POST", f"{kinds.POD.path(namespace, name)}/binding", binding)
            return not nodes

        self.wait(bind_what_is_there, f"the pods of {app}")

    # Looking.

    def until(self, probe, what, seconds=90):
        seen = []
        self.wait(lambda: seen.append(probe()) or seen[-1], what, seconds)
        return seen[-1]

    def pods(self, app=None):
        found = self.api.items(kinds.POD.path(), labelSelector=f"app={app}" if app else "")
        return [each for each in found if "deletionTimestamp" not in each["metadata"]]

    def pod_names(self, app=None):
        return {each["metadata"]["name"] for each in self.pods(app)}

    def age_of_newest_pod(self):
        born = max(datetime.fromisoformat(each["metadata"]["creationTimestamp"]) for each in self.pods())
        return round((datetime.now(UTC) - born).total_seconds())

    def layout(self, app=None):
        return Counter(each["spec"].get("nodeName") for each in self.pods(app))

    def replicas(self):
        return {
            each["metadata"]["name"]: each["spec"]["replicas"]
            for each in self.api.items(kinds.DEPLOYMENT.path())
        }

    def marked(self, mark):
        return [each for each in self.pods() if mark_of(each) == mark]

    def handed_over(self):
        return self.marked("handed-over")

    def await_surge(self, app):
        """The old pod and its replacement, once that is bound."""
        old = self.until(self.handed_over, "a handover")[0]
        count = self.replicas()[app] + 1
        self.wait(
            lambda: self.layout(app).total() == count and None not in self.layout(app), "the replacement"
        )
        return old

    def traces(self):
        """Whatever a move could have left behind."""
        marks = (OURS + "move", OURS + "restore", OURS + "steering", "pod-deletion-cost")
        found = []
        for kind in (kinds.POD, kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.NODE):
            for item in self.api.items(kind.path()):
                metadata = {**item["metadata"], "managedFields": None}
                text = json.dumps([metadata, item["spec"]])
                owners = [each["kind"] for each in metadata.get("ownerReferences", [])]
                if any(mark in text for mark in marks) or (kind is kinds.POD and "Deployment" in owners):
                    found.append(f"{kind.name} {metadata['name']}")
        return found

    def assert_whole(self, replicas):
        self.await_settled()
        assert self.traces() == []
        assert self.replicas() == replicas
        assert {app: len(self.pods(app)) for app in replicas} == replicas

    def events(self, name):
        return self.api.items(
            kinds.EVENT.path(), fieldSelector=f"involvedObject.name={name},source=kube-rebalancer"
        )

    def lease_holder(self):
        return self.api.get(LEASE)["spec"]["holderIdentity"]

    def cooldowns(self):
        stored = self.api.find(COOLDOWNS)
        return json.loads(stored["data"]["cooldowns.json"])["workloads"] if stored else {}

    def expire_lease(self):
        """Spares a test the 15 s for which the Lease of a holder that it has killed would last."""
        if self.api.find(LEASE):
            self.patch(LEASE, {"spec": {"holderIdentity": ""}})

    # Between tests.

    def wipe(self):
        for name in self.operators:
            self.sandbox.processes.stop(name)
        self.operators.clear()
        self.reset_kubelet()
        self.wait(self.remove_workloads, "the workloads to go")
        for path in sorted({*self._created, *self._state()}):
            if self.api.find(path):
                self.api.write("DELETE", path, {})
        self.wait(lambda: not any(map(self.api.find, self._created)), "the objects to go")
        self._created.clear()
        for each in self.api.items(kinds.EVENT.path(), fieldSelector="source=kube-rebalancer"):
            self.api.write(
                "DELETE", kinds.EVENT.path(each["metadata"]["namespace"], each["metadata"]["name"]), {}
            )

    def reset_kubelet(self):
        self.kubelet.release()
        self.kubelet.silent_nodes.clear()
        self.kubelet.start_delay, self.kubelet.stop_delay = 0.1, 0.5

    def _state(self):
        for kind, name in (
            (kinds.LEASE, "kube-rebalancer"),
            (kinds.LEASE, "kube-rebalancer-maintenance"),
            (kinds.CONFIG_MAP, "kube-rebalancer-cooldowns"),
        ):
            for each in self.api.items(kind.path(), fieldSelector=f"metadata.name={name}"):
                yield kind.path(each["metadata"]["namespace"], name)

    def remove_workloads(self):
        clean = True
        for kind in (*_CONTROLLERS, kinds.POD):
            for namespace in {each["metadata"]["namespace"] for each in self.api.items(kind.path())}:
                clean = False
                options = {"gracePeriodSeconds": 0, "propagationPolicy": "Background"}
                with contextlib.suppress(
                    RebalancerError
                ):  # Too many for one request; the next round goes on.
                    self.api.impatient().write("DELETE", kind.path(namespace), options)
        return clean
