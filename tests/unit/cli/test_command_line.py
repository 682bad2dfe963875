"""Output, exit codes and errors that need no cluster."""

import contextlib
import json
import os
import pty
import re
import subprocess
from html.parser import HTMLParser

import pytest
import yaml

from kube_rebalancer.sandbox.processes import free_ports, isolated_environment
from tests.support.builders import deployment, node
from tests.support.commands import COMMAND, cli, cli_json, error_line
from tests.support.offline import as_list, expand

HOSTILE = "[red]<script>alert(1)</script>\"'\x1b[2J\x9b\u202e{{7*7}}"


@pytest.fixture
def hostile(tmp_path):
    path = tmp_path / "hostile.json"
    path.write_bytes(as_list(expand([node(HOSTILE), node("b"), deployment(HOSTILE, "1", on={HOSTILE: 2})])))
    return path


def test_the_documents_have_the_published_shape():
    plan, nodes = cli_json("plan", "--example"), cli_json("nodes", "--example")
    explanation = cli_json("explain", "--example", "shop/db-0")
    assert [(each["apiVersion"], each["kind"]) for each in (plan, nodes, explanation)] == [
        ("kube-rebalancer.io/v1alpha1", kind) for kind in ("Plan", "NodeReport", "Explanation")
    ]
    assert plan["imbalance"].keys() == {"before", "after"}
    assert plan["pools"][0].keys() == {"name", "nodes", "before", "after", "state"}
    assert plan["moves"][0].keys() == {
        "namespace",
        "pod",
        "uid",
        "workload",
        "from",
        "to",
        "strategy",
        "reason",
        "certainty",
    }
    assert plan["skipped"][0].keys() >= {"namespace", "pod", "reason", "message"}
    assert [(each["role"], each["pool"]) for each in nodes["nodes"][:2]] == [
        ("control-plane", None),
        ("worker", "default"),
    ]
    assert explanation["requests"] == {"cpu": 1500, "memory": 6 * 2**30}
    assert explanation["nodes"][0] == {
        "name": "control-plane",
        "fits": False,
        "reasons": ["node(s) had untolerated taint(s)"],
        "score": None,
    }
    assert yaml.safe_load(cli("plan", "--example", "-o", "yaml").stdout) == plan


def test_a_plan_does_not_depend_on_the_interpreters_hash_seed():
    first, second = (cli_json("plan", "--example", env={"PYTHONHASHSEED": seed}) for seed in "12")
    assert first == second


def test_the_table_groups_the_staying_pods_with_what_would_move_them():
    table = cli("plan", "--example", "--check", code=3).stdout
    assert re.search(r"StatefulSet +\d +Allow StatefulSets", table)
    assert "█" in table
    assert "#" in cli("plan", "--example", env={"PYTHONIOENCODING": "ascii"}).stdout


@pytest.mark.parametrize(
    ("arguments", "code", "message"),
    [
        (["plan", "--bogus"], 2, "--bogus"),
        (["nodes", "-o", "html"], 2, "html"),
        (["plan", "-f", "absent.json"], 2, "absent.json: No such file"),
        (["plan", "-f", "."], 2, "Is a directory"),
        (["plan", "-f", "-", "--policy", "-"], 2, "only once"),
        (["apply", "--policy", "absent.yaml"], 2, "absent.yaml: No such file"),
        (["explain", "web", "--example"], 2, "NAMESPACE/POD"),
        (["explain", "default/db-0", "--example"], 2, "did you mean shop/db-0?"),
        (["nodes", "--kubeconfig", "absent"], 2, "does not exist"),
        (["nodes", "--kubeconfig", "README.md"], 2, "cannot use the kubeconfig"),
        (["operator", "--health-addr", "8080"], 2, "not an address"),
        (["operator", "--webhook-addr", "127.0.0.1:9443"], 2, "go together"),
        (
            ["operator", "--webhook-addr", "127.0.0.1:9443", "--webhook-cert-dir", "absent"],
            2,
            "cannot load tls.crt",
        ),
    ],
)
def test_bad_input_gets_one_line(arguments, code, message):
    assert message in error_line(cli(*arguments, code=code))


def test_no_cluster_gets_one_line(tmp_path):
    assert "no kubeconfig" in error_line(cli("plan", code=1, env={"KUBECONFIG": "", "HOME": str(tmp_path)}))
    server = f"https://127.0.0.1:{free_ports(1)[0]}"
    config = {
        "current-context": "c",
        "contexts": [{"name": "c", "context": {"cluster": "c"}}],
        "clusters": [{"name": "c", "cluster": {"server": server}}],
    }
    (tmp_path / "config").write_text(json.dumps(config))
    line = error_line(cli("apply", "--kubeconfig", tmp_path / "config", code=1))
    assert f"cannot reach the cluster at {server}" in line
    assert "refused" in line


def in_a_terminal(*arguments):
    ours, theirs = pty.openpty()
    environment = {**isolated_environment(), "TERM": "xterm", "NO_COLOR": ""}
    with subprocess.Popen([*COMMAND, *map(str, arguments)], stdout=theirs, env=environment):
        os.close(theirs)
        shown = b""
        with contextlib.suppress(OSError), open(ours, "rb", buffering=0) as screen:  # noqa: PTH123
            while chunk := screen.read(65536):
                shown += chunk
    return shown.decode()


@pytest.mark.parametrize(
    "command", [["plan"], ["nodes"], ["explain", f"default/{HOSTILE}-0"]], ids=lambda words: words[0]
)
def test_text_from_the_cluster_stays_text_in_a_terminal(hostile, command):
    shown = in_a_terminal(*command, "-f", hostile)
    assert "[red]<script>alert(1)</script>\"'\\x1b[2J\\x9b\\u202e" in shown
    assert not any(control in shown for control in ("\x1b[2J", "\x9b", "\u202e"))


@pytest.mark.parametrize("output", ["json", "yaml"])
def test_text_from_the_cluster_stays_whole_and_harmless_in_data(hostile, output):
    text = cli("plan", "-f", hostile, "-o", output).stdout
    assert text.replace("\n", "").isprintable()
    assert yaml.safe_load(text)["moves"][0]["from"] == HOSTILE


def test_the_page_is_self_contained_and_text_from_the_cluster_stays_text(hostile):
    tags, attributes, texts = set(), set(), []

    class Reader(HTMLParser):
        def handle_starttag(self, tag, found):
            tags.add(tag)
            attributes.update(name for name, _ in found)

        def handle_data(self, data):
            texts.append(data)

    Reader().feed(cli("plan", "-f", hostile, "-o", "html").stdout)
    assert not tags & {"script", "link", "img", "iframe"}
    assert not attributes & {"src", "href"}
    assert "[red]<script>alert(1)</script>\"'\\x1b[2J\\x9b\\u202e{{7*7}}" in texts
    assert "1 move would take the imbalance from 50 to 0 points." in texts
