"""The VerticalPodAutoscaler, injected sidecars, and others who own a replica count."""

import base64
import json

import pytest

from kube_rebalancer.cluster.snapshot_reader import is_served
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.operator.server.http_server import Answer, serve
from kube_rebalancer.operator.server.webhook import Certificate
from kube_rebalancer.sandbox.processes import free_ports
from tests.support import webhooks
from tests.support.builders import container, deployment, merged, mounting, node, resource
from tests.support.commands import cli_json, moved_apps, outcomes, reasons, staying

RECOMMENDED = {"cpu": "587m", "memory": "262144k"}


@pytest.fixture
def define(cluster):
    """Installs a CRD with a free-form schema, for the length of the test."""
    installed = []

    def install(kind):
        schema = {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}}
        spec = {
            "group": kind.group,
            "scope": "Namespaced",
            "names": {"kind": kind.name, "plural": kind.plural},
            "versions": [
                {"name": kind.api_version.split("/")[1], "served": True, "storage": True, "schema": schema}
            ],
        }
        approval = {"annotations": {"api-approved.kubernetes.io": "unapproved, for a test"}}
        name = f"{kind.plural}.{kind.group}"
        crd = resource(
            "apiextensions.k8s.io/v1", "CustomResourceDefinition", name, metadata=approval, spec=spec
        )
        cluster.add(crd)
        cluster.wait(lambda: is_served(cluster.api, kind), "the CRD")
        installed.append(cluster.path_of(crd))

    yield install
    for path in installed:
        cluster.api.write("DELETE", path, {})
    cluster.wait(lambda: not any(map(cluster.api.find, installed)), "the CRD to go")


def rewrite_pods(cluster, folder, patch):
    """A webhook of the test's own, which applies a JSON patch to every new pod."""

    def review(body):
        response = {"uid": json.loads(body)["request"]["uid"], "allowed": True, "patchType": "JSONPatch"}
        response["patch"] = base64.b64encode(json.dumps(patch).encode()).decode()
        answer = {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        return Answer(200, json.dumps(answer).encode(), "application/json")

    bundle, (port,) = webhooks.issue_certificate(folder), free_ports(1)
    serve(("127.0.0.1", port), {("POST", "/"): review}, Certificate(folder).wrap)
    webhooks.register(cluster, "rewrite", f"https://127.0.0.1:{port}/", bundle)


def vpa(app, mode=None, policies=()):
    spec = {
        "targetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": app},
        "updatePolicy": {"updateMode": mode} if mode else {},
        "resourcePolicy": {"containerPolicies": list(policies)},
    }
    status = {
        "recommendation": {"containerRecommendations": [{"containerName": "app", "target": RECOMMENDED}]}
    }
    return resource(kinds.VPA.api_version, kinds.VPA.name, app, "default", spec=spec, status=status)


def test_the_replacement_has_the_recommended_size_in_every_mode_but_off(cluster, define):
    define(kinds.VPA)
    recommended = {"cpu": 587, "memory": 262144000}
    bounds = [
        {"containerName": "*", "minAllowed": {"cpu": "2"}},
        {"containerName": "app", "minAllowed": {"memory": "300Mi"}, "maxAllowed": {"cpu": "400m"}},
    ]
    cases = {
        "off": (("Off",), {"cpu": 100, "memory": 50 * 2**20}),
        "unset": ((), recommended),
        **{
            mode.lower(): ((mode,), recommended)
            for mode in ("Initial", "Recreate", "Auto", "InPlaceOrRecreate", "InPlace")
        },
        "bounded": (("Initial", bounds), {"cpu": 400, "memory": 300 * 2**20}),
    }
    workloads = [deployment(app, "100m", "50Mi", on={"a": 1}) for app in cases]
    cluster.arrange(node("a"), *workloads, *(vpa(app, *how) for app, (how, _) in cases.items()))
    sizes = {
        app: cluster.ask("explain", f"default/{min(cluster.pod_names(app))}")["requests"] for app in cases
    }
    assert sizes == {app: size for app, (_, size) in cases.items()}


def test_the_recommended_size_decides_where_the_replacement_lands(cluster, define, tmp_path):
    define(kinds.VPA)
    # At the template's size the scheduler would take the tiny node, which is the emptiest.
    nodes = node("a"), node("b"), node("tiny", "500m")
    ballast = deployment(
        "ballast", "1", "1Gi", on={"a": 1, "b": 1}, annotations={"kube-rebalancer.io/skip": "true"}
    )
    cluster.arrange(*nodes, ballast, deployment("web", "100m", "50Mi", on={"a": 2}), vpa("web"))
    rewrite_pods(
        cluster,
        tmp_path,
        [{"op": "add", "path": "/spec/containers/0/resources/requests", "value": RECOMMENDED}],
    )
    (move,) = cluster.apply()["moves"]
    assert (move["to"], move["landedOn"], move["outcome"]) == ("b", "b", "Moved")
    replacement = cluster.api.get(kinds.POD.path("default", move["replacement"]))
    assert replacement["spec"]["containers"][0]["resources"]["requests"] == RECOMMENDED


def test_a_startup_boost_decides_where_the_replacement_lands_even_in_the_mode_off(cluster, define, tmp_path):
    define(kinds.VPA)
    boosting = merged(vpa("web", "Off"), {"spec": {"startupBoost": {"cpu": {"type": "Factor", "factor": 6}}}})
    # At the settled size the scheduler would take the tiny node, which is the emptiest.
    nodes = node("a"), node("b"), node("tiny", "500m")
    ballast = deployment(
        "ballast", "1", "1Gi", on={"a": 1, "b": 1}, annotations={"kube-rebalancer.io/skip": "true"}
    )
    cluster.arrange(*nodes, ballast, deployment("web", "100m", "50Mi", on={"a": 2}), boosting)
    rewrite_pods(
        cluster,
        tmp_path,
        [{"op": "add", "path": "/spec/containers/0/resources/requests/cpu", "value": "600m"}],
    )
    (move,) = cluster.apply()["moves"]
    assert (move["to"], move["landedOn"], move["outcome"]) == ("b", "b", "Moved")


def test_injected_sidecars_count_and_their_volumes_never_block(cluster, tmp_path):
    injected = [
        {"op": "add", "path": "/spec/containers/-", "value": container("250m", name="mesh-proxy")},
        {"op": "add", "path": "/spec/volumes/-", "value": {"name": "envoy-state", "emptyDir": {}}},
    ]
    rewrite_pods(cluster, tmp_path, injected)
    volumes = {
        "meshed": mounting("250m", **{"istio-data": "/var/lib/istio/data"}),
        "memory": mounting("250m", shm="/dev/shm"),
        "cached": {"volumes": [{"name": "cache", "emptyDir": {}}]},
    }
    cluster.arrange(
        node("a"), node("b"), *(deployment(app, "250m", on={"a": 2}, **each) for app, each in volumes.items())
    )
    assert cluster.ask("explain", f"default/{min(cluster.pod_names('meshed'))}")["requests"] == {"cpu": 500}

    plan = cluster.plan()
    assert {"meshed", "memory"} == set(moved_apps(plan))
    assert reasons(plan, "cached") == {"LocalStorage"}
    (blocker,) = staying(plan, "cached")[0]["blockers"]
    assert blocker["message"] == "emptyDir cache may hold data, and would be lost"
    assert "list default/cached/cache in protect.disposableVolumes" in blocker["remedy"]
    run = cluster.apply(protect={"disposableVolumes": ["cache"]})
    assert moved_apps(run) == ["cached", "memory", "meshed"]
    assert set(outcomes(run)) == {"Moved"}


def test_what_a_webhook_added_outlasts_an_edit_and_only_a_resize_drops_its_cpu(cluster, tmp_path):
    eni = {"vpc.amazonaws.com/pod-eni": 1}
    added = {"requests": {"cpu": "1", **eni}, "limits": eni}
    rewrite_pods(cluster, tmp_path, [{"op": "add", "path": "/spec/containers/0/resources", "value": added}])
    cluster.arrange(node("a", offers=dict.fromkeys(eni, "2")), deployment("web", "100m", on={"a": 2}))
    edited, resized = sorted(cluster.pod_names())
    cluster.patch(kinds.POD.path("default", edited), {"spec": {"activeDeadlineSeconds": 3600}})
    resize = {"spec": {"containers": [{"name": "app", "resources": {"requests": {"cpu": "2"}}}]}}
    cluster.kubectl("patch", "pod", resized, "--subresource=resize", "-p", json.dumps(resize))
    assert [each["metadata"]["generation"] for each in cluster.pods()] == [2, 2]

    cluster.cli("snapshot", tmp_path / "saved.json")
    for name, cpu in ((edited, 1000), (resized, 100)):
        live = cluster.ask("explain", f"default/{name}")
        saved = cli_json("explain", f"default/{name}", "-f", tmp_path / "saved.json")
        assert live["requests"] == saved["requests"] == {"cpu": cpu, **eni}


def test_scale_cycle_leaves_counts_that_others_own(cluster, define):
    define(kinds.SCALED_OBJECT)
    owned = {
        "argo": {"annotations": {"argocd.argoproj.io/tracking-id": "shop:apps/Deployment:default/argo"}},
        "flux": {"labels": {"kustomize.toolkit.fluxcd.io/name": "shop"}},
        "hpa": {},
        "keda": {},
        "applied": {},
        "free": {"labels": {"app.kubernetes.io/instance": "shop"}},
    }
    workloads = {
        app: deployment(app, "300m", on={"a": 2}, metadata=metadata) for app, metadata in owned.items()
    }
    scaler = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "hpa"},
        "maxReplicas": 5,
    }
    cluster.arrange(
        node("a"),
        node("b"),
        *workloads.values(),
        resource("autoscaling/v2", "HorizontalPodAutoscaler", "hpa", "default", spec=scaler),
        resource(
            kinds.SCALED_OBJECT.api_version,
            "ScaledObject",
            "keda",
            "default",
            spec={"scaleTargetRef": {"name": "keda"}},
        ),
    )
    manifest = {key: value for key, value in workloads["applied"].items() if key != "on"}
    cluster.kubectl(
        "apply", "--server-side", "--field-manager=pipeline", "-f", "-", stdin=json.dumps(manifest)
    )
    cluster.await_settled()

    plan = cluster.plan(strategy="ScaleCycle")
    assert set(moved_apps(plan)) == {"free"}
    owners = {
        "argo": "Argo CD",
        "flux": "Flux",
        "hpa": "HorizontalPodAutoscaler hpa",
        "keda": "ScaledObject keda",
        "applied": "pipeline",
    }
    for app, owner in owners.items():
        assert reasons(plan, app) == {"ReplicasOwned"}
        assert owner in staying(plan, app)[0]["message"]
    assert moved_apps(cluster.plan()) == sorted(owned)
