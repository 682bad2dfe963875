"""Runs `preflight`, and sets the scenes that it looks for."""

import base64
import json
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import trustme
import yaml

from kube_rebalancer.cluster.snapshot_reader import is_served
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.admin import install_manifest
from tests.support import builders
from tests.support.builders import resource
from tests.support.commands import cli
from tests.support.proxy import Proxy

ADMISSION = "admissionregistration.k8s.io/v1"
OURS = "kube-rebalancer"
GUARDED = {"evacuate": {"when": ["Eviction"]}}


class Checked:
    def __init__(self, done):
        self.document = json.loads(done.stdout)
        assert done.returncode == (3 if any(e["status"] == "Failed" for e in self.document["checks"]) else 0)

    def all(self, name):
        return [each for each in self.document["checks"] if each["name"] == name]

    def statuses(self, name):
        return [each["status"] for each in self.all(name)]

    def only(self, name, status):
        assert self.statuses(name) == [status], self.all(name)
        return self.all(name)[0]


def preflight(cluster, config=None, **spec):
    """With the cluster's own policy, unless it is given the fields of another."""
    flags = [f"--kubeconfig={config or cluster.sandbox.kubeconfig}", *["--policy=-"] * bool(spec)]
    return Checked(
        cli("preflight", "-o", "json", *flags, stdin=json.dumps(builders.policy(**spec)), code=None)
    )


def operator_deployment(*flags, on=None):
    """The manifest's, which the stand-in kubelet makes Ready."""
    found = next(
        each for each in yaml.safe_load_all(install_manifest()) if each and each["kind"] == "Deployment"
    )
    found["spec"]["template"]["spec"]["containers"][0]["args"] += flags
    return builders.merged(
        found, {"spec": {"replicas": 1 if on else 0, "template": {"spec": {"nodeName": on}}}}
    )


def bundle(first_day=-1, last_day=365):
    """A certificate that is no authority, as cert-manager's is."""
    start, end = (datetime.now(UTC) + timedelta(days=days) for days in (first_day, last_day))
    issued = trustme.CA().issue_cert("example.invalid", not_before=start, not_after=end)
    return base64.b64encode(issued.cert_chain_pems[0].bytes()).decode()


def our_webhook(kind, name, certificates):
    """It has no rules, so the API server never calls it."""
    service = {"namespace": OURS, "name": f"{OURS}-webhook"}
    hook = {
        "name": f"{name}.kube-rebalancer.io",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "NoneOnDryRun",
        "clientConfig": {"service": service, "caBundle": certificates},
    }
    return resource(ADMISSION, f"{kind}WebhookConfiguration", OURS, webhooks=[hook])


def endpoint(*, ready):
    return resource(
        "discovery.k8s.io/v1",
        "EndpointSlice",
        "webhook",
        OURS,
        metadata={"labels": {"kubernetes.io/service-name": f"{OURS}-webhook"}},
        addressType="FQDN",
        endpoints=[{"addresses": ["operator.example.invalid"], "conditions": {"ready": ready}}],
    )


def rule(plural, operation, group=""):
    return {"apiGroups": [group], "apiVersions": ["v1"], "resources": [plural], "operations": [operation]}


@contextmanager
def in_force(cluster, *objects):
    """Admission objects, given the rule by which a probe shows that they have come, and gone."""

    def is_refused():
        return cluster.refusal("POST", kinds.LIMIT_RANGE.path("default"), {"metadata": {"name": "probe"}})

    cluster.add(*objects)
    cluster.wait(is_refused, "admission to refuse")
    try:
        yield
    finally:
        for each in objects:
            cluster.api.write("DELETE", cluster.path_of(each), {})
        cluster.wait(lambda: not is_refused(), "admission to let go")


PROBE = rule("limitranges", "CREATE")


def denying(cluster, *refused, allowed="false"):
    spec = {
        "matchConstraints": {"resourceRules": [*refused, PROBE]},
        "validations": [{"expression": allowed, "message": "not here"}],
    }
    binding = {"policyName": "house-rules", "validationActions": ["Deny"]}
    return in_force(
        cluster,
        resource(ADMISSION, "ValidatingAdmissionPolicy", "house-rules", spec=spec),
        resource(ADMISSION, "ValidatingAdmissionPolicyBinding", "house-rules", spec=binding),
    )


@contextmanager
def defined(cluster, *resources):
    """CRDs with a free-form schema."""
    schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
    approval = {"annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}}
    paths = []
    try:
        for kind in resources:
            spec = {
                "group": kind.group,
                "scope": "Namespaced" if kind.namespaced else "Cluster",
                "names": {"kind": kind.name, "plural": kind.plural},
                "versions": [{"name": "v1", "served": True, "storage": True, "schema": schema}],
            }
            name = f"{kind.plural}.{kind.group}"
            crd = resource(
                "apiextensions.k8s.io/v1", "CustomResourceDefinition", name, metadata=approval, spec=spec
            )
            cluster.add(crd)
            paths.append(cluster.path_of(crd))
        cluster.wait(lambda: all(is_served(cluster.api, kind) for kind in resources), "the CRDs")
        yield
    finally:
        for path in paths:
            cluster.api.write("DELETE", path, {})
        cluster.wait(lambda: not any(map(cluster.api.find, paths)), "the CRDs to go")


def add_operator(cluster, *flags):
    cluster.add(operator_deployment(*flags, on="a"))
    cluster.await_settled()


def set_guarding(cluster, status, reason):
    condition = {"type": "Guarding", "status": status, "reason": reason, "message": "so it says"}
    condition["lastTransitionTime"] = "2026-01-01T00:00:00Z"
    cluster.set_status(kinds.POLICY, "test", {"conditions": [condition]})


def answering(cluster, words, answer):
    """A proxy that answers for the server where the path has these words."""
    return Proxy(cluster.sandbox, before=lambda request: answer if words in request.path else None)
