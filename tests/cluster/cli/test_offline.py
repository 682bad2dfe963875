"""What is saved from a cluster plans as the cluster does."""

import json
import re
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from kube_rebalancer.files.completeness import kubectl_command
from kube_rebalancer.model.kube import kinds
from tests.support.builders import (
    ZONE,
    apart,
    budget,
    container,
    deployment,
    mount,
    node,
    policy,
    resource,
    spread,
    volume,
)
from tests.support.commands import cli, cli_json, moved_apps, staying
from tests.support.dumps import awkward_log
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


def dump(cluster, *flags):
    # With no address to go to, the API server fails each request for logs by itself.
    assert not any(each["status"].get("addresses") for each in cluster.api.items(kinds.NODE.path()))
    return cluster.kubectl("cluster-info", "dump", "-A", *flags).stdout.encode()


def with_awkward_logs(stream):
    section = rb"(?m)^(==== START (logs for .*) ====\n)Request log error: .*\n"
    spliced, count = re.subn(section, lambda found: found[1] + awkward_log(found[2]), stream)
    assert count == stream.count(b"==== START") > 0
    return spliced


def test_a_dump_plans_as_the_cluster_does_and_keeps_what_it_cannot_judge(cluster, tmp_path):
    cluster.arrange(
        node("a"),
        node("b"),
        resource("v1", "Namespace", "shop"),
        *volume("data", mode="ReadWriteMany"),
        deployment("web", on={"a": 2}, initContainers=[container(name="setup")]),
        deployment("cart", on={"a": 2}, namespace="shop"),
    )
    (tmp_path / "policy.json").write_text(json.dumps(policy(allow=["StatefulSets"])))
    chosen = f"--policy={tmp_path / 'policy.json'}"

    def live_plan():
        return json.loads(cluster.cli("plan", chosen, "-o", "json").stdout) | {"notes": []}

    def plan_from(*files, stdin=b""):
        return cli_json("plan", chosen, *(f"--filename={each}" for each in files), stdin=stdin) | {
            "notes": []
        }

    live = live_plan() | {"cluster": ""}  # A dump has no Namespaces.
    assert live["moveCount"] == 2
    outputs = ("json", "yaml")
    with ThreadPoolExecutor(4) as pool:  # kubectl spends most of a dump waiting on its own rate limit.
        streams = pool.map(lambda output: dump(cluster, "-o", output), outputs)
        list(
            pool.map(lambda each: dump(cluster, "-o", each, f"--output-directory={tmp_path / each}"), outputs)
        )
    for output, stream in zip(outputs, streams, strict=True):
        assert plan_from(tmp_path / output) == live
        assert plan_from("-", stdin=with_awkward_logs(stream)) == live

    cluster.arrange(
        deployment("files", "900m", on={"a": 1}, volumes=mount("data")),
        deployment("db", "400m", on={"a": 2}, kind="StatefulSet"),
    )
    stream, live = dump(cluster), live_plan()
    cautious = plan_from("-", stdin=stream)
    assert "db" in moved_apps(live)
    assert 'persistentvolumeclaim "data" not found' in staying(cautious, "files")[0]["message"]
    assert "not found" not in json.dumps(live)
    assert set(moved_apps(cautious)) == {"web", "cart"}
    assert staying(cautious, "db")[0]["message"] == "its StatefulSet db was not found"

    advice = cli("plan", "-f", "-", stdin=stream).stderr.partition("add: kubectl ")[2].splitlines()[0]
    (tmp_path / "rest.json").write_text(cluster.kubectl(*advice.split()).stdout)
    assert plan_from("-", tmp_path / "rest.json", stdin=stream) == live


def test_a_snapshot_plans_the_same_and_holds_nothing_private(cluster, live, tmp_path):
    everything = cluster.kubectl("get", "deployments,pods,nodes,rbp", "-o", "json").stdout
    assert all(secret in everything for secret in SECRETS)
    saved = cluster.cli("snapshot").stdout
    assert [secret for secret in SECRETS if secret in saved] == []
    assert cli_json("plan", "-f", "-", stdin=saved) == live
    for command in (["nodes"], ["explain", f"default/{min(cluster.pod_names('solo'))}"]):
        assert cli(*command, "-f", "-", stdin=saved).stdout == cluster.cli(*command).stdout


def test_the_api_server_accepts_the_manuals_policies_and_its_kubectl_get_commands(cluster, live):
    policies = [text for text in blocks("yaml") if "kind: RebalancePolicy" in text]
    assert policies
    for text in policies:
        cluster.kubectl("apply", "--dry-run=server", "-f", "-", stdin=text)
    cluster.add(policy("default"))
    reads = [
        line.partition(" > ")[0].split()[1:] for line in command_lines() if line.startswith("kubectl get ")
    ]
    assert reads
    for arguments in reads:
        cluster.kubectl(*arguments)
