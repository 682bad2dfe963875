"""Figures that are unknown, and sources that misbehave."""

import json
import ssl
import threading
from datetime import timedelta
from types import SimpleNamespace

import pytest
import trustme

from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.cluster.usage import prometheus, reader
from kube_rebalancer.model.errors import InputError, RebalancerError
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.model.snapshot import Snapshot
from tests.support.builders import deployment, node, pod, policy
from tests.support.clock import FakeClock
from tests.support.commands import ROOT, cli_json
from tests.support.kubeconfigs import kubeconfig
from tests.support.offline import NOW, expand, plan_of
from tests.support.stubs import Answer, StubApi
from tests.support.usage import pod_metrics, pods_among

OBJECTS = expand(
    [node("a"), node("b"), *(deployment(f"w{n}", "100m", on={"ab"[n // 4]: 1}) for n in range(8))]
)
PODS = pods_among(OBJECTS)
USAGE = [pod_metrics(each, "800m" if each["spec"]["nodeName"] == "a" else "10m") for each in PODS]


def settings_for(url, **more):
    return parse_policy(policy(usage={"prometheus": {"url": url, **more}})).spec.usage.prometheus


def failure_of(server):
    with server, pytest.raises(RebalancerError) as raised:
        prometheus.pod_metrics(settings_for(server.url), NOW)
    return str(raised.value)


@pytest.mark.parametrize(
    "last",
    [
        [],
        [pod_metrics(PODS[-1], "10m", at=NOW - timedelta(minutes=6))],
        [pod_metrics(PODS[-1], "1e999")],
        [pod_metrics(PODS[-1], "10m", "7Ei")],
    ],
)
def test_a_missing_stale_or_absurd_figure_is_unknown_and_never_zero(last):
    assert len(plan_of([*OBJECTS, *USAGE], balance={"load": "Usage"})["moves"]) == 2
    plan = plan_of([*OBJECTS, *USAGE[:-1], *last], balance={"load": "Usage"})
    assert (plan["state"], plan["moves"]) == ("Unmeasured", [])
    assert "default/w7-0" in plan["unknownUsage"]


def test_a_pod_that_has_not_started_counts_at_its_requests():
    starting = {**pod("new", "3200m", on="b"), "status": {"phase": "Pending"}}
    plan = plan_of([*OBJECTS, *USAGE, starting], balance={"load": "Usage"})
    assert (plan["state"], plan["moves"]) == ("WithinTolerance", [])


def test_a_pod_moves_only_where_its_requests_fit_however_little_is_used_there():
    full = expand(
        [deployment("reserved", "3550m", on={"b": 1}, annotations={"kube-rebalancer.io/skip": "true"})]
    )
    idle = [pod_metrics(each, "1m") for each in pods_among(full)]
    assert plan_of([*OBJECTS, *full, *USAGE, *idle], balance={"load": "Usage"})["moves"] == []


def test_a_slow_prometheus_is_given_up_on(monkeypatch):
    monkeypatch.setattr(prometheus, "_SECONDS", 0.2)
    done = threading.Event()
    try:
        assert "did not answer within" in failure_of(StubApi(lambda _: done.wait(5) and Answer()))
    finally:
        done.set()


@pytest.mark.usefixtures("no_ambient_proxy")
def test_a_slow_metrics_api_is_given_up_on_after_one_try_and_usage_is_then_unknown(
    monkeypatch, tmp_path, stub
):
    monkeypatch.setattr(reader, "_SECONDS", 0.2)
    done, view = threading.Event(), SimpleNamespace(snapshot=Snapshot())
    api = connect(FakeClock(), kubeconfig(tmp_path, stub.url))
    stub.answer = lambda _: done.wait(30) and Answer()
    spec = parse_policy(policy(balance={"load": "Usage"})).spec
    try:
        reader.add_usage(api, view, spec)
    finally:
        done.set()
    assert "timed out" in view.snapshot.usage.trouble
    assert sum("metrics.k8s.io" in each.path for each in stub.requests) <= 1


def test_an_answer_with_a_warning_counts_as_partial():
    body = {"data": {"result": []}, "warnings": ["a store is down"]}
    assert failure_of(StubApi(lambda _: Answer(body=body))) == "its answer may be partial: a store is down"


def test_victoria_metrics_partial_answer_is_refused_and_a_notice_from_thanos_is_not():
    assert (
        failure_of(StubApi(lambda _: Answer(body={"data": {"result": []}, "isPartial": True})))
        == "its answer is partial"
    )
    body = {"data": {"result": []}, "warnings": ["PromQL info: metric might not be a counter"]}
    with StubApi(lambda _: Answer(body=body)) as server:
        assert prometheus.pod_metrics(settings_for(server.url), NOW) == []


def test_a_tenant_is_sent_to_mimir_and_its_plain_refusal_is_shown():
    def mimir(seen):
        refusal = Answer(401, "no org id", {"Content-Type": "text/plain; charset=utf-8"})
        return Answer(body={"data": {"result": []}}) if seen.headers["X-Scope-OrgID"] == "team-a" else refusal

    with StubApi(mimir) as server:
        assert prometheus.pod_metrics(settings_for(server.url, tenant="team-a"), NOW) == []
    assert failure_of(StubApi(mimir)) == 'it answered 401: "no org id"'
    with pytest.raises(InputError, match="tenant"):
        settings_for(server.url, tenant="a\r\nX-Other: b")


def test_a_private_authority_is_trusted_once_its_file_is_named(monkeypatch, tmp_path):
    authority, tls = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(tls)
    authority.cert_pem.write_to_path(tmp_path / "ca.crt")
    assert "CERTIFICATE_VERIFY_FAILED" in failure_of(StubApi(tls=tls))
    monkeypatch.setenv(prometheus.CA_FILE_VARIABLE, str(tmp_path / "ca.crt"))
    with StubApi(lambda _: Answer(body={"data": {"result": []}}), tls) as server:
        assert prometheus.pod_metrics(settings_for(server.url), NOW) == []


def test_the_token_is_sent_and_never_repeated(monkeypatch, tmp_path):
    (tmp_path / "token").write_text("s3cret\r\n", encoding="utf-8-sig")
    monkeypatch.setenv(prometheus.TOKEN_FILE_VARIABLE, str(tmp_path / "token"))
    message = failure_of(StubApi(lambda seen: Answer(401, {"error": f"bad token {seen.token}"})))
    assert message == "it answered 401: bad token [token]"


@pytest.mark.parametrize(
    "source", [{"url": "http://user:s3cret@127.0.0.1"}, {"url": "http://127.0.0.1", "labels": {"a}": "b"}}]
)
def test_a_password_in_the_url_and_a_label_name_that_is_no_name_are_refused(source):
    with pytest.raises(InputError) as raised:
        settings_for(**source)
    assert "s3cret" not in json.dumps(str(raised.value))


def test_a_snapshot_of_format_3_keeps_usage_and_the_names_of_unknown_fields():
    """The file is as the release that brought this format wrote it, and is never to be regenerated."""
    path = ROOT / "tests" / "formats" / "snapshot-3.json"
    assert json.loads(path.read_text())["formatVersion"] == 3
    plan = cli_json("plan", "-f", path)
    assert (plan["pools"][0]["before"]["cpu-usage"], plan["moveCount"]) == (78.8, 2)
    assert any("quantumZone" in each["message"] for each in plan["skipped"])
