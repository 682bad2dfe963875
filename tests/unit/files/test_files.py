"""Files as people really save them, and files that are wrong."""

import codecs
import gzip
import json

import pytest
import yaml

from kube_rebalancer.clock import Clock
from kube_rebalancer.files.safe_yaml import yaml_as_json
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from tests.support.builders import budget, node, piled, policy, resource
from tests.support.commands import ROOT, cli, cli_json, error_line
from tests.support.forms import FORMS
from tests.support.offline import as_list, expand, load_policy, load_saved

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
    return load_saved([("saved", data)], Clock()).view


@pytest.mark.parametrize("form", FORMS)
def test_a_policy_reads_the_same_in_every_form(form):
    expected = load_policy(POLICY, "policy")
    assert expected.spec.trigger.windows[0].start == "22:00"
    document = {**policy("nights"), "spec": {"trigger": {"windows": [{"start": "22:00", "end": "06:00"}]}}}
    data = FORMS[form]([resource("v1", "Namespace", "other"), document])
    assert load_policy(data, "policy") == expected


@pytest.mark.parametrize(
    ("wrong", "right", "message"),
    [
        (b"trigger:", b"triger:", r"policy, line 6: .*`triger`.*did you mean `trigger`"),
        (b"  limits:", b"  maxMoves: 3", r"policy, line 5: .*`maxMoves`.*check the indentation"),
        (b"end: 06:00", b"end: 6pm", r"policy, line 9: .* at `spec.trigger.windows\[0\].end`"),
        (b"  limits:", b"  podSelector: {app: web}", r"policy, line 5: .*unknown field `app`"),
        (b"  limits:", b"  limit:", r"policy, line 5: .*did you mean `limits`"),
        (b"  limits:", b"  trigger: {}", r"policy, line 6: .*'trigger' is given twice"),
        (b"  limits:", b"\tlimits:", r"policy, line 5: not valid YAML.*indent with spaces, not tabs"),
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
        (b"kind: caf\xe9", "line 1: not valid UTF-8 text"),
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
        (b"a: &a 1\n---\nb: *a", "line 3: .*'a' is undefined"),
        (b"items:\n- kind: Pod\n  kind: Node\n", "line 3: .*'kind' is given twice"),
        (b"items: []\nitems: []\n", "line 2: .*'items' is given twice"),
        (b"apiVersion: v1\nkind: Pod\napiVersion: v1\n", "line 3: .*'apiVersion' is given twice"),
        (b"items:\n- " + b"[" * 99 + b"]" * 99, "line 2: .*nested more than 100 levels"),
        (b"? [a]\n: b", "line 1: .*a key must be plain text"),
        (b"a: {<<: 1}", "line 1: .*can merge only mappings"),
        (b"```yaml\n" + AS_YAML + b"```\n", "line 1: .*remove the ``` lines"),
        (AS_YAML.replace(b": ", b":\xc2\xa0", 1), "line 2: .*replace the no-break spaces"),
        (AS_YAML.replace(b"kind: Node", b"kind: node"), "item 1 .*no kind 'node'; did you mean Node"),
        (b"// saved today\n" + json.dumps(node("a"), indent=2).encode(), "remove the comment at the top"),
        (b'{"note": "\\" NaN",\n"size": NaN}', "line 2: not valid JSON: NaN is not a number"),
        (b'{"kind": "Node"}\n{\n"size": -Infinity}', "line 3: not valid JSON: Infinity is not a number"),
        *(
            (
                as_list([{**budget("web", minAvailable=1), "metadata": {"name": "web", "namespace": typed}}]),
                f"item 1 .*the namespace '{typed}' may have only a-z, 0-9 and -",
            )
            for typed in ("Default", "default.", " default ")
        ),
        (b"/* saved today */" + as_list(OBJECTS), "remove the comment at the top"),
        (b"apiVersion: kube-rebalancer.io/v1alpha1\nkind: snapshot", "did you mean Snapshot"),
        (b"a: !Ref b", "line 1: .*the tag '!Ref' is not supported"),
        (AS_YAML.replace(b"'4'", b"4 cores", 1), r"item 1 \(Node a\): '4 cores' is not a quantity"),
        (b"a: " + b"[" * 101 + b"]" * 101, "nested more than 100 levels"),
        (b"a: " + b"[" * 100_000, "nest"),
        (b'{"a":' * 100_000, "nested too deeply"),
        (b"a: !!python/object/apply:os.getcwd []", "not valid YAML"),
        (
            b'{"apiVersion":"kube-rebalancer.io/v1alpha1","kind":"Snapshot","formatVersion":7}',
            "needs a newer release",
        ),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_cut_or_wrong_file_is_refused_with_its_place(data, message):
    with pytest.raises(InputError, match=f"^saved.*{message}"):
        read(data)


@pytest.mark.parametrize(
    ("text", "value"),
    [
        ("a: [1, 0x10, 1.5, yes, ~, '1', !!str 2, !!int '3']", {"a": [1, 16, 1.5, True, None, "1", "2", 3]}),
        ("{on: 22:00, 1: 2030-01-01, '<<': =}", {"on": "22:00", "1": "2030-01-01", "<<": "="}),
        ("- &a {x: 1, y: 1}\n- {y: 2, <<: [*a, {x: 3, z: 3}]}", [{"x": 1, "y": 1}, {"x": 1, "y": 2, "z": 3}]),
        ("a: &n k\nitems: [&i {*n : 1}, *i]\nb: *i", {"a": "k", "items": [{"k": 1}] * 2, "b": {"k": 1}}),
        ("items: &all [1]\nagain: *all", {"items": [1], "again": [1]}),
        ("items: []", {"items": []}),
    ],
)
def test_yaml_means_what_it_does_to_kubectl(text, value):
    assert [json.loads(bytes(each)) for each in yaml_as_json(text.encode(), "file")] == [value]


def test_a_character_may_lie_across_the_pieces_in_which_a_file_is_read():
    note = "€" * 2**20
    text = json.dumps(node("a", labels={"note": note}), ensure_ascii=False)
    for encoding in ("utf-8", "utf-16"):
        assert read(text.encode(encoding)).snapshot.all(kinds.NODE)[0].metadata.labels["note"] == note


def padded(start, mebibytes):
    """The end is damaged, so a reader that gets that far complains of something else."""
    return gzip.compress(start) + gzip.compress(b" " * 2**20) * mebibytes + b"damaged"


@pytest.mark.parametrize(
    ("flags", "data", "message"),
    [
        (["--example", "--policy"], padded(POLICY, 20), "a policy file may have at most 16 MiB"),
        (["--example", "--policy"], padded(b"{}", 20), "a policy file may have at most 16 MiB"),
        (["-f"], padded(AS_YAML, 260), "YAML over 256 MiB is not read"),
        (["-f"], padded(as_list(OBJECTS), 260), "gzip data is cut short or damaged"),
    ],
    ids=["YAML policy", "JSON policy", "YAML", "JSON may be larger"],
)
def test_reading_stops_at_the_limit_for_the_kind_of_file(flags, data, message, tmp_path):
    (tmp_path / "large.gz").write_bytes(data)
    assert message in error_line(cli("plan", *flags, tmp_path / "large.gz", code=2))
    assert message in error_line(cli("plan", *flags, "-", stdin=data, code=2))


def test_a_file_over_every_limit_is_refused_unread(tmp_path):
    with (tmp_path / "huge").open("wb") as sparse:
        sparse.truncate(2 * 2**30 + 1)
    assert "larger than the limit of 2 GiB" in error_line(cli("plan", "-f", tmp_path / "huge", code=2))
    assert "at most 16 MiB" in error_line(cli("plan", "--example", "--policy", tmp_path / "huge", code=2))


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


def test_snapshots_are_written_in_format_6_and_may_carry_notes():
    saved = json.loads(cli("snapshot", "--example").stdout)
    assert saved["formatVersion"] == 6
    assert read(json.dumps({**saved, "notes": ["From a dump."]}).encode()).snapshot.notes == ["From a dump."]


def test_a_snapshot_of_format_1_opens_whole():
    """The file is as the first release wrote it, and is never to be regenerated."""
    done = cli("plan", "-o", "json", "-f", ROOT / "tests" / "formats" / "snapshot-1.json")
    plan = json.loads(done.stdout)
    assert done.stderr == "Using the policy stored.\n"
    assert [(move["workload"]["name"], move["strategy"], move["to"]) for move in plan["moves"]] == [
        ("web", "Evict", "b")
    ]
    assert {each["reason"] for each in plan["skipped"]} >= {"Cooldown", "DisruptionBudget", "LocalStorage"}
