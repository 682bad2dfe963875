"""Seeded clusters whose node a is drained, and the things that go wrong meanwhile."""

import contextlib
import time
from collections import Counter

from kube_rebalancer.cluster.client.api import ApiError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.processes import poll_until
from tests.support.builders import budget, deployment, node, taint
from tests.support.cluster import COOLDOWNS

FAULTS = ("rollout", "scale", "unready sibling", "crashing replacement", "blink", "uncordon", "kill")
_SPELL_SECONDS = 2
_KINDS = {
    "single": {},
    "web": {},
    "queue": {"own": {"strategy": {"type": "Recreate"}}},
    "db": {"kind": "StatefulSet", "own": {"podManagementPolicy": "Parallel"}},
}


def app_of(pod):
    return pod["metadata"].get("labels", {}).get("app", "")


def serves(pod):
    ready = any(
        each["type"] == "Ready" and each["status"] == "True" for each in pod["status"].get("conditions", ())
    )
    return ready and "deletionTimestamp" not in pod["metadata"]


class Scene:
    """Every pod starts on a, but for the replicas that are added once the other nodes are open."""

    def __init__(self, cluster, dice):
        self._cluster, self._dice = cluster, dice
        self.apps = ["single", "web", dice.choice(["queue", "db"])]
        self.on_a = {app: 1 if app == "single" else dice.randint(1, 3) for app in self.apps}
        self.replicas = {
            app: count + (app != "single" and dice.random() < 0.5) for app, count in self.on_a.items()
        }
        self.replicas = {app: min(count, 3) for app, count in self.replicas.items()}
        self.replicas_at_start = dict(self.replicas)
        self.budgeted = [app for app in self.apps[1:] if dice.random() < 0.4]
        self.taken_down = Counter()
        """By app, the Ready pods that the faults themselves have cost."""

    def build(self):
        cluster, others = self._cluster, ["b", "c"][: self._dice.randint(1, 2)]
        cluster.add(
            node("a"),
            *(deployment(app, "100m", on={"a": self.on_a[app]}, **_KINDS[app]) for app in self.apps),
        )
        cluster.await_settled()
        cluster.cordon(["a"])
        cluster.add(*map(node, others), *(budget(app, maxUnavailable=1) for app in self.budgeted))
        for app in self.apps:
            cluster.patch(self._path(app), {"spec": {"replicas": self.replicas[app]}})
        cluster.await_settled()
        cluster.uncordon(["a"])
        self.on_a = Counter(app_of(each) for each in cluster.pods() if each["spec"]["nodeName"] == "a")

    def clear(self):
        cluster = self._cluster
        cluster.kubelet.release()
        cluster.wait(cluster.remove_workloads, "the workloads to go")
        paths = [kinds.NODE.path(name=name) for name in "abc"]
        for path in (*paths, *(kinds.BUDGET.path("default", app) for app in self.budgeted), COOLDOWNS):
            if cluster.api.find(path):
                cluster.api.write("DELETE", path, {})

    def left_by_plain_evictions(self, app):
        return self.replicas_at_start[app] - (1 if app in self.budgeted else self.on_a[app])

    def strike(self, fault, witness, kill):
        cluster, dice = self._cluster, self._dice
        app = dice.choice(self.apps)
        match fault:
            case "rollout":
                template = {"metadata": {"annotations": {"restartedAt": "now"}}}
                cluster.patch(self._path(app), {"spec": {"template": template}})
                self.taken_down[app] += {"queue": 3, "db": 1}.get(app, 0)
            case "scale":
                change = dice.choice([-1, 1]) if self.replicas[app] > 1 else 1
                self.replicas[app] += change
                self.taken_down[app] += change < 0
                cluster.patch(self._path(app), {"spec": {"replicas": self.replicas[app]}})
            case "unready sibling":
                victim = self._take_down(app, lambda pod: True)
                if victim and dice.random() < 0.6:
                    time.sleep(_SPELL_SECONDS)  # The length of the fault.
                    self._set_ready(victim, True)
            case "crashing replacement" if dice.random() < 0.5:
                cluster.kubelet.hold(lambda labels: labels.get("app") == app)
            case "crashing replacement":
                poll_until(
                    lambda: (
                        (app, "a") in witness.removed
                        and self._take_down(app, lambda pod: pod["metadata"]["uid"] not in witness.started_on)
                    ),
                    10,
                )
            case "blink":
                self._set_node_ready("b", False)
                time.sleep(_SPELL_SECONDS)  # The length of the fault.
                self._set_node_ready("b", True)
            case "uncordon":
                cluster.uncordon(["a"])
            case "kill":
                kill()

    def heal(self):
        """So that the workloads can settle, and show what was left behind."""
        self._cluster.kubelet.release()
        for pod in self._cluster.pods():
            if pod["status"]["phase"] == "Running" and not serves(pod):
                self._set_ready(pod, True)

    def _take_down(self, app, among):
        victims = [each for each in self._cluster.pods(app) if serves(each) and among(each)]
        if not victims:
            return None
        self.taken_down[app] += 1
        self._set_ready(victim := self._dice.choice(victims), False)
        return victim

    def _set_ready(self, pod, ready):
        status = {"conditions": [{"type": "Ready", "status": str(ready)}]}
        patch = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
        with contextlib.suppress(ApiError):  # It may have gone.
            self._cluster.patch(f"{kinds.POD.path('default', pod['metadata']['name'])}/status", patch)

    def _set_node_ready(self, name, ready):
        """With the taint that the node lifecycle controller would add."""
        self._cluster.set_status(kinds.NODE, name, {"conditions": [{"type": "Ready", "status": str(ready)}]})
        taints = [] if ready else [taint("node.kubernetes.io/not-ready")]
        self._cluster.patch(kinds.NODE.path(name=name), {"spec": {"taints": taints}})

    def _path(self, app):
        return (kinds.STATEFUL_SET if app == "db" else kinds.DEPLOYMENT).path("default", app)
