"""A server that says when to come back, on a clock that makes waiting take no time."""

import asyncio

import pytest

from kube_rebalancer.cluster.client.api import ApiError, Unreachable, has_status
from kube_rebalancer.cluster.client.retry import retrying
from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.cluster.lease.lease import LeaseLost
from kube_rebalancer.cluster.watch.watch import Watch
from kube_rebalancer.model.base import Json
from kube_rebalancer.sandbox.processes import poll_until
from tests.support.clock import FakeClock
from tests.support.kubeconfigs import by_kopf, kubeconfig
from tests.support.stubs import Answer

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")

BY_A_BUDGET = {"message": "Cannot evict pod", "details": {"causes": [{"reason": "DisruptionBudget"}]}}
BY_A_WEBHOOK = {"message": 'admission webhook "guard.example" denied the request: not yet'}


@pytest.fixture
def clock():
    return FakeClock()


@pytest.fixture
def api(tmp_path, clock, stub):
    return connect(clock, kubeconfig(tmp_path, stub.url))


def throttle(stub, clock, retry_after, *, status=429, body=None, times=1):
    """Gives the list to which the time of each request is added."""
    asked = []

    def answer(request):
        asked.append(clock.elapsed)
        refusal = Answer(status, body or {"message": "busy"}, {"Retry-After": str(retry_after)})
        return refusal if len(asked) <= times else Answer()

    stub.answer = answer
    return asked


@pytest.mark.parametrize("status", [429, 500, 503])
@pytest.mark.parametrize(
    "call", [lambda api: api.get("/api"), lambda api: api.write("POST", "/api", {})], ids=["read", "write"]
)
def test_a_request_is_repeated_no_sooner_than_the_server_asks(clock, stub, api, status, call):
    asked = throttle(stub, clock, 32, status=status)
    assert call(api) == {}
    assert 32 <= asked[1] - asked[0] < 33


def test_connecting_waits_when_it_is_asked_to(tmp_path, clock, stub):
    asked = throttle(stub, clock, 8)
    connect(clock, kubeconfig(tmp_path, stub.url))
    assert asked[1] >= 8


def test_a_wait_that_would_outlast_the_callers_patience_is_not_begun(clock, stub, api):
    asked = throttle(stub, clock, 32, times=9)
    with pytest.raises(ApiError, match="429: busy"):
        api.get("/api")
    assert (len(asked), clock.elapsed) == (2, asked[1])


def test_a_retry_after_that_makes_no_sense_is_ignored(clock, stub, api):
    asked = throttle(stub, clock, "soon")
    assert api.get("/api") == {}
    assert asked[1] < 1


def test_a_write_stops_waiting_when_the_lease_has_passed_on(clock, stub, api):
    def check():
        if clock.elapsed >= 15:
            raise LeaseLost("lost")
        if clock.elapsed >= 9:
            raise Unreachable("in doubt")

    asked = throttle(stub, clock, 32)
    with pytest.raises(LeaseLost):
        api.guarded(check).write("POST", "/api", {})
    assert (len(asked), clock.elapsed) == (1, 15)


@pytest.mark.parametrize("body", [None, BY_A_BUDGET, BY_A_WEBHOOK], ids=["load", "budget", "webhook"])
def test_an_impatient_caller_gets_the_429_at_once(clock, stub, api, body):
    asked = throttle(stub, clock, 10, body=body)
    with pytest.raises(ApiError, match="429"):
        api.impatient().write("POST", "/eviction", {})
    assert (len(asked), clock.elapsed) == (1, 0)


@pytest.mark.parametrize(
    ("body", "waits"),
    [(None, True), (BY_A_BUDGET, False), (BY_A_WEBHOOK, False)],
    ids=["load", "budget", "webhook"],
)
def test_one_who_repeats_an_eviction_yields_to_load_and_otherwise_keeps_its_own_pace(
    clock, stub, api, body, waits
):
    asked = throttle(stub, clock, 10, body=body)
    retrying(clock, lambda error: has_status(error, 429), 30)(api.impatient().write, "POST", "/eviction", {})
    assert (asked[1] >= 10) is waits


def test_a_watch_reconnects_no_sooner_than_the_server_asks(clock, stub, api):
    asked = throttle(stub, clock, 16, times=99)
    watch = Watch(api, "/api", Json, on_change=print, on_list=list, version="1")
    assert poll_until(lambda: clock.advance(4) or len(asked) > 1, 60)
    watch.stop()
    assert asked[1] - asked[0] >= 16


@pytest.mark.parametrize("status", [429, 503])
def test_kopf_is_held_back_for_as_long_as_the_server_asks(monkeypatch, clock, stub, api, status):
    pauses, sleep = [], asyncio.sleep
    monkeypatch.setattr(asyncio, "sleep", lambda seconds: pauses.append(seconds) or sleep(0))
    throttle(stub, clock, 16, status=status)
    with pytest.raises(Unreachable, match="busy"):
        by_kopf(api, "/api")
    assert 16 in pauses
