"""`preflight`: its screen, and its checks of the version, of rights and of admission."""

import json
import re
from datetime import UTC, datetime
from urllib.parse import parse_qs, urlsplit

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.preflight.checks import CHECKS
from tests.support.builders import budget, deployment, node, policy, resource
from tests.support.cluster import COOLDOWNS, LEASE
from tests.support.commands import cli, error_line
from tests.support.kubeconfigs import sandbox_kubeconfig
from tests.support.preflight import (
    ADMISSION,
    GUARDED,
    OURS,
    PROBE,
    add_operator,
    answering,
    bundle,
    denying,
    endpoint,
    in_force,
    operator_deployment,
    our_webhook,
    preflight,
    rule,
    set_guarding,
)
from tests.support.proxy import Proxy
from tests.support.stubs import Answer
from tests.support.webhooks import hook

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")


@pytest.fixture
def shop(cluster):
    cluster.add(node("a"), deployment("web", on={"a": 2}))
    cluster.await_settled()
    return cluster


def install_everything(cluster):
    hooks = our_webhook("Mutating", "steer", bundle()), our_webhook("Validating", "evict", bundle())
    cluster.add(*hooks, endpoint(ready=True), policy(**GUARDED, limits={"withdrawal": "3s"}))
    add_operator(cluster)
    set_guarding(cluster, "True", "Armed")
    held = {"holderIdentity": "operator@host/1", "renewTime": f"{datetime.now(UTC):%Y-%m-%dT%H:%M:%S.%fZ}"}
    cluster.add(resource(kinds.LEASE.api_version, "Lease", "kube-rebalancer", "kube-system", spec=held))


def through(proxy, cluster, folder, **user):
    return sandbox_kubeconfig(folder, cluster.sandbox, user=user, server=proxy.url)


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
    yours, operators = found.all("withdrawal")
    assert (yours["status"], yours["subjects"]) == ("Warning", ["patch pods/status"])
    assert (operators["status"], operators["subjects"]) == ("Unknown", ["list deployments"])
    for name in CHECKS.keys() - {"version", "plan", "apply", "drain", "withdrawal", "metrics"}:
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
    assert lacking["subjects"] == ["create pods"]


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
