"""What a plan and a forecast say of the requests that a move may fail."""

import json

import pytest

from tests.support.builders import container, deployment, node, service
from tests.support.commands import ROOT, cli, cli_json, reasons
from tests.support.offline import as_list, expand, forecast_of, plan_of

PROBE = {"readinessProbe": {"tcpSocket": {"port": 8080}}}
SLEEP = {"lifecycle": {"preStop": {"sleep": {"seconds": 10}}}}
EXTERNAL = {"type": "LoadBalancer"}


def shop(own, spec, replicas=2, **fields):
    web = deployment("web", on={"a": replicas}, **({"containers": [container("1", **own)]} | fields))
    return expand([node("a"), node("b"), web, service("web", **spec)])


def warned(plan):
    return [each["reason"] for each in plan.get("warnings", ())]


@pytest.mark.parametrize(
    ("own", "spec", "expected"),
    [
        (PROBE, {}, []),
        ({"startupProbe": {"tcpSocket": {"port": 8080}}}, {}, []),
        ({}, {}, ["NoReadinessProbe"]),
        (
            {"ports": [{"name": "http", "containerPort": 81}]},
            {"ports": [{"port": 80, "targetPort": "http"}]},
            ["NoReadinessProbe"],
        ),
        ({"ports": [{"containerPort": 9090}]}, {}, []),
        ({}, {"ports": [{"port": 53, "protocol": "UDP"}]}, []),
        ({}, {"selector": {"app": "other"}}, []),
        (PROBE, EXTERNAL, ["NoPreStop"]),
        (PROBE | SLEEP, EXTERNAL, []),
        (PROBE | SLEEP, EXTERNAL | {"externalTrafficPolicy": "Local"}, ["LocalTraffic"]),
    ],
)
def test_a_workload_is_warned_of_once_in_a_plan_and_in_a_forecast(own, spec, expected):
    objects = shop(own, spec)
    assert warned(plan_of(objects)) == warned(forecast_of(objects, ["a"])) == expected


def test_steering_and_a_longer_overlap_each_cure_their_warning():
    assert warned(plan_of(shop({}, {}), steering=True)) == []
    local = shop(PROBE | SLEEP, EXTERNAL | {"externalTrafficPolicy": "Local"})
    assert warned(plan_of(local, limits={"minOverlap": "30s"})) == []


def test_a_rebalance_leaves_the_last_local_pod_and_a_drain_warns_of_it():
    objects = shop(PROBE, {"internalTrafficPolicy": "Local"})
    plan = plan_of(objects, balance={"mode": "Spread", "tolerancePoints": 1})
    assert (len(plan["moves"]), reasons(plan, "web"), warned(plan)) == (1, {"LocalTraffic"}, [])
    ballast = expand([deployment("ballast", "2", on={"a": 1}, kind="StatefulSet")])
    assert plan_of([*shop(PROBE, {"internalTrafficPolicy": "Local"}, 1), *ballast])["moves"] == []
    assert warned(forecast_of(objects, ["a"])) == ["LocalTraffic"]


def test_a_warning_fails_no_check_and_its_remedy_is_one_line_on_every_screen():
    saved = as_list(shop({}, {}))
    remedy = cli_json("plan", "-f", "-", stdin=saved)["warnings"][0]["remedy"]
    for command in (["plan"], ["drain", "a", "--dry-run", "--check"]):
        assert f"    {remedy}\n" in cli(*command, "-f", "-", stdin=saved).stdout
    assert "kubectl patch deployment web" in cli("plan", "-o", "html", "-f", "-", stdin=saved).stdout


def test_without_the_permission_to_withdraw_the_plan_says_so_if_a_service_is_concerned():
    def notes(spec, withdrawal="3s"):
        limits = {"withdrawal": withdrawal}
        return plan_of(shop(PROBE, spec), situation={"may_withdraw": False}, limits=limits)["notes"]

    assert "patch pods/status" in notes({})[0]
    assert notes({}, "0s") == notes({"selector": {"app": "other"}}) == []


def test_a_snapshot_keeps_of_a_hook_and_a_probe_nothing_but_the_sleep_and_that_they_are_there():
    command = {"exec": {"command": ["sh", "-c", "sleep 7; curl -u admin:s3cret localhost"]}}
    saved = as_list(shop({"lifecycle": {"preStop": command}, "readinessProbe": command}, EXTERNAL))
    snapshot = cli("snapshot", "-f", "-", stdin=saved).stdout
    assert "s3cret" not in snapshot
    assert warned(cli_json("plan", "-f", "-", stdin=snapshot)) == []


def test_a_snapshot_of_format_5_keeps_probes_hooks_and_what_services_expect():
    """The file is as the release that brought this format wrote it, and is never to be regenerated."""
    path = ROOT / "tests" / "formats" / "snapshot-5.json"
    assert json.loads(path.read_text())["formatVersion"] == 5
    found = cli_json("drain", "a", "--dry-run", "-f", path)["warnings"]
    assert [(each["workload"]["name"], each["reason"]) for each in found] == [
        ("local", "LocalTraffic"),
        ("public", "NoPreStop"),
        ("bare", "NoReadinessProbe"),
    ]
