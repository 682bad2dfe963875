"""Certificates and configurations for admission webhooks on loopback."""

import base64
import json
import ssl
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import trustme

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.processes import free_ports
from tests.support.builders import pod, resource


def issue_certificate(folder):
    """Writes tls.crt and tls.key, and returns the authority as a caBundle."""
    authority = trustme.CA()
    issued = authority.issue_cert("127.0.0.1")
    folder.mkdir(exist_ok=True)
    issued.cert_chain_pems[0].write_to_path(folder / "tls.crt")
    issued.private_key_pem.write_to_path(folder / "tls.key")
    return base64.b64encode(authority.cert_pem.bytes()).decode()


def hook(name, url, bundle, failure_policy):
    return {
        "name": f"{name}.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "failurePolicy": failure_policy,
        "timeoutSeconds": 5,
        "clientConfig": {"url": url, "caBundle": bundle},
        "rules": [
            {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["CREATE"]}
        ],
    }


def register(cluster, name, url, bundle, operation="CREATE"):
    """Returns once it is in force, which a second hook shows by failing for a probe pod."""
    probe = hook("probe", f"https://127.0.0.1:{cluster.sandbox.port}/no-webhook", bundle, "Fail") | {
        "objectSelector": {"matchLabels": {"probe": name}}
    }
    hooks = [hook(name, url, bundle, "Ignore"), probe]
    hooks[0]["rules"][0]["operations"] = [operation]
    cluster.add(
        resource("admissionregistration.k8s.io/v1", "MutatingWebhookConfiguration", name, webhooks=hooks)
    )
    body = pod("probe", metadata={"labels": {"probe": name}})
    cluster.wait(
        lambda: cluster.refusal("POST", kinds.POD.path("default"), body), "the webhook to be in force"
    )


def enable_steering(cluster, folder):
    """What the chart's steering adds, but aimed at loopback. Returns the operator's flags."""
    (port,) = free_ports(1)
    register(cluster, "steer", f"https://127.0.0.1:{port}/steer", issue_certificate(folder))
    cluster.grant({"apiGroups": ["kube-rebalancer.io"], "resources": ["nominations"], "verbs": ["create"]})
    return f"--webhook-addr=127.0.0.1:{port}", f"--webhook-cert-dir={folder}"


@contextmanager
def mutating(cluster, folder, patch_for, operation="CREATE", denial=None):
    """A webhook on pods, in force for as long as the context lasts.

    `patch_for` gives a JSON patch. With `denial`, a Status, it refuses instead.
    """

    def review(request):
        patch = patch_for(request) if "app" in request["object"]["metadata"].get("labels", {}) else []
        encoded = base64.b64encode(json.dumps(patch).encode()).decode()
        return (
            {"allowed": False, "status": denial} if denial else {"patchType": "JSONPatch", "patch": encoded}
        )

    with reviewing(folder, review) as (url, bundle):
        register(cluster, "mutate", url, bundle, operation)
        yield


@contextmanager
def reviewing(folder, response_for):
    """Serves admission reviews, and gives its URL and caBundle."""

    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            request = review.pop("request")
            response = {"uid": request["uid"], "allowed": True, **response_for(request)}
            body = json.dumps({**review, "response": response}).encode()
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.send_header("Content-Length", str(len(body)))
            self.end_headers()
            self.wfile.write(body)

        def log_message(self, *_):
            pass

    bundle, tls = issue_certificate(folder), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(folder / "tls.crt", folder / "tls.key")
    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"https://127.0.0.1:{server.server_port}/", bundle
        finally:
            server.shutdown()
