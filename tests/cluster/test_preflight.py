"""`preflight`: each check on a cluster where it passes, and on one where it does not."""

import json
import re
from urllib.parse import parse_qs, urlsplit

import pytest

from kube_rebalancer.model import kinds
from kube_rebalancer.model.podspec import PACKING_SCHEDULER
from kube_rebalancer.preflight.checks import CHECKS
from kube_rebalancer.sandbox.processes import free_ports
from tests.support.builders import budget, container, deployment, merged, node, pod, policy, resource
from tests.support.cluster import COOLDOWNS, LEASE
from tests.support.commands import cli, error_line
from tests.support.kubeconfigs import no_ambient_proxy, sandbox_kubeconfig  # noqa: F401
from tests.support.metrics_api import MetricsApi
from tests.support.preflight import (
    ADMISSION,
    OURS,
    PROBE,
    bundle,
    defined,
    denying,
    endpoint,
    in_force,
    operator_deployment,
    our_webhook,
    preflight,
    rule,
)
from tests.support.proxy import Proxy
from tests.support.stubs import Answer
from tests.support.webhooks import hook

GUARDED = {"evacuate": {"when": ["Eviction"]}}
BY_USAGE = {"balance": {"load": "Usage"}}


@pytest.fixture
def shop(cluster):
    cluster.add(node("a"), deployment("web", on={"a": 2}))
    cluster.await_settled()
    return cluster


def add_operator(cluster, *flags):
    cluster.add(operator_deployment(*flags, on="a"))
    cluster.await_settled()


def set_guarding(cluster, status, reason):
    condition = {"type": "Guarding", "status": status, "reason": reason, "message": "so it says"}
    condition["lastTransitionTime"] = "2026-01-01T00:00:00Z"
    cluster.set_status(kinds.POLICY, "test", {"conditions": [condition]})


def install_everything(cluster):
    hooks = our_webhook("Mutating", "steer", bundle()), our_webhook("Validating", "evict", bundle())
    cluster.add(*hooks, endpoint(ready=True), policy(**GUARDED))
    cluster.grant({"apiGroups": [""], "resources": ["pods/status"], "verbs": ["patch"]})
    add_operator(cluster)
    set_guarding(cluster, "True", "Armed")


def through(proxy, cluster, folder, **user):
    return sandbox_kubeconfig(folder, cluster.sandbox, user=user, server=proxy.url)


def answering(cluster, words, answer):
    """A proxy that answers for the server where the path has these words."""
    return Proxy(cluster.sandbox, before=lambda request: answer if words in request.path else None)


def running(image, name, kind="Deployment", args=(), **own):
    """No node takes its pods."""
    spec = {"containers": [container(image=image, args=list(args))], "nodeSelector": {"no": "node"}}
    built = deployment(name, on={"a": 1}, kind=kind, own=own, **spec)
    if kind == "CronJob":
        template = merged(built["spec"]["template"], {"spec": {"restartPolicy": "Never"}})
        job = {"schedule": "0 0 1 1 *", "jobTemplate": {"spec": {"template": template}}, **own}
        return resource("batch/v1", kind, name, "default", spec=job)
    return built


def test_a_healthy_cluster_fits_one_screen(shop):
    install_everything(shop)
    screen = shop.cli("preflight").stdout
    print(screen)
    lines = screen.splitlines()
    assert lines[0] == "No failure, 1 unknown."
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 80
    rows = re.findall(r"(?m)^([a-z-]+) +(\w+) ", screen)
    assert dict(rows) == dict.fromkeys(CHECKS, "Ok") | {"profile": "Unknown", "metrics": "Off"}


def test_it_sends_only_reads_reviews_and_dry_runs_and_nothing_changes(shop, tmp_path):
    add_operator(shop)

    def versions():
        watched = kinds.POD, kinds.DEPLOYMENT, kinds.REPLICA_SET, kinds.NODE
        return [e["metadata"]["resourceVersion"] for kind in watched for e in shop.api.items(kind.path())]

    before = versions()
    with Proxy(shop.sandbox) as proxy:
        found = preflight(shop, through(proxy, shop, tmp_path))
    assert found.only("admission", "Ok")["subjects"] == ["default/web"]
    writes = [each for each in proxy.requests if each.method != "GET"]
    assert [each for each in writes if parse_qs(urlsplit(each.path).query).get("dryRun") != ["All"]] == []
    assert [each.path for each in proxy.requests if "secrets" in each.path] == []
    assert (versions(), shop.api.find(LEASE), shop.api.find(COOLDOWNS)) == (before, None, None)

    def tried(user):
        paths = ((e.method, urlsplit(e.path).path) for e in writes if e.impersonating == user)
        return {f"{m} {re.sub(r'.*/(?:default|kube-system|v1)/|/web[^/]*|/a$', '', p)}" for m, p in paths}

    moves = {"POST leases", "POST configmaps", "POST pods/eviction", "PATCH pods", "PATCH deployments"}
    reviews = {"POST selfsubjectaccessreviews", "POST subjectaccessreviews", "POST selfsubjectreviews"}
    assert tried("") == {*moves, *reviews, "POST pods", "PATCH nodes"}
    assert tried(f"system:serviceaccount:{OURS}:{OURS}") == moves


def test_the_json_has_every_check_and_what_is_not_installed_is_off(cluster):
    found = preflight(cluster)
    assert list(found.document) == ["apiVersion", "kind", "server", "serverVersion", "user", "checks"]
    assert (found.document["kind"], found.document["user"]) == ("Preflight", "admin")
    assert [each["name"] for each in found.document["checks"]] == list(CHECKS)
    for name in ("operator", "operator-admission", "steering", "guard", "metrics"):
        assert list(found.only(name, "Off")) == ["name", "status", "message"]
    assert "No workload" in found.only("admission", "Unknown")["message"]


@pytest.mark.parametrize(
    ("version", "status"), [("v1.99.0-eks-1", "Warning"), ("v1.30.9", "Failed"), ("\x1b[2J", "Unknown")]
)
def test_a_version_that_was_not_tested_is_reported(cluster, tmp_path, version, status):
    with answering(cluster, "/version", Answer(200, {"gitVersion": version})) as proxy:
        found = preflight(cluster, through(proxy, cluster, tmp_path))
    assert (found.statuses("version"), found.document["serverVersion"]) == ([status], version)


def test_a_policy_in_dry_run_and_a_choice_of_several_are_pointed_out(cluster):
    cluster.add(policy("one", {"dry-run": "true"}))
    found = preflight(cluster)
    assert "the policy one, which is in dry-run" in found.only("policy", "Warning")["message"]
    assert "only `apply` acts" in found.only("operator", "Warning")["message"]
    cluster.add(policy("two"))
    assert preflight(cluster).only("policy", "Unknown")["subjects"] == ["one", "two"]
    assert "named 'three'" in error_line(cluster.cli("preflight", "--policy=three", code=2))


def test_an_impersonated_user_with_no_rights_gets_every_check_as_that_user(shop, tmp_path):
    add_operator(shop)
    with Proxy(shop.sandbox) as proxy:
        config = through(proxy, shop, tmp_path, **{"as": "nobody"})
        found = preflight(shop, config)
        named = cli("preflight", "--policy=test", "--kubeconfig", config, code=1)
    assert (found.document["user"], {each.impersonating for each in proxy.requests}) == ("nobody", {"nobody"})
    assert "list pods" in found.only("plan", "Failed")["subjects"]
    assert "create pods/eviction" in found.only("apply", "Failed")["subjects"]
    assert "patch nodes" in found.only("drain", "Failed")["subjects"]
    for name in CHECKS.keys() - {"version", "plan", "apply", "drain", "metrics"}:
        assert "you may not" in found.only(name, "Unknown")["message"]
    assert 'User "nobody" cannot list' in error_line(named)


def test_a_kubeconfigs_impersonation_is_not_exchanged_for_the_operators(shop, tmp_path):
    add_operator(shop)
    with Proxy(shop.sandbox) as proxy:
        user = {"as": "jo", "as-groups": ["system:masters"]}
        found = preflight(shop, through(proxy, shop, tmp_path, **user))
    assert "impersonates someone else" in found.only("operator-admission", "Unknown")["message"]
    assert {each.impersonating for each in proxy.requests} == {"jo"}


def test_someone_with_some_rights_learns_which_are_missing_and_what_was_not_tried(shop):
    add_operator(shop)
    found = preflight(shop, shop.operator_kubeconfig())
    assert found.statuses("plan") == found.statuses("scheduler") == ["Ok"]
    assert "but not with --steering" in found.only("apply", "Ok")["message"]
    assert found.only("drain", "Failed")["subjects"] == ["patch nodes"]
    assert "direct steering and cordoning" in found.only("admission", "Unknown")["message"]
    assert found.only("operator", "Unknown")["subjects"] == ["create subjectaccessreviews"]
    assert "may not impersonate" in found.only("operator-admission", "Unknown")["message"]
    assert "list cronjobs" in found.only("controllers", "Unknown")["subjects"]


def test_an_operator_that_is_down_or_lacks_a_permission_fails(cluster):
    cluster.add(operator_deployment("--steering"))
    down, lacking = preflight(cluster).all("operator")
    assert (down["status"], lacking["status"]) == ("Failed", "Failed")
    assert "no Ready pod" in down["message"]
    assert lacking["subjects"] == ["create pods", "patch pods/status"]


def test_an_admission_policy_is_named_with_each_write_that_it_refuses(shop):
    created = (rule(plural, "CREATE") for plural in ("pods", "pods/eviction", "configmaps"))
    with denying(shop, *created, rule("pods", "UPDATE"), rule("nodes", "UPDATE")):
        found = preflight(shop).only("admission", "Failed")
    assert found["message"] == (
        "For kube-system, default/web, a, ValidatingAdmissionPolicy house-rules refuses the Lease or the "
        "cooldowns, eviction, Surge, ScaleCycle, direct steering and cordoning: not here."
    )


def test_a_refused_write_fails_only_a_policy_that_needs_it(shop):
    with denying(shop, rule("deployments", "UPDATE", "apps"), rule("pods", "CREATE")):
        assert (
            "refuses ScaleCycle and direct steering"
            in preflight(shop).only("admission", "Warning")["message"]
        )
        assert preflight(shop, strategy="ScaleCycle").statuses("admission") == ["Failed"]


def test_what_is_refused_only_to_the_operator_is_found(shop):
    add_operator(shop)
    with denying(
        shop,
        rule("pods", "UPDATE"),
        allowed=f"request.resource.resource == 'pods' && !request.userInfo.username.endsWith('{OURS}')",
    ):
        found = preflight(shop)
    assert found.statuses("admission") == ["Ok"]
    assert found.only("operator-admission", "Failed")["subjects"] == ["ValidatingAdmissionPolicy house-rules"]


def test_a_webhook_that_is_down_and_fails_closed_is_named(shop):
    broken = hook("gate", f"https://127.0.0.1:{shop.sandbox.port}/no-webhook", bundle(), "Fail")
    broken["rules"] = [rule("pods", "UPDATE"), PROBE]
    with in_force(shop, resource(ADMISSION, "ValidatingWebhookConfiguration", "gate", webhooks=[broken])):
        found = preflight(shop).only("admission", "Failed")
    assert found["subjects"] == ["webhook gate.example.com"]
    assert "it is down" in found["message"]


@pytest.mark.api_server("--enable-admission-plugins=OwnerReferencesPermissionEnforcement")
def test_owner_reference_enforcement_is_named_with_the_charts_value_that_cures_it(bare_cluster):
    bare_cluster.install_operator()
    bare_cluster.add(node("a"), deployment("web", on={"a": 2}))
    add_operator(bare_cluster)
    found = preflight(bare_cluster).only("operator-admission", "Failed")
    assert "OwnerReferencesPermissionEnforcement refuses Surge" in found["message"]
    assert "rbac.ownerReferencesEnforcement" in found["remedy"]


def test_a_budget_with_no_room_is_not_taken_for_admission(shop):
    shop.add(budget("web", minAvailable=2))
    shop.await_settled()
    assert preflight(shop).only("admission", "Ok")["subjects"] == ["default/web"]


def test_samples_are_of_what_the_policy_may_move_and_from_each_namespace(cluster):
    many = (deployment(f"app{number}", "10m", on={"a": 1}) for number in range(6))
    other = deployment("other", "10m", on={"a": 1}, namespace="kube-public")
    skipped = deployment("aloof", "10m", on={"a": 2}, annotations={"kube-rebalancer.io/skip": "true"})
    cluster.add(node("a"), *many, other, skipped)
    cluster.await_settled()
    tried = preflight(cluster).only("admission", "Ok")["subjects"]
    assert tried == ["default/app0", "kube-public/other", "default/app1", "default/app2", "default/app3"]


def test_a_webhooks_words_stay_text_and_its_429_is_only_a_delay(shop, tmp_path):
    words = "[bold]\x1b[2J\u202e\x9bsoon"
    refusal = Answer(429, {"message": f'admission webhook "slow.example.com" denied the request: {words}'})
    with answering(shop, "/eviction", refusal) as proxy:
        flags = "preflight", "--kubeconfig", through(proxy, shop, tmp_path)
        outputs = {form: cli(*flags, "-o", form).stdout for form in ("table", "json", "yaml")}
    assert [form for form, text in outputs.items() if not text.replace("\n", "").isprintable()] == []
    assert r"[bold]\x1b[2J\u202e\x9bsoon" in outputs["table"]
    (found,) = (each for each in json.loads(outputs["json"])["checks"] if each["name"] == "admission")
    assert found["status"] == "Warning"
    assert found["message"] == f"For default/web, webhook slow.example.com delays eviction: {words}."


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


def test_a_policy_that_goes_by_usage_needs_figures_for_the_running_pods(shop):
    assert "not installed" in preflight(shop, **BY_USAGE).only("metrics", "Failed")["message"]
    with MetricsApi(shop) as metrics:
        for count, status in enumerate(("Failed", "Warning", "Ok")):
            known = {name: {"cpu": "1m"} for name in sorted(shop.pod_names())[:count]}.get
            metrics.container_usage = lambda pod, _, known=known: known(pod["metadata"]["name"])
            assert f"measures {count} of 2" in preflight(shop, **BY_USAGE).only("metrics", status)["message"]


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
