"""One line that names the cause, no traceback, and no change to the cluster."""

import json

import pytest
import yaml

from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import PolicySpec, parse_policy
from tests.support.builders import piled, policy, resource
from tests.support.cluster import COOLDOWNS, LEASE
from tests.support.commands import ROOT, cli, error_line, outcomes

BAD_SPECS = [
    {"strategy": "Delete"},
    {"allow": ["Everything"]},
    {"balance": {"tolerancePoints": 0}},
    {"balance": {"tolerancePoints": 101}},
    {"balance": {"resources": []}},
    {"limits": {"maxMoves": 0}},
    {"limits": {"maxConcurrent": "ten"}},
    {"limits": {"readyTimeout": "0s"}},
    {"limits": {"cooldown": "1d"}},
    {"limits": {"cooldown": "9000h"}},
    {"trigger": {"settle": "-5m"}},
    {"trigger": {"settle": 300}},
    {"trigger": {"interval": "0s"}},
    {"trigger": {"events": ["NodeRemoved"]}},
    {"trigger": {"windows": [{"start": "25:00", "end": "06:00"}]}},
    {"trigger": {"windows": [{"start": "22:00"}]}},
    {"trigger": {"windows": [{"start": "22:00", "end": "06:00", "days": ["Saturday"]}]}},
    {"trigger": {"windows": [{"start": "22:00", "end": "06:00", "timeZone": "Mars/Olympus"}]}},
    {"podSelector": {"matchExpressions": [{"key": "app", "operator": "In"}]}},
    {"nodeSelector": {"matchExpressions": [{"key": "app", "operator": "Exists", "values": ["x"]}]}},
]


def test_the_crd_and_the_file_reader_refuse_the_same_policies(cluster):
    for spec in BAD_SPECS:
        assert "is invalid" in (cluster.refusal("POST", kinds.POLICY.path(), policy(**spec)) or ""), spec
        with pytest.raises(InputError):
            parse_policy(policy(**spec))


def test_the_crd_has_the_same_defaults_as_the_code_and_accepts_the_samples(cluster):
    (stored,) = cluster.add(resource(kinds.POLICY.api_version, kinds.POLICY.name, "empty"))
    assert stored["spec"]["limits"]["cooldown"] == "30m"
    assert parse_policy(stored).spec == PolicySpec()
    samples = sorted((ROOT / "config" / "samples").glob("*.yaml"))
    cluster.kubectl("apply", "--dry-run=server", "-f", samples[0].parent)
    documents = [each for path in samples for each in yaml.safe_load_all(path.read_text())]
    assert {parse_policy(each).dry_run for each in documents} == {True}


@pytest.mark.parametrize("command", [["operator"], ["apply", "--yes"]])
def test_a_missing_permission_is_named_at_start_up(cluster, command):
    cluster.arrange(*piled())
    rbac = "rbac.authorization.k8s.io/v1"
    rules = cluster.api.get(f"/apis/{rbac}/clusterroles/kube-rebalancer")["rules"]
    rules += cluster.api.get(f"/apis/{rbac}/namespaces/kube-system/roles/kube-rebalancer")["rules"]
    cluster.add(resource("v1", "ServiceAccount", "limited", "default"))
    cluster.grant(
        *(rule for rule in rules if rule["resources"] != ["pods/eviction"]),
        namespace="default",
        name="limited",
    )
    kubeconfig = cluster.sandbox.write_kubeconfig(
        "limited", cluster.sandbox.service_account_token("default", "limited")
    )
    assert (
        error_line(cli(*command, f"--kubeconfig={kubeconfig}", code=1))
        == "error: missing permission to create pods/eviction"
    )
    assert cluster.api.find(LEASE) is None


def test_credentials_that_are_wrong_or_powerless_are_named(cluster):
    stranger = cluster.sandbox.write_kubeconfig("stranger", "not-a-token")
    assert "rejected the credentials" in error_line(cli("plan", f"--kubeconfig={stranger}", code=1))
    cluster.add(resource("v1", "ServiceAccount", "nobody", "default"))
    nobody = cluster.sandbox.write_kubeconfig(
        "nobody", cluster.sandbox.service_account_token("default", "nobody")
    )
    assert 'cannot list resource "pods"' in error_line(cli("plan", f"--kubeconfig={nobody}", code=1))
    assert "elsewhere" in error_line(cluster.cli("nodes", "--context=elsewhere", code=2))


def test_the_kubeconfig_comes_from_the_flag_in_either_place_then_from_the_environment(cluster):
    good, bad = cluster.sandbox.kubeconfig, cluster.sandbox.write_kubeconfig("stranger", "not-a-token")
    assert cli("nodes", env={"KUBECONFIG": f"/nowhere:{good}"}).stdout.startswith("NODE")
    assert cli(f"--kubeconfig={good}", "nodes", env={"KUBECONFIG": str(bad)}).stdout.startswith("NODE")


def test_the_policy_that_is_used_is_named_and_a_choice_is_never_guessed(cluster):
    cluster.arrange(*piled(), policy("first", {"dry-run": "true"}))
    done = cluster.cli("plan", "--check", code=3)
    assert done.stderr == "Using the policy first.\n"
    cluster.add(policy("second", strategy="Evict"))
    assert "first, second" in error_line(cluster.cli("plan", code=2))
    assert "Evict" in cluster.cli("plan", "--policy=second").stdout
    assert "there is first, second" in error_line(cluster.cli("plan", "--policy=third", code=2))


def test_apply_asks_first_and_honours_dry_run(cluster):
    cluster.arrange(*piled(), policy(annotations={"dry-run": "true"}))
    pods = cluster.pod_names()
    assert "DryRun" in cluster.cli("apply", "--yes").stdout
    cluster.annotate({"dry-run": None})
    assert "use --yes" in error_line(cluster.cli("apply", code=2))
    assert "Declined" in cluster.cli("apply", stdin="\n").stdout
    assert cluster.pod_names() == pods

    done = cluster.cli("apply", "-o", "json", stdin="y\n")
    assert "Move 2 pods in https://127.0.0.1" in done.stderr
    assert "[2/2] Moving default/app1" in done.stderr
    assert outcomes(json.loads(done.stdout)) == ["Moved"] * 2
    cluster.cli("plan", "--check")


def test_cooldowns_of_format_1_are_honoured_and_newer_ones_are_not_overwritten(cluster):
    cluster.arrange(*piled())
    stored = (
        '{"version":1,"workloads":{"default/Deployment/app0":{"until":"2999-01-01T00:00:00Z","failures":2}}}'
    )
    cluster.add(
        resource(
            "v1", "ConfigMap", "kube-rebalancer-cooldowns", "kube-system", data={"cooldowns.json": stored}
        )
    )
    assert {move["workload"]["name"] for move in cluster.apply()["moves"]} == {"app1"}
    assert cluster.cooldowns()["default/Deployment/app0"] == {"until": "2999-01-01T00:00:00Z", "failures": 2}

    newer = cluster.patch(COOLDOWNS, {"data": {"cooldowns.json": '{"version":2}'}})
    assert "needs a newer release" in error_line(cluster.cli("apply", "--yes", code=1))
    assert cluster.api.get(COOLDOWNS) == newer
