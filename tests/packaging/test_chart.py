"""The Helm chart, rendered and really installed."""

import json
import runpy
import subprocess

import pytest
import yaml

from kube_rebalancer import __version__
from kube_rebalancer.cluster.client.api import MERGE_PATCH
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.processes import isolated_environment
from tests.support import builders
from tests.support.builders import OURS, container, merged, node, piled, resource
from tests.support.charts import (
    CHART,
    DIRECT,
    NAMESPACE,
    by_name,
    enable_direct_steering,
    helm,
    operator_api,
    refusal_of,
    render,
)
from tests.support.commands import ROOT, cli, outcomes, run
from tests.support.witness import Witness

JOB = kinds.Resource("Job", "batch/v1", "jobs").path(NAMESPACE, "kube-rebalancer-recover")


def test_the_manifest_and_the_charts_crd_have_not_drifted():
    for path, text in runpy.run_path(ROOT / "deploy" / "render.py")["rendered"]().items():
        assert path.read_text() == text, "run `make manifests`"
    assert yaml.safe_load((CHART / "Chart.yaml").read_text())["appVersion"] == __version__


def test_the_schema_refuses_a_misspelt_or_wrong_value():
    run(helm(), "lint", "--strict", "--kube-version=1.34.3", CHART)
    assert "enable" in render("steering.enable=true", code=1).stderr
    assert "logFormat" in render("logFormat=xml", code=1).stderr


def test_the_optional_parts_render():
    switches = [
        "steering.enabled",
        "steering.certManager",
        "monitoring.serviceMonitor",
        "monitoring.prometheusRule",
        "monitoring.dashboard",
    ]
    text = render(*(f"{each}=true" for each in switches), "monitoring.labels.release=prometheus").stdout
    objects = {each["kind"]: each for each in yaml.safe_load_all(text) if each}
    assert objects["PrometheusRule"]["spec"] == yaml.safe_load((CHART / "alerts.yaml").read_text())
    assert objects["ServiceMonitor"]["metadata"]["labels"]["release"] == "prometheus"
    assert objects["ConfigMap"]["metadata"]["labels"]["grafana_dashboard"] == "1"
    assert json.loads(objects["ConfigMap"]["data"]["kube-rebalancer.json"])["panels"]
    assert objects["Certificate"]["spec"]["secretName"] == "kube-rebalancer-webhook"
    assert objects["MutatingWebhookConfiguration"]["webhooks"][0]["failurePolicy"] == "Ignore"


@pytest.mark.parametrize(
    ("settings", "hooked"),
    [
        ((), True),
        (("uninstallHook=null",), True),
        (("uninstallHook.enabled=false",), False),
        (("namespace.create=true",), False),
        (("namespace.create=true", "uninstallHook.enabled=true"), False),
    ],
)
def test_the_uninstall_hook_is_left_out_when_asked_and_whenever_the_namespace_is_rendered(settings, hooked):
    assert (("Job", "kube-rebalancer-recover") in by_name(render(*settings).stdout)) == hooked


@pytest.mark.parametrize("cert_manager", ["true", "false"])
def test_both_webhook_configurations_tell_aks_to_leave_their_selectors_alone(cert_manager):
    settings = "steering.enabled=true", "guard.enabled=true", f"guard.certManager={cert_manager}"
    objects = by_name(render(*settings).stdout)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        annotations = objects[kind, "kube-rebalancer"]["metadata"]["annotations"]
        assert annotations["admissions.enforcer/disabled"] == "true"


def test_with_a_state_namespace_the_chart_puts_nothing_in_kube_system():
    text = render("stateNamespace=ours").stdout
    objects = by_name(text)
    assert "kube-system" not in text
    assert {objects[kind, NAMESPACE]["metadata"]["namespace"] for kind in ("Role", "RoleBinding")} == {"ours"}
    for name in (("Deployment", NAMESPACE), ("Job", "kube-rebalancer-recover")):
        assert "--state-namespace=ours" in objects[name]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert "stateNamespace" in render("stateNamespace=Not/One", code=1).stderr


def test_values_reused_from_a_chart_without_the_newer_keys_render_as_the_defaults_do():
    absent = (f"{key}=null" for key in ("stateNamespace", "uninstallHook", "guard", "prometheus"))
    assert render(*absent).stdout == render().stdout


def test_the_kustomization_installs_what_the_manifest_does(cluster):
    built = cluster.kubectl("kustomize", ROOT / "deploy").stdout
    manifest = (ROOT / "deploy" / "install.yaml").read_text()
    assert by_name(built) == by_name(manifest)
    done = cluster.kubectl("apply", "--dry-run=server", "-k", ROOT / "deploy")
    assert "PodSecurity" not in done.stderr


def test_the_admission_policy_confines_the_service_account(cluster):
    cluster.arrange(*piled())
    cluster.grant({"apiGroups": [""], "resources": ["pods", "pods/status"], "verbs": ["delete", "patch"]})
    api, pod = operator_api(cluster), kinds.POD.path("default", min(cluster.pod_names()))
    workload = kinds.DEPLOYMENT.path("default", "app0")
    image = {
        "spec": {
            "containers": [
                {**cluster.api.get(pod)["spec"]["containers"][0], "image": "example.invalid/other"}
            ]
        }
    }
    stranger = [{"apiVersion": "v1", "kind": "ConfigMap", "name": "x", "uid": "x"}]
    attempts = [
        ("DELETE", pod, {}, "not delete them"),
        ("PATCH", pod, image, "nothing in a spec"),
        ("PATCH", pod, {"metadata": {"labels": {"app": None}}}, "no label but its own"),
        ("PATCH", pod, {"metadata": {"annotations": {"x": "y"}}}, "no annotation but"),
        ("PATCH", pod, {"metadata": {"finalizers": ["example.com/x"]}}, "finalizers"),
        (
            "PATCH",
            pod,
            {"metadata": {"labels": {OURS + "move": "handed-over"}, "ownerReferences": stranger}},
            "only pass a marked pod",
        ),
        ("PATCH", pod, {"metadata": {"ownerReferences": []}}, "only pass a marked pod"),
        ("PATCH", f"{pod}/status", {"status": {"phase": "Failed"}}, "nothing in a pod's status"),
        ("PATCH", workload, {"spec": {"template": image}}, "nothing in a spec"),
        ("PATCH", workload, {"spec": {"replicas": 0}}, "only by one"),
    ]
    for method, path, body, message in attempts:
        content_type = MERGE_PATCH if method == "PATCH" else "application/json"
        with pytest.raises(RebalancerError, match=message):
            api.write(method, path, body, content_type, dryRun="All")


@pytest.mark.parametrize(
    ("settings", "creates", "has_webhook"),
    [
        ((), False, False),
        (("steering.method=direct",), False, False),
        (("steering.enabled=true",), False, True),
        (("steering.enabled=true", "steering.method=null"), False, True),
        (DIRECT, True, False),
    ],
)
def test_only_direct_steering_may_create_pods_and_it_has_no_webhook(settings, creates, has_webhook):
    objects = by_name(render(*settings).stdout)
    rules = objects["ClusterRole", "kube-rebalancer"]["rules"]
    flags = objects["Deployment", "kube-rebalancer"]["spec"]["template"]["spec"]["containers"][0]["args"]
    assert any("pods" in rule["resources"] and "create" in rule["verbs"] for rule in rules) == creates
    assert (("ValidatingAdmissionPolicy", "kube-rebalancer-create") in objects) == creates
    assert ("--steering" in flags) == creates
    assert any(kind == "MutatingWebhookConfiguration" for kind, _ in objects) == has_webhook


def test_the_admission_policy_lets_the_operator_create_nothing_but_unprivileged_replacements(cluster):
    enable_direct_steering(cluster)
    api = operator_api(cluster)
    owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web", "uid": "x", "controller": True}
    replacement = builders.pod(
        "web-abc-x",
        schedulingGates=[{"name": OURS + "steering"}],
        metadata={
            "generateName": "web-abc-",
            "labels": {"pod-template-hash": "abc"},
            "annotations": {OURS + "move": "v2.created", OURS + "move-record": "{}"},
            "ownerReferences": [owner],
        },
    )
    assert refusal_of(api, replacement) is None
    labelled = {"labels": {OURS + "move": "created"}, "annotations": {OURS + "move": ""}}
    assert refusal_of(api, merged(replacement, {"metadata": labelled})) is None

    twin = merged(
        replacement, {"metadata": {"ownerReferences": [owner | {"kind": "ReplicaSet", "name": "web-abc"}]}}
    )
    assert refusal_of(api, twin) is None
    with pytest.raises(RebalancerError, match="a Deployment controls"):
        api.write("POST", kinds.POD.path("default"), twin)

    def secured(**context):
        return [container(name="other", securityContext=context)]

    restricted = {  # Or Pod Security would refuse it first.
        "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
        "containers": secured(allowPrivilegeEscalation=False, capabilities={"drop": ["ALL"]}),
    }
    attempts = [
        ({"metadata": {"namespace": "kube-system"}}, "excludedNamespaces"),
        ({"metadata": {"namespace": NAMESPACE}, "spec": restricted}, "its own namespace"),
        ({"metadata": {"annotations": {OURS + "move": "v2.gated"}}}, "bear its mark"),
        ({"metadata": {"ownerReferences": []}}, "a Deployment controls"),
        ({"metadata": {"ownerReferences": [owner | {"kind": "DaemonSet"}]}}, "a Deployment controls"),
        ({"metadata": {"ownerReferences": [owner | {"controller": False}]}}, "a Deployment controls"),
        ({"metadata": {"generateName": "other-abc-"}}, "named as its ReplicaSet would"),
        ({"spec": {"schedulingGates": []}}, "only gated pods"),
        ({"spec": {"schedulingGates": [], "nodeName": "a"}}, "only gated pods"),
        *(({"spec": {share: True}}, "shares its node") for share in ("hostNetwork", "hostPID", "hostIPC")),
        ({"spec": {"volumes": [{"name": "root", "hostPath": {"path": "/"}}]}}, "shares its node"),
        ({"spec": {"containers": secured(privileged=True)}}, "privileged"),
        ({"spec": {"initContainers": secured(capabilities={"add": ["SYS_ADMIN"]})}}, "capabilities"),
    ]
    for change, message in attempts:
        for form in (replacement, twin):
            assert message in (refusal_of(api, merged(form, change)) or "it was allowed"), change


def test_the_chart_installs_and_upgrades_and_an_uninstall_mid_run_leaves_nothing_behind(
    bare_cluster, tmp_path
):
    cluster = bare_cluster
    restricted = {"labels": {"pod-security.kubernetes.io/enforce": "restricted"}}
    home = node("home", taints=[{"key": "system", "effect": "NoSchedule"}], labels={"system": "true"})
    cluster.arrange(resource("v1", "Namespace", NAMESPACE, metadata=restricted), home, *piled())
    quick = {
        "trigger": {"settle": "0s"},
        "limits": {"minOverlap": "0s", "cooldown": "0s"},
        "protect": {"minPodAge": "0s"},
    }
    values = {
        "defaultPolicy": {"enabled": True, "name": "test", "spec": quick},
        "nodeSelector": {"system": "true"},
        "tolerations": [{"key": "system"}],
    }
    (tmp_path / "values.json").write_text(json.dumps(values))
    release = [NAMESPACE, f"--namespace={NAMESPACE}", f"--kubeconfig={cluster.sandbox.kubeconfig}"]
    private = {f"HELM_{name}_HOME": str(tmp_path) for name in ("CACHE", "CONFIG", "DATA")}

    run(helm(), "install", *release, CHART, "--wait", "-f", tmp_path / "values.json", env=private)
    assert cluster.layout()["home"] == 2
    operator = cluster.operate()
    cluster.await_condition("Progressing", "DryRun")
    run(helm(), "upgrade", *release, CHART, "--reuse-values", "--set=defaultPolicy.dryRun=false", env=private)
    assert outcomes(cluster.await_run()) == ["Moved"] * 2

    # The webhook's Service has no address in the sandbox, so it is checked without being installed.
    steering = run(
        helm(),
        "template",
        *release,
        CHART,
        "--kube-version=1.34.3",
        "--set=steering.enabled=true",
        env=private,
    )
    cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=steering.stdout)

    cluster.drain(["b"])
    cluster.await_settled()
    originals = cluster.pod_names("app0") | cluster.pod_names("app1")
    cluster.kubelet.hold(lambda labels: "app" in labels)
    with Witness(cluster.sandbox) as witness:
        cluster.uncordon(["b"])
        nodes = cluster.api.items(kinds.NODE.path())
        cluster.wait(lambda: len(cluster.handed_over()) == 2, "two moves in flight")
        operator.kill()  # The worst case: it gets no chance to undo them itself.
        cluster.expire_lease()
        with subprocess.Popen(
            [helm(), "uninstall", *release], env={**isolated_environment(), **private}
        ) as uninstall:
            play_the_hook(cluster)
        assert uninstall.returncode == 0
    assert witness.fewest["app0"] == witness.fewest["app1"] == 2
    cluster.assert_whole({"app0": 2, "app1": 2})
    assert cluster.pod_names("app0") | cluster.pod_names("app1") == originals
    assert cluster.api.items(kinds.NODE.path()) == nodes
    assert (
        "kube-rebalancer"
        not in cluster.kubectl("get", "clusterroles,validatingadmissionpolicies,rbp", "-o", "name").stdout
    )


def play_the_hook(cluster):
    """The sandbox runs no containers, so this runs the Job's command, as its service account."""
    job = cluster.until(lambda: cluster.api.find(JOB), "the pre-delete hook")
    spec = job["spec"]["template"]["spec"]
    assert spec["serviceAccountName"] == "kube-rebalancer"
    cli(*spec["containers"][0]["args"], f"--kubeconfig={cluster.operator_kubeconfig()}")
    assert cluster.replicas()["kube-rebalancer"] == 0

    def running():
        return cluster.api.items(
            kinds.POD.path(NAMESPACE), labelSelector="job-name", fieldSelector="status.phase=Running"
        )

    cluster.set_status(
        kinds.POD,
        cluster.until(running, "the hook's pod")[0]["metadata"]["name"],
        {"phase": "Succeeded"},
        NAMESPACE,
    )


def test_the_webhooks_port_and_the_authority_of_prometheus_reach_the_operators_pod():
    rendered = by_name(render("guard.enabled=true", "webhookPort=10250", "prometheus.caSecret=ca").stdout)
    pod = rendered["Deployment", "kube-rebalancer"]["spec"]["template"]["spec"]
    (operator,) = pod["containers"]
    assert "--webhook-addr=:10250" in operator["args"]
    assert {"name": "webhook", "containerPort": 10250} in operator["ports"]
    (path,) = (each["value"] for each in operator["env"] if each["name"].endswith("CA_FILE"))
    (mount,) = (each for each in operator["volumeMounts"] if path == f"{each['mountPath']}/ca.crt")
    assert {"name": mount["name"], "secret": {"secretName": "ca"}} in pod["volumes"]
