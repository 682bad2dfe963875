"""Things that go wrong in the middle of a run, to its destination b or to its credentials."""

import threading

from kube_rebalancer.model.kube import kinds
from tests.support.builders import node, taint

OF_THE_NODE = ("deleted", "NotReady", "marked for removal", "never Ready")
OF_CREDENTIALS = ("rotated", "revoked")
_B = kinds.NODE.path(name="b")


def is_last_check(request):
    """The fresh read of the destination, after which nothing can keep an old pod from going."""
    return request.path.startswith("/api/v1/nodes?fieldSelector=metadata.name%3Db")


def strike_node(cluster, fault):
    if fault != "marked for removal":
        cluster.kubelet.hold_on("b")
    if fault == "deleted":
        cluster.api.write("DELETE", _B, {})
    elif fault == "NotReady":
        cluster.set_status(kinds.NODE, "b", {"conditions": [{"type": "Ready", "status": "Unknown"}]})
    elif fault == "marked for removal":
        cluster.patch(_B, {"spec": {"taints": [taint("ToBeDeletedByClusterAutoscaler")]}})


def stop_pods_on_b(cluster):
    """What the node lifecycle controller would do by and by. Until then their status says Ready."""
    for each in cluster.pods():
        if each["spec"].get("nodeName") == "b":
            status = {"conditions": [{"type": "Ready", "status": "False"}]}
            cluster.set_status(kinds.POD, each["metadata"]["name"], status)


def pile_again(cluster):
    """Leaves b as new, and every pod on a."""
    if cluster.api.find(_B):
        cluster.api.write("DELETE", _B, {})

    def emptied():
        doomed = [each for each in cluster.api.items(kinds.POD.path()) if each["spec"].get("nodeName") == "b"]
        if doomed:
            cluster.api.write(
                "DELETE",
                kinds.POD.path("default"),
                {"gracePeriodSeconds": 0},
                fieldSelector="spec.nodeName=b",
            )
        return not doomed and set(cluster.layout()) == {"a"}

    cluster.wait(emptied, "the pods to leave b")
    cluster.kubelet.release()
    cluster.await_settled()
    cluster.wait(emptied, "the pods to leave b")
    cluster.create([node("b")])


class Saboteur:
    """A proxy's `before`. It strikes once, ahead of the first request that `when` accepts."""

    def __init__(self, cluster, proxy, fault, when):
        self.struck = threading.Event()
        self.rejected = None
        """The token that the cluster no longer accepts."""
        self._cluster, self._proxy, self.fault, self._when = cluster, proxy, fault, when
        self._one_at_a_time = threading.Lock()

    def __call__(self, request):
        with self._one_at_a_time:
            if not self.struck.is_set() and self._when(request):
                self._strike(request)
                self.struck.set()
        return 401 if request.token == self.rejected else None

    def _strike(self, request):
        if self.fault in OF_THE_NODE:
            strike_node(self._cluster, self.fault)
            return
        self.rejected = request.token
        if self.fault == "rotated":
            self.issue_token()

    def issue_token(self):
        """A real one, in every kubeconfig that leads through the proxy."""
        sandbox = self._cluster.sandbox
        token = sandbox.service_account_token("kube-rebalancer", "kube-rebalancer")
        for name in ("applier", "operator-proxied"):
            sandbox.write_kubeconfig(name, token, self._proxy.url)
