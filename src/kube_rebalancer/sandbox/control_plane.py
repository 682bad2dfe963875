"""Real etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback."""

import json
import secrets
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Self

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.connect import load_configuration
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.sandbox import binaries
from kube_rebalancer.sandbox.kubelet import Kubelet
from kube_rebalancer.sandbox.processes import LOOPBACK, Processes, free_ports, poll_until

_START_SECONDS = 120
_QPS = 2000
# No node lifecycle controller: the nodes send no heartbeats, and it would evict everything.
_CONTROLLERS = (
    "daemonset,deployment,disruption,garbagecollector,job,namespace,persistentvolume-binder,"
    "pv-protection,pvc-protection,replicaset,resourcequota,statefulset"
)


class Sandbox:
    addresses: Sequence[str] = (LOOPBACK,)
    """Those for which the API server is certified."""
    controllers = _CONTROLLERS

    def __init__(self, version: str = binaries.DEFAULT_VERSION, api_server_flags: Sequence[str] = ()) -> None:
        self.programs = binaries.control_plane(version)
        self._api_server_flags = api_server_flags

    def __enter__(self) -> Self:
        self.processes = Processes()
        self.folder = self.processes.folder
        self._etcd_port, self._peer_port, self.port = free_ports(3)
        self.etcd_url = f"http://{LOOPBACK}:{self._etcd_port}"
        try:
            self._write_credentials()
            self._start_etcd()
            self.start_api_server()
            self.start_controllers()
            self.start_scheduler()
            self.start_nodes()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop_nodes()
        self.processes.close()

    def start_nodes(self) -> None:
        self.kubelet = Kubelet(self.api)

    def stop_nodes(self) -> None:
        if hasattr(self, "kubelet"):
            self.kubelet.stop()

    def api_server_placement(self) -> list[str]:
        """The flags that suit its nodes. The stand-in's need no tokens, and send no heartbeats."""
        return [
            f"--advertise-address={LOOPBACK}",
            "--endpoint-reconciler-type=none",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
        ]

    def write_kubeconfig(self, name: str, token: str, server: str | None = None) -> Path:
        cluster = {
            "server": server or f"https://{LOOPBACK}:{self.port}",
            "certificate-authority": str(self.authority),
        }
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "sandbox",
            "clusters": [{"name": "sandbox", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "sandbox", "context": {"cluster": "sandbox", "user": name}}],
        }
        path = self.folder / f"{name}.kubeconfig"
        path.write_text(json.dumps(config))
        path.chmod(0o600)
        return path

    def service_account_token(self, namespace: str, name: str) -> str:
        path = f"/api/v1/namespaces/{namespace}/serviceaccounts/{name}/token"
        return str(self.api.write("POST", path, {"spec": {"expirationSeconds": 86400}})["status"]["token"])

    def start_api_server(self) -> None:
        """Also restarts it, as do the other `start_` methods."""
        flags = [
            f"--etcd-servers={self.etcd_url}",
            f"--token-auth-file={self.folder / 'tokens.csv'}",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://sandbox.invalid",
            f"--service-account-key-file={self._key}",
            f"--service-account-signing-key-file={self._key}",
            "--service-cluster-ip-range=10.96.0.0/16",
            *self.api_server_placement(),
        ]
        self._start("kube-apiserver", *self._serving(self.port), *flags, *self._api_server_flags)
        self._await(
            "kube-apiserver", lambda: self.api.impatient().get_raw("/readyz") and self._has_namespaces()
        )

    def start_controllers(
        self, extra_controllers: Sequence[str] = (), extra_flags: Sequence[str] = ()
    ) -> None:
        flags = [f"--kubeconfig={self.kubeconfig}", f"--kube-api-qps={_QPS}", f"--kube-api-burst={_QPS}"]
        self._start(
            "kube-controller-manager",
            *flags,
            "--leader-elect=false",
            "--secure-port=0",
            "--pvclaimbinder-sync-period=1s",
            f"--controllers={','.join([self.controllers, *extra_controllers])}",
            *extra_flags,
        )

    def start_scheduler(self, profile: Json | None = None) -> None:
        self.launch_scheduler(profile)
        self.await_scheduler()

    def launch_scheduler(self, profile: Json | None = None) -> None:
        """It reads the whole cluster before it places any pod."""
        configuration = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self.kubeconfig), "qps": _QPS, "burst": _QPS},
            "leaderElection": {"leaderElect": False},
            "profiles": [{"schedulerName": "default-scheduler", **(profile or {})}],
        }
        path = self.folder / "scheduler.json"
        path.write_text(json.dumps(configuration))
        (self._scheduler_port,) = free_ports(1)
        self._start("kube-scheduler", f"--config={path}", *self._serving(self._scheduler_port))

    def await_scheduler(self) -> None:
        probe = self.write_kubeconfig("probe", "", f"https://{LOOPBACK}:{self._scheduler_port}")
        health = Api(load_configuration(str(probe), None), Clock()).impatient()
        self._await("kube-scheduler", lambda: health.get_raw("/readyz"))

    def _write_credentials(self) -> None:
        import trustme

        authority = trustme.CA()
        self.authority, self._certificate, self._key = (
            self.folder / name for name in ("ca.crt", "tls.crt", "tls.key")
        )
        issued = authority.issue_cert(*self.addresses)
        authority.cert_pem.write_to_path(self.authority)
        issued.cert_chain_pems[0].write_to_path(self._certificate)
        issued.private_key_pem.write_to_path(self._key)
        self.admin_token = secrets.token_hex(16)
        (self.folder / "tokens.csv").write_text(f"{self.admin_token},admin,admin,system:masters\n")
        self.kubeconfig = self.write_kubeconfig("admin", self.admin_token)
        self.api = Api(load_configuration(str(self.kubeconfig), None), Clock())

    def _start_etcd(self) -> None:
        client, peer = (f"http://{LOOPBACK}:{port}" for port in (self._etcd_port, self._peer_port))
        self._start(
            "etcd",
            f"--data-dir={self.folder / 'etcd'}",
            f"--listen-client-urls={client}",
            f"--advertise-client-urls={client}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
            "--unsafe-no-fsync",
        )

    def _serving(self, port: int) -> list[str]:
        tls = [f"--tls-cert-file={self._certificate}", f"--tls-private-key-file={self._key}"]
        return [f"--bind-address={LOOPBACK}", f"--secure-port={port}", *tls]

    def _has_namespaces(self) -> bool:
        return all(self.api.find(f"/api/v1/namespaces/{name}") for name in ("default", "kube-system"))

    def _start(self, program: str, *flags: str) -> None:
        self.processes.start(program, [self.programs / program, *flags])

    def _await(self, program: str, probe: Callable[[], object]) -> None:
        def is_up() -> bool:
            for name in ("etcd", program):
                if words := self.processes.last_words(name):
                    raise RebalancerError(f"the sandbox's {name} exited: {words}")
            try:
                return bool(probe())
            except RebalancerError:
                return False

        if not poll_until(is_up, _START_SECONDS):
            raise RebalancerError(f"the sandbox's {program} was not ready within {_START_SECONDS} s")
