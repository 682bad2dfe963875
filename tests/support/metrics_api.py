"""A stand-in for metrics-server: usage that a test chooses, served on loopback through the aggregator."""

import json
import re
import ssl
import threading
from datetime import UTC, datetime
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

import trustme

from kube_rebalancer.cluster.client.api import has_status
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.processes import LOOPBACK
from tests.support.builders import resource

GROUP, VERSION = "metrics.k8s.io", "v1beta1"
API_VERSION = f"{GROUP}/{VERSION}"
ROOT = f"/apis/{API_VERSION}"
_PATH = re.compile(rf"{ROOT}(?:/namespaces/([^/]+))?/(nodes|pods)(?:/([^/]+))?")
_KINDS = {"nodes": kinds.NODE, "pods": kinds.POD}
_IDLE = {"cpu": "0", "memory": "0"}


class MetricsApi:
    """Use it as a context, which registers it and removes it again.

    `node_usage(node)` and `container_usage(pod, container)` are given API objects. They return quantities
    such as {"memory": "85Mi"}, or None for what has not been measured. Only running pods are reported.
    """

    def __init__(self, cluster, *, node_usage=lambda node: None, container_usage=lambda pod, container: None):
        self.node_usage = node_usage
        self.container_usage = container_usage
        self._cluster = cluster
        self._registered = []

    def __enter__(self):
        self._server = _listen(self._answer)
        try:
            self._register(self._server.server_address[1])
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        try:
            # An APIService with nothing behind it would break discovery for everyone.
            for path in reversed(self._registered):
                self._cluster.api.write("DELETE", path, {})
            self._cluster.wait(lambda: not self._is_listed(), "the metrics API to go")
        finally:
            self._server.shutdown()
            self._server.server_close()

    def _register(self, port):
        name, namespace = "metrics-api", "kube-system"
        service = {"type": "ExternalName", "externalName": "localhost"}
        api = {
            "group": GROUP,
            "version": VERSION,
            "service": {"namespace": namespace, "name": name, "port": port},
            "insecureSkipTLSVerify": True,
            "groupPriorityMinimum": 100,
            "versionPriority": 100,
        }
        for item in (
            resource("v1", "Service", name, namespace, spec=service),
            resource("apiregistration.k8s.io/v1", "APIService", f"{VERSION}.{GROUP}", spec=api),
        ):
            self._cluster.create([item])
            self._registered.append(self._cluster.path_of(item))
        self._cluster.wait(self._is_reachable, "the metrics API")

    def _is_listed(self):
        return any(group["name"] == GROUP for group in self._cluster.api.get("/apis")["groups"])

    def _is_reachable(self):
        try:
            return self._is_listed() and self._cluster.api.impatient().get(ROOT)
        except RebalancerError as error:
            if not has_status(error, 404, 503):
                raise
            return False

    def _answer(self, url):
        if url.path == ROOT:
            resources = [
                {
                    "name": plural,
                    "singularName": "",
                    "kind": f"{kind.name}Metrics",
                    "namespaced": kind.namespaced,
                    "verbs": ["get", "list"],
                }
                for plural, kind in _KINDS.items()
            ]
            return {
                "apiVersion": "v1",
                "kind": "APIResourceList",
                "groupVersion": API_VERSION,
                "resources": resources,
            }
        if not (found := _PATH.fullmatch(url.path)):
            return None
        namespace, plural, name = found.groups("")
        kind = _KINDS[plural]
        selectors = {
            key: values[0] for key, values in parse_qs(url.query).items() if key.endswith("Selector")
        }
        objects = self._cluster.api.items(kind.path(namespace), **selectors)
        items = [sample for each in objects if (sample := self._sample(kind, each))]
        if name:
            return next((each for each in items if each["metadata"]["name"] == name), None)
        return {"apiVersion": API_VERSION, "kind": f"{kind.name}MetricsList", "metadata": {}, "items": items}

    def _sample(self, kind, item):
        usage = self._of_node(item) if kind is kinds.NODE else self._of_pod(item)
        return usage and {
            "apiVersion": API_VERSION,
            "kind": f"{kind.name}Metrics",
            "metadata": {k: v for k, v in item["metadata"].items() if k in ("name", "namespace", "labels")},
            "timestamp": datetime.now(UTC).isoformat(timespec="seconds"),
            "window": "1s",
            **usage,
        }

    def _of_node(self, node):
        usage = self.node_usage(node)
        return None if usage is None else {"usage": _IDLE | usage}

    def _of_pod(self, pod):
        if pod["status"]["phase"] != "Running":
            return None
        usages = {each["name"]: self.container_usage(pod, each) for each in pod["spec"]["containers"]}
        if None in usages.values():
            return None
        return {"containers": [{"name": name, "usage": _IDLE | usage} for name, usage in usages.items()]}


def _listen(answer):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    trustme.CA().issue_cert("localhost").configure_cert(context)

    class Handler(BaseHTTPRequestHandler):
        # HTTP/1.0, the default, leaves no connection open once the server is closed.
        timeout = 30
        disable_nagle_algorithm = True

        def do_GET(self):
            found = answer(urlsplit(self.path))
            body = json.dumps(found or {"apiVersion": "v1", "kind": "Status", "code": 404}).encode()
            self.send_response(200 if found else 404)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    class Server(ThreadingHTTPServer):
        request_queue_size = 128

    server = Server((LOOPBACK, 0), Handler)
    server.socket = context.wrap_socket(server.socket, server_side=True, do_handshake_on_connect=False)
    threading.Thread(target=server.serve_forever, name="metrics API", daemon=True).start()
    return server
