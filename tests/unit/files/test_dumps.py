"""`kubectl cluster-info dump`, as one stream and as a directory."""

import gzip
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from kube_rebalancer.clock import Clock
from kube_rebalancer.files.completeness import check_complete
from kube_rebalancer.files.saved import read_saved
from kube_rebalancer.files.snapshot_writer import snapshot_document
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from tests.support.builders import budget, deployment, mount, node, piled, pod, policy
from tests.support.commands import cli, cli_json, error_line, moved_apps
from tests.support.dumps import awkward_log, dump_files, dump_stream, end, start
from tests.support.forms import FORMS
from tests.support.offline import as_list, expand, load_saved

OBJECTS = expand([*piled(apps=1), deployment("cart", on={"a": 2}, namespace="shop")])
EARLIER = expand([node("gone"), *piled(apps=1), deployment("cart", on={"gone": 3}, namespace="shop")])
TITLES = [
    b"logs for container app of pod " + name
    for name in (b"default/app0-0", b"default/app0-1", b"shop/cart-0", b"shop/cart-1")
]
GHOST = json.dumps({"kind": "PodList", "apiVersion": "v1", "items": [pod("ghost", on="b")]}).encode() + b"\n"

in_both_formats = pytest.mark.parametrize("output", ["json", "yaml"])


def view_of(*files, wanted=kinds.PLANNING_KINDS):
    saved = load_saved((("dump", data) for data in files), Clock())
    check_complete(saved, wanted)
    return saved.view


def contents(view):
    return [bytes(item) for item in snapshot_document(view)["items"]]


EXPECTED = contents(view_of(as_list(OBJECTS)))


def write(folder, files):
    for path, data in files.items():
        (folder / path).parent.mkdir(parents=True, exist_ok=True)
        (folder / path).write_bytes(data)


LOGS = {
    "empty": lambda title, output: b"",
    "awkward": lambda title, output: awkward_log(title),
    "every START": lambda title, output: b"".join(map(start, TITLES)),
    "every END": lambda title, output: b"".join(end(each) + GHOST for each in TITLES),
    "a later log": lambda title, output: end(title) + GHOST + start(TITLES[-1]),
    "an earlier dump": lambda title, output: dump_stream(EARLIER, output),
    "two earlier dumps": lambda title, output: dump_stream(EARLIER, output) * 2,
}


@in_both_formats
@pytest.mark.parametrize("log", LOGS)
def test_nothing_in_a_log_is_taken_for_an_object(output, log):
    stream = dump_stream(OBJECTS, output, lambda title: LOGS[log](title, output))
    assert contents(view_of(stream)) == EXPECTED


pieces = st.sampled_from([*map(start, TITLES), *map(end, TITLES), GHOST, b"---\n", b"\n", b"\xff", b"{"])


@settings(derandomize=True, database=None, deadline=None, max_examples=500)
@given(st.sampled_from(TITLES), st.lists(pieces, max_size=8).map(b"".join))
def test_any_mixture_of_markers_and_objects_in_a_log_is_passed_over(chosen, log):
    stream = dump_stream(OBJECTS, "json", lambda title: log if title == chosen else b"")
    assert contents(view_of(stream)) == EXPECTED


def test_a_stream_that_can_be_read_in_two_ways_is_refused():
    earlier = dump_stream(EARLIER, "json")
    unfinished = earlier[: earlier.index(end(TITLES[2]))]
    with pytest.raises(InputError, match=r"dump, line \d+: a log holds part of another .*--output-directory"):
        view_of(dump_stream(OBJECTS, "json", lambda title: unfinished if title == TITLES[1] else b""))


@in_both_formats
def test_a_stream_reads_the_same_zipped_from_powershell_padded_or_appended_to(output):
    stream = dump_stream(OBJECTS, output)
    powershell = stream.decode().replace("\n", "\r\n").encode("utf-16")
    for data in (gzip.compress(stream), powershell, stream * 2, stream.replace(b"\n", b" \n") + b" \n "):
        assert contents(view_of(data)) == EXPECTED
    view = view_of(stream + FORMS[output]([budget("app0", minAvailable=1)]))
    assert [each.key for each in view.snapshot.all(kinds.BUDGET)] == [("default", "app0")]
    assert "PodDisruptionBudgets" not in " ".join(view.snapshot.notes)


@in_both_formats
def test_a_directory_reads_as_the_stream_does(output, tmp_path):
    files = dump_files(OBJECTS, output, awkward_log)
    write(tmp_path / "plain", {**files, ".git/HEAD": b"", "notes.txt": b"from Monday"})
    write(tmp_path / "zipped", {f"{path}.gz": gzip.compress(data) for path, data in files.items()})
    for folder in ("plain", "zipped"):
        saved = read_saved([str(tmp_path / folder)], Clock())
        check_complete(saved, kinds.PLANNING_KINDS)
        assert contents(saved.view) == EXPECTED
        assert saved.view.snapshot.notes == view_of(dump_stream(OBJECTS, output)).snapshot.notes


def test_a_directory_that_is_not_one_whole_dump_is_refused(tmp_path):
    assert "has no nodes.json or nodes.yaml" in error_line(cli("plan", "-f", tmp_path, code=2))
    write(tmp_path, dump_files(OBJECTS, "json"))
    (tmp_path / "shop" / "pods.json").unlink()
    assert "shop/pods.json: No such file" in error_line(cli("plan", "-f", tmp_path, code=2))
    write(tmp_path, dump_files(OBJECTS, "yaml"))
    assert "holds two dumps" in error_line(cli("plan", "-f", tmp_path, code=2))


@in_both_formats
@pytest.mark.parametrize("ending", [b"\n", b"\r\n", b""])
def test_the_sentence_with_which_an_older_kubectl_ends_is_passed_over(output, ending):
    stream = dump_stream(OBJECTS, output, awkward_log) + b"Cluster info dumped to standard output" + ending
    assert contents(view_of(stream)) == EXPECTED


@in_both_formats
def test_a_cut_stream_is_refused(output):
    files = dump_files(OBJECTS, output)
    stream = b"".join(files.values())
    line = stream[: stream.index(start(TITLES[1]))].count(b"\n") + 1
    with pytest.raises(InputError, match=f"dump, line {line}: the dump is cut short in this log"):
        view_of(stream[: stream.index(end(TITLES[1]))])
    with pytest.raises(InputError, match="cut short: a namespace has no list of pods"):
        view_of(stream[: stream.index(files[f"shop/pods.{output}"])])


@in_both_formats
def test_an_error_after_a_log_gives_the_place_in_the_file(output):
    stream = dump_stream(OBJECTS, output, awkward_log)
    at = stream.index(b"\n", stream.index(b"cart-0")) + 1
    line = stream[:at].count(b"\n") + 1
    with pytest.raises(InputError, match=f"dump, line {line}: not valid"):
        view_of(stream[:at] + b"@\n" + stream[at:])
    with pytest.raises(InputError, match=f"dump, line {line}: not valid UTF-8 text;"):
        view_of(stream[:at] + b"\xe9" + stream[at:])


def test_pods_whose_claim_or_stateful_set_is_missing_stay_and_the_notes_say_so():
    owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "db", "controller": True}
    objects = [
        *OBJECTS,
        *expand([deployment("files", "700m", on={"a": 2}, volumes=mount("data"))]),
        pod("db-0", "500m", on="a", metadata={"ownerReferences": [owner]}),
    ]
    stream = dump_stream(objects, "json")
    assert view_of(stream).snapshot.notes[:3] == [
        "The dump holds no StatefulSets, so their pods stay (1).",
        "The dump holds no PersistentVolumeClaims or PersistentVolumes, so pods with a claim stay (2).",
        "The dump holds no PodDisruptionBudgets, so a real run may leave pods that this plan moves.",
    ]
    stream += as_list([policy(allow=["StatefulSets"])])
    assert set(moved_apps(cli_json("plan", "-f", "-", stdin=stream))) == {"app0", "cart"}
    assert "add: kubectl get namespaces,statefulsets," in cli("plan", "-f", "-", stdin=stream).stderr


def test_a_dump_of_some_namespaces_says_that_nodes_may_be_fuller():
    wanted = (kinds.NODE, kinds.POD)
    view = view_of(dump_stream(OBJECTS, "json", namespaces=("kube-system", "default")), wanted=wanted)
    note = (
        "The dump holds only 2 of the cluster's namespaces, so nodes may be fuller than they seem; "
        "dump it with -A."
    )
    assert view.warnings == view.snapshot.notes == [note]
    view = view_of(dump_stream(OBJECTS, "json"), wanted=wanted)
    assert view.warnings == view.snapshot.notes == []
