"""Which emptyDir volumes pin their pod."""

import json

import pytest

from benchmarks import scratch
from kube_rebalancer.planning.protections.scratch import Content
from tests.support.builders import annotated, deployment, mounting, node, resource
from tests.support.commands import ROOT, cli_json, moved_apps, reasons, staying
from tests.support.drained_platform import DATA_VOLUMES, offline_objects, recorded_layouts
from tests.support.offline import expand, plan_of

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
        ("tmp", [], IN_DOUBT),
    ],
)
def test_every_mount_counts_and_any_sign_of_data_wins(name, mounts, content):
    entry = {"volume": name, "mounts": mounts, "kind": "Deployment", "replicas": 1, "hasClaim": False}
    assert scratch.judge(entry) == content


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
        ({"emptyDir": "All", "disposableVolumes": ["d?"]}, {"scratch", "unknown"}),
    ],
)
def test_the_policy_says_which_volumes_pin_their_pod(protect, expected):
    plan = plan_of(one_volume_each(), protect=protect)
    assert pinned(plan) == expected
    assert set(moved_apps(plan)) == PATHS.keys() - expected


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
    for app, volume in DATA_VOLUMES.items():
        assert app not in moved_apps(plan)
        for each in staying(plan, f"{app}-"):
            assert any(f"emptyDir {volume} at" in blocker["message"] for blocker in each["blockers"]), each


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


def test_the_manual_gives_the_rules_errors_as_they_are():
    page = (ROOT / "docs" / "how-it-decides.md").read_text()
    for each in scratch.measure().values():
        data = f"{each['data taken for scratch']} of {each['data']}"
        assert f"| {data} | {each['scratch that pins its pod']} of {each['scratch']} |" in page
