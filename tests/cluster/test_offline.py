"""What is saved from a cluster plans as the cluster does."""

import json

import pytest
import yaml

from kube_rebalancer.cluster.completeness import kubectl_command
from kube_rebalancer.model import kinds
from tests.support.builders import (
    ZONE,
    apart,
    budget,
    container,
    deployment,
    mount,
    node,
    policy,
    spread,
    volume,
)
from tests.support.commands import cli, cli_json
from tests.support.forms import FORMS
from tests.support.manual import blocks, command_lines

SECRETS = ["hunter2", "s3cret-command", "s3cret-argument", "private-note", "last-applied"]


@pytest.fixture
def live(cluster):
    secretive = container(
        "300m", env=[{"name": "PASSWORD", "value": SECRETS[0]}], command=[SECRETS[1]], args=[SECRETS[2]]
    )
    noted = {"example.com/note": SECRETS[3]}
    objects = [
        *(
            node(name, zone=zone, metadata={"annotations": noted})
            for name, zone in zip("abc", "xxy", strict=True)
        ),
        *volume("data", zone="x", mode="ReadWriteMany"),
        deployment(
            "web",
            on={"a": 3},
            containers=[secretive],
            annotations=noted,
            topologySpreadConstraints=spread("web", ZONE),
        ),
        deployment(
            "solo", "700m", "1Gi", on={"a": 2}, affinity=apart("solo", weight=10), volumes=mount("data")
        ),
        deployment("frozen", "200m", on={"a": 1}),
        budget("frozen", maxUnavailable=0),
        policy(),
    ]
    cluster.arrange(*objects)
    manifests = [{key: value for key, value in each.items() if key != "on"} for each in objects[5:]]
    cluster.kubectl("apply", "-f", "-", stdin=yaml.safe_dump_all(manifests))
    cluster.await_settled()
    plan = json.loads(cluster.cli("plan", "-o", "json").stdout)
    assert plan["moveCount"] >= 3
    return plan


def test_a_plan_from_kubectl_equals_the_live_plan_in_every_form(cluster, live, tmp_path):
    command = kubectl_command(
        [*(kind for kind in kinds.PLANNING_KINDS if not kind.custom), kinds.POLICY]
    ).split()[1:]
    printed = cluster.kubectl(*command).stdout
    assert cli_json("plan", "-f", "-", stdin=printed) == live
    assert cli_json("plan", "-f", "-", stdin=cluster.kubectl(*command[:-1], "yaml").stdout) == live

    objects = json.loads(printed)["items"]
    for name, form in FORMS.items():
        (tmp_path / name).write_bytes(form(objects))
        assert cli_json("plan", "-f", tmp_path / name) == live, name
    (tmp_path / "half").write_bytes(FORMS["gzip"](objects[::2]))
    assert cli_json("plan", "-f", tmp_path / "half", "-f", "-", stdin=FORMS["bom"](objects[1::2])) == live


def test_a_snapshot_plans_the_same_and_holds_nothing_private(cluster, live, tmp_path):
    everything = cluster.kubectl("get", "deployments,pods,nodes,rbp", "-o", "json").stdout
    assert all(secret in everything for secret in SECRETS)
    saved = cluster.cli("snapshot").stdout
    assert [secret for secret in SECRETS if secret in saved] == []
    assert cli_json("plan", "-f", "-", stdin=saved) == live
    for command in (["nodes"], ["explain", f"default/{min(cluster.pod_names('solo'))}"]):
        assert cli(*command, "-f", "-", stdin=saved).stdout == cluster.cli(*command).stdout


def test_the_api_server_accepts_the_manuals_policies_and_its_kubectl_get_commands(cluster, live):
    for text in blocks("yaml"):
        if "kind: RebalancePolicy" in text:
            cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=text)
    cluster.add(policy("default"))
    reads = [
        line.partition(" > ")[0].split()[1:] for line in command_lines() if line.startswith("kubectl get ")
    ]
    assert reads
    for arguments in reads:
        cluster.kubectl(*arguments)
