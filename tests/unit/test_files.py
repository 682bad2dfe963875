"""Files as people really save them, and files that are wrong."""

import codecs
import gzip
import json

import pytest
import yaml

from kube_rebalancer.cluster import documents
from kube_rebalancer.cluster.saved import load_policy, load_saved
from kube_rebalancer.model.errors import InputError
from tests.support.builders import budget, piled, policy, resource
from tests.support.commands import ROOT, cli, cli_json, error_line
from tests.support.forms import FORMS
from tests.support.offline import as_list, expand

OBJECTS = expand(piled())
AS_YAML = yaml.safe_dump(json.loads(as_list(OBJECTS))).encode()
POLICY = b"""\
apiVersion: kube-rebalancer.io/v1alpha1
kind: RebalancePolicy
metadata: {name: nights}
spec:
  limits:
  trigger:
    windows:
    - start: 22:00
      end: 06:00
"""


def read(data):
    return load_saved([("saved", documents.to_utf8(data, "saved"))]).view


@pytest.mark.parametrize("form", FORMS)
def test_a_policy_reads_the_same_in_every_form(form):
    expected = load_policy(POLICY, "policy")
    assert expected.spec.trigger.windows[0].start == "22:00"
    document = {**policy("nights"), "spec": {"trigger": {"windows": [{"start": "22:00", "end": "06:00"}]}}}
    data = FORMS[form]([resource("v1", "Namespace", "other"), document])
    assert load_policy(documents.to_utf8(data, "policy"), "policy") == expected


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        (b"trigger:", b"triger:", r"policy, line 6: .*`triger`.*did you mean `trigger`"),
        (b"  limits:", b"  maxMoves: 3", r"policy, line 5: .*`maxMoves`.*check the indentation"),
        (b"end: 06:00", b"end: 6pm", r"policy, line 9: .* at `spec.trigger.windows\[0\].end`"),
        (b"  limits:", b"  podSelector: {app: web}", r"policy, line 5: .*unknown field `app`"),
        (b"  limits:", b"  limit:", r"policy, line 5: .*did you mean `limits`"),
        (b"  limits:", b"  trigger: {}", r"policy, line 6: .*'trigger' is given twice"),
        (b"  limits:", b"\tlimits:", r"policy, line 5: not valid YAML"),
        (b"v1alpha1", b"v2", r"this release reads kube-rebalancer.io/v1alpha1"),
        (b"RebalancePolicy", b"DeschedulerPolicy", r"expected one RebalancePolicy, found DeschedulerPolicy"),
    ],
)
def test_a_wrong_policy_is_refused_with_its_place(wrong, right, message):
    with pytest.raises(InputError, match=message):
        load_policy(POLICY.replace(wrong, right), "policy")


def laughs():
    lines = ["a0: &a0 [x, x, x, x, x, x, x, x, x, x]"]
    return "\n".join(
        lines + [f"a{n}: &a{n} [{', '.join([f'*a{n - 1}'] * 10)}]" for n in range(1, 12)]
    ).encode()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "the file is empty"),
        (b"# nothing\n---\n", "the file is empty"),
        (as_list(OBJECTS)[:900], "line 1: the JSON is cut short"),
        (AS_YAML[: AS_YAML.rindex(b"- apiVersion")], "may be cut short"),
        (gzip.compress(AS_YAML)[:-20], "gzip data is cut short"),
        (codecs.BOM_UTF16_LE + "kind: x".encode("utf-16-le")[:-1], "not valid UTF-16"),
        (b"kind: caf\xe9", "not valid UTF-8 text at byte 9"),
        (b"NAME   STATUS\nw1     Ready\n", "not a Kubernetes object; save it with"),
        (
            as_list(OBJECTS).replace(b'"4"', b'"4 cores"', 1),
            r"item 1 \(Node a\): '4 cores' is not a quantity",
        ),
        (
            as_list(OBJECTS).replace(b'"500m"', b'"-1"'),
            r"item 4 \(ReplicaSet default/app0\): 'cpu' is negative",
        ),
        (as_list([resource("v1", "Pod", "p", "shop")]), r"item 1 \(Pod shop/p\): .*`spec`"),
        (laughs(), "aliases expand to more than 1,000,000 values"),
        (b"a: &a [*a]", "contains itself"),
        (b"a: " + b"[" * 101 + b"]" * 101, "nested more than 100 levels"),
        (b"a: " + b"[" * 100_000, "nest"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b"a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (
            b'{"apiVersion":"kube-rebalancer.io/v1alpha1","kind":"Snapshot","formatVersion":2}',
            "needs a newer release",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cut_or_wrong_file_is_refused_with_its_place(data, message):
    with pytest.raises(InputError, match=f"^saved.*{message}"):
        read(data)


def test_size_is_limited_before_and_after_decompression(tmp_path, monkeypatch):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(documents.MOST_BYTES + 1)
    assert "larger than the limit of 2 GiB" in error_line(cli("plan", "-f", tmp_path / "huge", code=2))
    monkeypatch.setattr(documents, "MOST_BYTES", 10_000)
    with pytest.raises(InputError, match="larger than the limit"):
        read(gzip.compress(b" " * 20_000))


@pytest.mark.parametrize(
    ("absent", "needed"),
    [
        ({"Node"}, "nodes"),
        ({"Pod"}, "pods"),
        ({"ReplicaSet", "Deployment"}, "deployments,replicasets"),
        ({"Deployment"}, "deployments"),
    ],
)
def test_a_missing_kind_is_named_with_the_command_that_gets_it(absent, needed):
    data = as_list([each for each in OBJECTS if each["kind"] not in absent])
    assert f"kubectl get {needed} -A" in error_line(cli("plan", "-f", "-", stdin=data, code=2))


def test_a_kind_that_may_just_be_empty_gets_a_warning():
    assert "poddisruptionbudgets" in cli("plan", "-f", "-", stdin=as_list(OBJECTS)).stderr
    assert (
        "poddisruptionbudgets"
        not in cli("plan", "-f", "-", stdin=as_list([*OBJECTS, budget("other", minAvailable=1)])).stderr
    )


def test_pods_whose_node_is_missing_get_a_warning():
    assert "do not hold are left out: a." in cli("nodes", "-f", "-", stdin=as_list(OBJECTS[1:])).stderr


def test_a_snapshot_reads_back_in_each_format_and_a_cut_one_does_not(tmp_path):
    expected = cli_json("plan", "--example")
    for name in ("saved.json.gz", "saved.yaml"):
        cli("snapshot", "--example", tmp_path / name)
        assert cli_json("plan", "-f", tmp_path / name) == expected
    whole = (tmp_path / "saved.yaml").read_bytes()
    assert "cut short" in error_line(
        cli("plan", "-f", "-", stdin=whole[: whole.rindex(b"- apiVersion")], code=2)
    )
    assert "cannot write" in error_line(
        cli("snapshot", "--example", tmp_path / "nowhere" / "saved.json", code=2)
    )


def test_a_snapshot_of_format_1_opens_whole():
    """The file is as the first release wrote it, and is never to be regenerated."""
    done = cli("plan", "-o", "json", "-f", ROOT / "tests" / "formats" / "snapshot-1.json")
    plan = json.loads(done.stdout)
    assert done.stderr == "Using the policy stored.\n"
    assert [(move["workload"]["name"], move["strategy"], move["to"]) for move in plan["moves"]] == [
        ("web", "Evict", "b")
    ]
    assert {each["reason"] for each in plan["skipped"]} >= {"Cooldown", "DisruptionBudget", "LocalStorage"}
