"""`preflight`: its checks of our webhooks, the scheduler, the source of usage, and others that move pods."""

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.podspec import PACKING_SCHEDULER
from kube_rebalancer.sandbox.processes import free_ports
from tests.support.builders import container, deployment, merged, node, pod, policy, resource
from tests.support.metrics_api import MetricsApi
from tests.support.preflight import (
    GUARDED,
    answering,
    bundle,
    defined,
    endpoint,
    our_webhook,
    preflight,
    set_guarding,
)
from tests.support.stubs import Answer

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")

BY_USAGE = {"balance": {"load": "Usage"}}


def running(image, name, kind="Deployment", args=(), **own):
    """No node takes its pods."""
    spec = {"containers": [container(image=image, args=list(args))], "nodeSelector": {"no": "node"}}
    built = deployment(name, on={"a": 1}, kind=kind, own=own, **spec)
    if kind == "CronJob":
        template = merged(built["spec"]["template"], {"spec": {"restartPolicy": "Never"}})
        job = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}, **own}
        return resource("batch/v1", kind, name, "default", spec=job)
    return built


def test_our_webhooks_fail_with_an_expired_certificate_and_warn_shortly_before(cluster):
    hooks = (
        our_webhook("Mutating", "steer", bundle(-9, -1)),
        our_webhook("Validating", "evict", bundle(-9, 3)),
    )
    cluster.add(*hooks, endpoint(ready=True))
    found = preflight(cluster, **GUARDED)
    assert "expired on" in found.only("steering", "Failed")["message"]
    assert "expires on" in found.only("guard", "Warning")["message"]


def test_our_webhooks_fail_with_no_certificate_that_is_valid_yet_and_with_no_ready_endpoint(cluster):
    hooks = our_webhook("Mutating", "steer", bundle(2, 99)), our_webhook("Validating", "evict", "")
    cluster.add(*hooks, endpoint(ready=False))
    found = preflight(cluster, **GUARDED)
    for name, words in {"steering": "not valid before", "guard": "holds no certificate"}.items():
        assert found.statuses(name) == ["Failed", "Failed"]
        certificate, service = found.all(name)
        assert words in certificate["message"]
        assert "no ready endpoint" in service["message"]


def test_a_policy_that_asks_for_the_guard_needs_its_webhook_and_the_guarding_condition(cluster):
    cluster.add(policy(**GUARDED))
    assert "guard.enabled" in preflight(cluster).only("guard", "Failed")["remedy"]
    cluster.add(our_webhook("Validating", "evict", bundle()), endpoint(ready=True))
    assert preflight(cluster).statuses("guard") == ["Ok", "Warning"]
    for reason, status in {"DryRun": "Warning", "NotReady": "Failed"}.items():
        set_guarding(cluster, "False", reason)
        _, found = preflight(cluster).all("guard")
        assert (found["status"], reason in found["message"]) == (status, True)
    set_guarding(cluster, "True", "Armed")
    assert "No operator leads" in preflight(cluster).all("guard")[1]["message"]


def test_gkes_packing_scheduler_fails_and_another_is_named(cluster):
    cluster.add(pod("packed", schedulerName=PACKING_SCHEDULER), pod("batch", schedulerName="volcano"))
    packing, other = preflight(cluster).all("scheduler")
    assert (packing["status"], "profile balanced" in packing["remedy"]) == ("Failed", True)
    assert (other["status"], other["subjects"]) == ("Warning", ["volcano"])


@pytest.mark.parametrize(("flags", "status"), [([], "Ok"), (["--config=/etc/scheduler.yaml"], "Unknown")])
def test_a_scheduler_with_no_configuration_file_has_the_default_profile(cluster, flags, status):
    labels, command = {"labels": {"component": "kube-scheduler"}}, ["kube-scheduler", *flags]
    cluster.add(
        pod("scheduler", namespace="kube-system", metadata=labels, containers=[container(command=command)])
    )
    assert preflight(cluster).statuses("profile") == [status]


def test_the_last_run_is_evidence_of_the_profile_unless_it_was_steered(cluster):
    cluster.add(policy())
    for result, certainty, status in [
        ("Completed", "Exact", "Ok"),
        ("Completed", "Steered", "Unknown"),
        ("SchedulerDisagrees", "Exact", "Warning"),
    ]:
        run = {"result": result, "moves": [{"certainty": certainty, "landedOn": "a"}]}
        cluster.set_status(kinds.POLICY, "test", {"lastRun": run})
        assert preflight(cluster).statuses("profile") == [status]


def test_openshifts_profile_is_read(cluster):
    kind = kinds.Resource("Scheduler", "config.openshift.io/v1", "schedulers", False)
    with defined(cluster, kind):
        cluster.create([resource(kind.api_version, kind.name, "cluster", spec={})])
        assert preflight(cluster).statuses("profile") == ["Ok"]
        cluster.patch(kind.path(name="cluster"), {"spec": {"profile": "HighNodeUtilization"}})
        assert preflight(cluster).only("profile", "Warning")["subjects"] == ["HighNodeUtilization"]


def test_a_policy_that_goes_by_usage_needs_figures_for_the_running_pods(cluster):
    cluster.add(node("a"), deployment("web", on={"a": 2}))
    cluster.await_settled()
    assert "not installed" in preflight(cluster, **BY_USAGE).only("metrics", "Failed")["message"]
    with MetricsApi(cluster) as metrics:
        for count, status in enumerate(("Failed", "Warning", "Ok")):
            known = {name: {"cpu": "1m"} for name in sorted(cluster.pod_names())[:count]}.get
            metrics.container_usage = lambda pod, _, known=known: known(pod["metadata"]["name"])
            assert (
                f"measures {count} of 2" in preflight(cluster, **BY_USAGE).only("metrics", status)["message"]
            )


def test_the_policys_prometheus_is_the_source_that_is_asked(cluster):
    with answering(cluster, "/api/v1/query", Answer(503, {"error": "warming up"})) as proxy:
        found = preflight(cluster, usage={"prometheus": {"url": proxy.url}}, **BY_USAGE)
    assert (
        found.only("metrics", "Failed")["message"]
        == "Prometheus gives no usage: it answered 503: warming up."
    )


def test_a_prometheus_out_of_reach_only_warns_if_the_operator_may_reach_it(cluster):
    (port,) = free_ports(1)
    spec = {"usage": {"prometheus": {"url": f"http://127.0.0.1:{port}"}}, **BY_USAGE}
    assert preflight(cluster, **spec).statuses("metrics") == ["Failed"]
    cluster.add(policy(**spec))
    assert "cannot be reached" in preflight(cluster).only("metrics", "Warning")["message"]


def test_other_movers_are_known_by_their_images_unless_they_are_idle(cluster):
    image = "example.invalid:5000/mirror/descheduler:v0.36.0"
    cluster.add(
        running(image, "looping"),
        running(image, "nightly", "CronJob"),
        running(image, "suspended", "CronJob", suspend=True),
        running(image, "stopped", replicas=0),
        running(image, "previewing", args=["--dry-run"]),
        running("example.invalid/descheduler/dashboard", "bystander"),
        running("example.invalid/cluster-autoscaler@sha256:0a", "scaler"),
        running("example.invalid/kured:1", "reboots", "DaemonSet"),
    )
    assert [(each["status"], each["subjects"]) for each in preflight(cluster).all("controllers")] == [
        ("Warning", ["CronJob default/nightly", "Deployment default/looping"]),
        ("Warning", ["Deployment default/scaler"]),
        ("Warning", ["DaemonSet default/reboots"]),
    ]
    at_ease = preflight(cluster, balance={"mode": "Pack"}, **GUARDED)
    assert at_ease.statuses("controllers") == ["Warning", "Ok", "Ok"]


def test_karpenter_a_managed_autoscaler_and_an_evicting_vpa_are_known_by_their_objects(cluster):
    pools = kinds.Resource("NodePool", "karpenter.sh/v1", "nodepools", False)
    disruptions = {
        "packs": {},
        "idle": {"consolidationPolicy": "WhenEmpty"},
        "off": {"consolidateAfter": "Never"},
    }
    cluster.add(resource("v1", "ConfigMap", "cluster-autoscaler-status", "kube-system"))
    with defined(cluster, pools, kinds.VPA):
        for name, disruption in disruptions.items():
            cluster.create([resource(pools.api_version, pools.name, name, spec={"disruption": disruption})])
        for mode in ("Recreate", "Initial", "Off"):
            spec = {"updatePolicy": {"updateMode": mode}}
            cluster.create([resource(kinds.VPA.api_version, kinds.VPA.name, mode.lower(), spec=spec)])
        found = preflight(cluster).all("controllers")
        allowed = preflight(cluster, allow=["ConsolidatedNodes"]).all("controllers")
    assert [(each["status"], each["subjects"]) for each in found] == [
        ("Warning", ["NodePool packs"]),
        ("Warning", ["ConfigMap kube-system/cluster-autoscaler-status"]),
        ("Warning", ["VerticalPodAutoscaler default/recreate"]),
    ]
    assert "left out" in found[0]["message"]
    assert "may undo moves" in allowed[0]["message"]
