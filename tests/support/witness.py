"""Counts ready pods from its own watch. It uses nothing of the product, so it cannot share a mistake."""

import json
import threading
import time
import uuid
from collections import Counter
from fractions import Fraction

import urllib3


class Witness:
    """Pods are grouped by their `app` label. Use it as a context; the counts are final once it has ended."""

    def __init__(self, sandbox):
        self._server = f"https://127.0.0.1:{sandbox.port}"
        headers = {"Authorization": f"Bearer {sandbox.admin_token}", "Content-Type": "application/json"}
        self._http = urllib3.PoolManager(
            ca_certs=str(sandbox.authority), headers=headers, retries=False, maxsize=2
        )
        self._health_monitor = f"witness-{uuid.uuid4().hex[:8]}"
        self._serving = {}
        self._ready = Counter()
        self._ready_since = {}
        self._failure = None
        self.started_on = {}
        self.removed = []
        """(app, node) of each pod that was told to go, in order."""
        self.removed_names = set()
        self.served_on = {}
        """By name, the node of each pod that was ever Ready."""
        self.arrived = []
        """(app, node) of each new pod, in order."""
        self.nominated = {}
        """(app, node) of each pod that was nominated to a node before it was bound, by UID."""
        self.overlaps = []
        """For each removal, how long before it the app's newest pod had become Ready."""
        self.relabelled = set()
        """The names of the pods whose labels changed once they had a node."""
        self.seconds_short, self.seconds_down, self._noted_at = Counter(), Counter(), {}
        """By app, until its last change."""
        self._labels = {}
        self._gone = set()

    def __enter__(self):
        pods = self._get("/api/v1/pods")
        self._deployments, self._availability = self._deployment_writes(), self._available_conditions()
        for pod in pods["items"]:
            self.started_on[pod["metadata"]["uid"]] = pod["spec"].get("nodeName")
            self._count(pod, deleted=False)
        self._placed = set(self.started_on)
        self.at_start, self.fewest, self.most = (
            Counter(self._ready),
            Counter(self._ready),
            Counter(self._ready),
        )
        self.fewest_in_all = self.most_in_all = self._ready.total()
        self._thread = threading.Thread(
            target=self._follow, args=(pods["metadata"]["resourceVersion"],), daemon=True
        )
        self._thread.start()
        return self

    def __exit__(self, *_):
        # Once the watch shows this pod, it has shown everything before it.
        spec = {
            "containers": [{"name": "c", "image": "c"}],
            "schedulingGates": [{"name": "example.com/never"}],
        }
        path = "/api/v1/namespaces/default/pods"
        self._http.request(
            "POST", self._server + path, json={"metadata": {"name": self._health_monitor}, "spec": spec}
        )
        self._thread.join(60)
        self._http.request("DELETE", f"{self._server}{path}/{self._health_monitor}")
        assert not self._failure, self._failure
        assert not self._thread.is_alive(), "the witness fell behind"
        now = self._deployment_writes()
        self.written = sorted(name for name in self._deployments if now.get(name) != self._deployments[name])
        now = self._available_conditions()
        self.availability_changed = sorted(name for name in now if now[name] != self._availability.get(name))

    @property
    def dipped(self):
        return sorted(app for app, count in self.at_start.items() if self.fewest[app] < count)

    @property
    def emptied(self):
        return [app for app in self.dipped if self.fewest[app] == 0]

    @property
    def wasted(self):
        """Removals that were cancelled out by a pod of the same app arriving on the same node."""
        return len(self.removed) - (Counter(self.removed) - Counter(self.arrived)).total()

    def imbalance(self):
        """Fullest minus emptiest healthy node, in points, on the worse of CPU and memory."""
        nodes = {
            n["metadata"]["name"]: n
            for n in self._get("/api/v1/nodes")["items"]
            if not n["spec"].get("taints") and _is_ready(n)
        }
        used = Counter()
        for pod in self._get("/api/v1/pods")["items"]:
            if "deletionTimestamp" not in pod["metadata"]:
                for name in ("cpu", "memory"):
                    used[pod["spec"].get("nodeName"), name] += _requested(pod["spec"], name)
        gaps = []
        for name in ("cpu", "memory"):
            loads = [
                used[key, name] / _size(node["status"]["allocatable"][name]) for key, node in nodes.items()
            ]
            gaps.append(max(loads) - min(loads))
        return float(100 * max(gaps))

    def _get(self, path):
        return self._http.request("GET", self._server + path).json()

    def _deployment_writes(self):
        """Everything about each Deployment but its status, which its controller writes."""
        writes = {}
        for each in self._get("/apis/apps/v1/deployments")["items"]:
            metadata = each["metadata"]
            managers = [entry for entry in metadata["managedFields"] if entry.get("subresource") != "status"]
            writes[metadata["name"]] = metadata["generation"], metadata.get("labels"), managers
        return writes

    def _available_conditions(self):
        """One that has changed and changed back has a later time."""
        return {
            each["metadata"]["name"]: [
                c for c in each["status"].get("conditions", ()) if c["type"] == "Available"
            ]
            for each in self._get("/apis/apps/v1/deployments")["items"]
        }

    def _follow(self, version):
        deadline = None
        while deadline is None or time.monotonic() < deadline:
            url = f"{self._server}/api/v1/pods?watch=true&resourceVersion={version}"
            try:
                response = self._http.request("GET", url, preload_content=False)
                for line in response if response.status == 200 else ():
                    event, deadline = json.loads(line), None
                    if event["type"] == "ERROR":
                        self._failure = f"the witness missed events: {event['object']}"
                        return
                    if event["object"]["metadata"]["name"] == self._health_monitor:
                        response.close()
                        return
                    self._note(event["object"], event["type"] == "DELETED")
                    version = event["object"]["metadata"]["resourceVersion"]
            except (urllib3.exceptions.HTTPError, json.JSONDecodeError):
                pass
            deadline = deadline or time.monotonic() + 120
            time.sleep(0.1)  # The API server is restarting; do not spin on its port.
        self._failure = "the witness lost the API server"

    def _note(self, pod, deleted):
        uid, node, app = pod["metadata"]["uid"], pod["spec"].get("nodeName"), _app(pod)
        now = time.monotonic()
        if self._ready[app] < self.at_start[app]:
            self.seconds_short[app] += now - self._noted_at[app]
            self.seconds_down[app] += (now - self._noted_at[app]) * (not self._ready[app])
        self._noted_at[app] = now
        self._count(pod, deleted)
        self.fewest[app] = min(self.fewest[app], self._ready[app])
        self.most[app] = max(self.most[app], self._ready[app])
        self.fewest_in_all = min(self.fewest_in_all, self._ready.total())
        self.most_in_all = max(self.most_in_all, self._ready.total())
        if not node and "nominatedNodeName" in pod["status"]:
            self.nominated[uid] = app, pod["status"]["nominatedNodeName"]
        if node and uid not in self._placed:
            self._placed.add(uid)
            self.arrived.append((app, node))
        if (deleted or "deletionTimestamp" in pod["metadata"]) and uid not in self._gone:
            self._gone.add(uid)
            self.removed.append((app, node))
            self.removed_names.add(pod["metadata"]["name"])
            self.overlaps.append(time.monotonic() - self._ready_since.get(app, 0))

    def _count(self, pod, deleted):
        labels = pod["metadata"].get("labels")
        if pod["spec"].get("nodeName") and self._labels.setdefault(pod["metadata"]["uid"], labels) != labels:
            self.relabelled.add(pod["metadata"]["name"])
        serving = _is_ready(pod) and not deleted and "deletionTimestamp" not in pod["metadata"]
        change = serving - self._serving.get(pod["metadata"]["uid"], False)
        self._serving[pod["metadata"]["uid"]] = serving
        self._ready[_app(pod)] += change
        if change > 0:
            self._ready_since[_app(pod)] = time.monotonic()
            self.served_on[pod["metadata"]["name"]] = pod["spec"].get("nodeName")


def _is_ready(item):
    conditions = item["status"].get("conditions", [])
    return any(each["type"] == "Ready" and each["status"] == "True" for each in conditions)


def _app(pod):
    return pod["metadata"].get("labels", {}).get("app", "")


def _requested(spec, name):
    """The larger of what the pod needs while it runs, and at the peak of its start."""

    def of(container):
        return _size(container.get("resources", {}).get("requests", {}).get(name, "0"))

    sidecars = peak = 0
    for container in spec.get("initContainers", []):
        peak = max(peak, sidecars + of(container))
        if container.get("restartPolicy") == "Always":
            sidecars += of(container)
    return max(peak, sidecars + sum(map(of, spec["containers"])))


def _size(text):
    for suffix, factor in (("m", Fraction(1, 1000)), ("Ki", 2**10), ("Mi", 2**20), ("Gi", 2**30)):
        if text.endswith(suffix):
            return int(text.removesuffix(suffix)) * factor
    return Fraction(text)
