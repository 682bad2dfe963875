"""Which emptyDir volumes pin their pod."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from benchmarks import scratch
from kube_rebalancer.planning.protections.scratch_guess import Content
from tests.support.builders import (
    annotated,
    container,
    deployment,
    merged,
    mount,
    mounting,
    node,
    resource,
    volume,
)
from tests.support.commands import ROOT, cli_json, moved_apps, reasons, staying
from tests.support.drained_platform import DATA_VOLUMES, offline_objects, recorded_layouts
from tests.support.offline import changed, expand, plan_of

SCRATCH, IN_DOUBT, DATA = Content.SCRATCH, Content.IN_DOUBT, Content.DATA
PATHS = {"scratch": "/tmp", "unknown": "/opt/thing", "db": "/var/lib/mysql"}


def at(path, role="main", **fields):
    return {"role": role, "container": role, "path": path, **fields}


def one_volume_each(*others, **fields):
    workloads = [
        deployment(name, on={"a": 2}, **mounting(**{name: path}), **fields) for name, path in PATHS.items()
    ]
    return expand([node("a"), node("b"), *workloads, *others])


def pinned(plan):
    return {each["pod"].rpartition("-")[0] for each in plan["skipped"] if each["reason"] == "LocalStorage"}


def is_pinned(name, mounts, *, medium="", **spec):
    entry = {"volume": name, "mounts": mounts, "hasClaim": False}
    fields = scratch.pod_spec(entry) | {"volumes": [{"name": name, "emptyDir": {"medium": medium}}]}
    fields["containers"].append(container("500m", name="sized"))
    plan = plan_of(
        expand([node("a"), node("b"), deployment("app", on={"a": 2}, **fields)]), advise=False, **spec
    )
    assert bool(pinned(plan)) != bool(plan["moves"])
    return bool(pinned(plan))


@pytest.mark.parametrize(
    ("name", "mounts", "medium"),
    [
        ("storage-volume", [at("/prometheus", "init"), at("/prometheus")], ""),
        ("db", [at("/prometheus", "init"), at("/prometheus")], ""),
        ("work", [at("/prometheus", "init"), at("/prometheus")], ""),
        ("kafka", [at("/tmp/kafka-logs")], ""),
        ("fast", [at("/data")], "Memory"),
        ("kuma-data", [at("/data")], ""),
        ("istio-data", [at("/data")], ""),
        ("istio-data", [at("/var/lib/istio/data"), at("/data", "sidecar")], ""),
        ("tmp", [at("/tmp"), at("/srv/uploads", "sidecar")], ""),
        ("cache", [at("/var/cache/../lib/mysql")], ""),
        ("cache", [at("/var/cachedb")], ""),
        ("tmp", [], ""),
    ],
)
@pytest.mark.parametrize("setting", ["Data", "All"])
def test_a_volume_that_nobody_has_declared_disposable_pins_its_pod(name, mounts, medium, setting):
    assert is_pinned(name, mounts, medium=medium, protect={"emptyDir": setting})


@pytest.mark.parametrize(
    ("name", "mounts"),
    [
        *(("data", [at(path)]) for path in ("/tmp", "/tmp/", "/run", "/var/run", "/var/lock", "/dev/shm")),
        ("data", [at("/var/cache/nginx"), at("/home/app/.cache/pip", "sidecar")]),
        ("data", [at("/out", "init"), at("/data", readOnly=True)]),
        ("istio-data", [at("/var/lib/istio/data")]),
    ],
)
def test_the_file_system_hierarchy_a_read_only_mount_and_a_gateway_declare_a_volume_disposable(name, mounts):
    assert not is_pinned(name, mounts)


_WORDS = ["tmp", "temp", "cache", "scratch", "run", "istio", "linkerd", "kuma", "consul-connect", "workload"]
_NAMES = st.one_of(
    st.sampled_from(sorted({each["volume"] for each in scratch.entries("tuning")})),
    st.lists(st.sampled_from([*_WORDS, "data", "envoy", "socket"]), min_size=1, max_size=3).map("-".join),
    st.from_regex(r"[a-z][a-z0-9-]{0,20}", fullmatch=True),
)


@settings(max_examples=200, derandomize=True, deadline=None, database=None)
@given(
    _NAMES,
    st.sampled_from(["/data", "/opt/thing", "/tmp/logs", "/var/log", "/etc/app", "/cache", "/var/run/db"]),
    st.sampled_from(["", "Memory"]),
    st.booleans(),
)
def test_a_volumes_name_never_frees_it(name, path, medium, prepared):
    assert is_pinned(name, [at(path), *[at(path, "init")] * prepared], medium=medium)


@pytest.mark.parametrize("name", ["tuning", "held-out"])
def test_the_default_frees_no_volume_of_the_public_charts_that_holds_data(name):
    data = [each for each in scratch.entries(name) if each["label"] == "data"]
    assert len(data) > 60
    assert [each for each in data if not is_pinned(each["volume"], each["mounts"])] == []


@pytest.mark.parametrize(("revision", "expected"), [("new", set()), ("old", {"db"})])
def test_a_volume_that_the_template_lacks_is_admissions_only_if_the_pod_came_from_that_template(
    revision, expected
):
    objects = expand([node("a"), node("b"), deployment("db", on={"a": 2}, kind="StatefulSet")])
    objects = changed(objects, "StatefulSet", "db", status={"updateRevision": "new"})
    extra = {"metadata": {"labels": {"controller-revision-hash": revision}}, "spec": mounting(db="/data")}
    objects = [merged(each, extra) if each["kind"] == "Pod" else each for each in objects]
    assert pinned(plan_of(objects, allow=["StatefulSets"])) == expected


@pytest.mark.parametrize(("mode", "moves"), [("ReadWriteOnce", 0), ("ReadWriteMany", 1)])
def test_replicas_that_share_a_claim_which_one_node_alone_can_attach_stay(mode, moves):
    disk = [merged(each, {"status": {"phase": "Bound"}}) for each in volume("disk", mode=mode)]
    web = deployment("web", on={"a": 2}, volumes=mount("disk"))
    plan = plan_of(expand([node("a"), node("b"), *disk, web]))
    assert plan["moveCount"] == moves
    assert moves or "ReadWriteOnce claim disk" in staying(plan, "web")[0]["message"]


@pytest.mark.parametrize(
    ("name", "mounts", "content"),
    [
        ("data", [at("/tmp")], SCRATCH),
        ("anything", [at("/var/cache/nginx")], SCRATCH),
        ("sockets", [at("/var/run/db")], SCRATCH),
        ("logs", [at("/opt/app/logs")], SCRATCH),
        ("data", [at("/data", "init"), at("/etc/proxy")], SCRATCH),
        ("assets", [at("/out", "init"), at("/srv/assets")], SCRATCH),
        ("empty-dir", [at("/tmp", subPath="tmp-dir"), at("/opt/app/conf", subPath="app-conf-dir")], SCRATCH),
        ("tmp", [at("/var/lib/mysql")], DATA),
        ("cache", [at("/data")], DATA),
        ("storage", [at("/opt/thing")], DATA),
        ("server-db", [at("/prometheus")], DATA),
        ("store", [at("/var/lib/db", "init"), at("/var/lib/db")], DATA),
        ("empty-dir", [at("/tmp", subPath="tmp-dir"), at("/opt/app/x", subPath="app-data-dir")], DATA),
        ("shared", [at("/tmp"), at("/srv/uploads", "sidecar")], DATA),
        ("thing", [at("/opt/thing")], IN_DOUBT),
        ("thing", [at("/prometheus", "init"), at("/prometheus")], IN_DOUBT),
        ("tmp", [], IN_DOUBT),
    ],
)
def test_for_advice_every_mount_counts_and_any_sign_of_data_wins(name, mounts, content):
    entry = {"volume": name, "mounts": mounts, "kind": "Deployment", "replicas": 1, "hasClaim": False}
    assert scratch.guess(entry) == content


@pytest.mark.parametrize(
    ("protect", "expected"),
    [
        ({}, {"unknown", "db"}),
        ({"emptyDir": "Data"}, {"unknown", "db"}),
        ({"emptyDir": "All"}, {"scratch", "unknown", "db"}),
        ({"emptyDir": "None"}, set()),
        ({"disposableVolumes": ["*"]}, set()),
        ({"disposableVolumes": ["unk*"]}, {"db"}),
        ({"disposableVolumes": ["unk"]}, {"unknown", "db"}),
        ({"disposableVolumes": ["default/db/db"]}, {"unknown"}),
        ({"disposableVolumes": ["*/unk*/*"]}, {"db"}),
        (
            {"disposableVolumes": ["other/db/db", "default/unknown/db", "default/*", "*/*/*/*"]},
            {"unknown", "db"},
        ),
        ({"emptyDir": "All", "disposableVolumes": ["d?"]}, {"scratch", "unknown"}),
    ],
)
def test_the_policy_says_which_volumes_pin_their_pod(protect, expected):
    plan = plan_of(one_volume_each(), protect=protect)
    assert pinned(plan) == expected
    assert set(moved_apps(plan)) == PATHS.keys() - expected


def test_a_listed_volume_that_no_workload_has_is_named_in_a_note():
    plan = plan_of(one_volume_each(), protect={"disposableVolumes": ["default/db/db", "default/db/unknown"]})
    assert plan["notes"] == ["'default/db/unknown' in protect.disposableVolumes matches no emptyDir volume."]


def test_a_host_path_pins_its_pod_whatever_is_said_of_empty_dirs():
    web = deployment("web", on={"a": 2}, volumes=[{"name": "tmp", "hostPath": {"path": "/tmp"}}])
    objects = expand([node("a"), node("b"), web])
    assert pinned(plan_of(objects, protect={"emptyDir": "None", "disposableVolumes": ["*"]})) == {"web"}
    assert moved_apps(plan_of(objects, allow=["LocalStorage"])) == ["web"]


def test_an_annotation_makes_volumes_disposable_on_its_workload_only():
    listed = deployment(
        "listed", on={"a": 2}, metadata=annotated(disposable_volumes="x, d*"), **mounting(db="/data", x="/x")
    )
    plan = plan_of(one_volume_each(listed))
    assert (pinned(plan), plan["notes"]) == ({"unknown", "db"}, [])


@pytest.mark.parametrize(("namespace", "expected"), [("default", set()), ("other", {"db"})])
def test_an_annotation_on_a_namespace_adds_to_the_policys_list_there(namespace, expected):
    marked = resource("v1", "Namespace", namespace, metadata=annotated(disposable_volumes="db"))
    assert pinned(plan_of(one_volume_each(marked), protect={"disposableVolumes": ["unknown"]})) == expected


def test_the_message_says_whether_it_is_data_or_doubt_and_where_it_is_mounted():
    plan = plan_of(one_volume_each())
    assert staying(plan, "db")[0]["message"].startswith("emptyDir db at /var/lib/mysql looks like data")
    assert staying(plan, "unknown")[0]["message"].startswith("emptyDir unknown at /opt/thing may hold data")


def test_none_of_the_platforms_six_data_volumes_is_taken_for_scratch():
    allow = ["StatefulSets", "Downtime", "SystemCritical"]
    plan = plan_of(offline_objects(recorded_layouts()[0]), advise=False, allow=allow)
    assert len(DATA_VOLUMES) == 6
    for app, name in DATA_VOLUMES.items():
        assert app not in moved_apps(plan)
        for each in staying(plan, f"{app}-"):
            assert any(f"emptyDir {name} at" in blocker["message"] for blocker in each["blockers"]), each


def test_a_snapshot_of_format_1_has_no_mounts_so_its_volumes_are_in_doubt():
    plan = cli_json("plan", "-f", ROOT / "tests" / "formats" / "snapshot-1.json")
    assert reasons(plan, "cached") == {"LocalStorage"}
    assert staying(plan, "cached")[0]["message"] == "emptyDir cache may hold data, and would be lost"


def test_a_snapshot_of_format_2_keeps_mounts_platforms_and_what_was_unreadable():
    """The file is as the release that brought this format wrote it, and is never to be regenerated."""
    path = ROOT / "tests" / "formats" / "snapshot-2.json"
    assert json.loads(path.read_text())["formatVersion"] == 2
    plan = cli_json("plan", "-f", path)
    assert (moved_apps(plan), pinned(plan)) == (["listed", "scratch"], {"unknown", "db"})
    assert [pool["name"] for pool in plan["pools"]] == ["arm64", "default"]
    assert plan["notes"] == ["A note of the reader.", "Service default/odd cannot be read: a bad field."]


def test_the_manual_gives_the_counts_as_they_are():
    page = (ROOT / "docs" / "benchmarks.md").read_text()
    for each in scratch.measure().values():
        for label, count in each["all"].items():
            freed, advised = (each[key].get(label, 0) for key in ("freed", "advised as scratch"))
            assert f"| {label} | {count} | {freed} | {advised} |" in page
