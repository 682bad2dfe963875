"""What an administrator does to the sandbox: create objects, drain nodes, install the operator."""

import sys
from collections.abc import Callable, Iterable, Sequence
from importlib import resources
from pathlib import Path
from subprocess import Popen

import yaml

from kube_rebalancer.cluster.client.api import MERGE_PATCH, ApiError
from kube_rebalancer.cluster.snapshot_reader import is_served
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.control_plane import Sandbox
from kube_rebalancer.sandbox.processes import poll_until


class Admin:
    def __init__(self, sandbox: Sandbox) -> None:
        self.sandbox = sandbox
        self.api = sandbox.api
        self._resources: dict[tuple[str, str], kinds.Resource] = {}

    def wait(self, condition: Callable[[], object], what: str, seconds: float = 120) -> None:
        if not poll_until(lambda: bool(condition()), seconds):
            raise RebalancerError(f"waited {seconds:g} s in vain for {what}")

    def resource_of(self, item: Json) -> kinds.Resource:
        api_version, kind = key = item["apiVersion"], item["kind"]
        if key not in self._resources:
            root = kinds.Resource(kind, api_version, "").path()
            for each in self.api.get(root)["resources"]:
                if "/" not in each["name"]:
                    found = kinds.Resource(each["kind"], api_version, each["name"], each["namespaced"])
                    self._resources[api_version, each["kind"]] = found
        return self._resources[key]

    def create(self, items: Iterable[Json]) -> list[Json]:
        return [
            self.api.write(
                "POST", self.resource_of(item).path(item["metadata"].get("namespace", "default")), item
            )
            for item in items
        ]

    def cordon(self, nodes: Iterable[str], *, cordoned: bool = True) -> None:
        for node in nodes:
            self.api.write(
                "PATCH", kinds.NODE.path(name=node), {"spec": {"unschedulable": cordoned}}, MERGE_PATCH
            )

    def uncordon(self, nodes: Iterable[str]) -> None:
        self.cordon(nodes, cordoned=False)

    def drain(self, nodes: Sequence[str]) -> None:
        """As `kubectl drain --ignore-daemonsets`, but without its five-second pauses."""
        self.cordon(nodes)
        self.wait(lambda: not sum(map(self._evict_from, nodes)), f"the drain of {', '.join(nodes)}")

    def await_settled(self, seconds: float = 120) -> None:
        """Every workload is whole, every budget has counted it, and no pod is terminating."""
        self.wait(self._is_settled, "the workloads to settle", seconds)

    def install_operator(self) -> None:
        """Everything in deploy/install.yaml but the Deployment: the sandbox runs no containers."""
        self.create(
            each for each in yaml.safe_load_all(install_manifest()) if each and each["kind"] != "Deployment"
        )
        self.wait(lambda: is_served(self.api, kinds.POLICY), "the CRD")

    def operator_kubeconfig(self, server: str | None = None) -> Path:
        token = self.sandbox.service_account_token(names.PRODUCT, names.PRODUCT)
        return self.sandbox.write_kubeconfig("operator-proxied" if server else "operator", token, server)

    def start_operator(self, *flags: str, name: str = "operator", server: str | None = None) -> Popen[bytes]:
        return self.start_command(
            name, "operator", f"--kubeconfig={self.operator_kubeconfig(server)}", *flags
        )

    def start_command(self, name: str, *arguments: str) -> Popen[bytes]:
        return self.sandbox.processes.start(name, [sys.executable, "-m", "kube_rebalancer", *arguments])

    def _evict_from(self, node: str) -> int:
        pods = self.api.items(kinds.POD.path(), fieldSelector=f"spec.nodeName={node}")
        pods = [
            pod
            for pod in pods
            if all(each["kind"] != "DaemonSet" for each in pod["metadata"].get("ownerReferences", ()))
        ]
        for metadata in (pod["metadata"] for pod in pods if "deletionTimestamp" not in pod["metadata"]):
            eviction = {"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": metadata["name"]}}
            try:
                self.api.write(
                    "POST", f"{kinds.POD.path(metadata['namespace'], metadata['name'])}/eviction", eviction
                )
            except ApiError as error:
                if error.status not in (404, 429):
                    raise
        return len(pods)

    def _is_settled(self) -> bool:
        for each in self.api.items(kinds.DEPLOYMENT.path()) + self.api.items(kinds.STATEFUL_SET.path()):
            counts = {
                each["status"].get(key, 0) for key in ("replicas", "updatedReplicas", "availableReplicas")
            }
            if not _is_current(each) or counts != {each["spec"]["replicas"]}:
                return False
        for each in self.api.items(kinds.BUDGET.path()):
            if not _is_current(each) or each["status"]["currentHealthy"] < each["status"]["expectedPods"]:
                return False
        return not any("deletionTimestamp" in pod["metadata"] for pod in self.api.items(kinds.POD.path()))


def _is_current(item: Json) -> bool:
    return bool(item["status"].get("observedGeneration") == item["metadata"]["generation"])


def install_manifest() -> str:
    """A wheel carries a copy; an editable install reads the checkout's."""
    packaged = resources.files(__package__) / "install.yaml"
    return (
        packaged if packaged.is_file() else Path(__file__).parents[3] / "deploy" / "install.yaml"
    ).read_text()
