"""Certificates and configurations for admission webhooks on loopback."""

import base64

import trustme

from kube_rebalancer.model import kinds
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


def register(cluster, name, url, bundle):
    """Returns once it is in force, which a second hook shows by failing for a probe pod."""
    probe = hook("probe", f"https://127.0.0.1:{cluster.sandbox.port}/no-webhook", bundle, "Fail") | {
        "objectSelector": {"matchLabels": {"probe": name}}
    }
    hooks = [hook(name, url, bundle, "Ignore"), probe]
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
    cluster.grant({"apiGroups": [""], "resources": ["pods/status"], "verbs": ["patch"]})
    return f"--webhook-addr=127.0.0.1:{port}", f"--webhook-cert-dir={folder}"
