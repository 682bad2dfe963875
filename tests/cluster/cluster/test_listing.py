"""Lists that take several pages, and so are read gzipped and two pages at a time."""

from collections import Counter
from typing import Literal

import msgspec
import pytest

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.client.api import ApiError
from kube_rebalancer.cluster.client.listing import pages
from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.cluster.watch.watch import Watch
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.kube import kinds
from tests.support.builders import resource
from tests.support.proxy import LOSE_ANSWER, Proxy

PATH = kinds.CONFIG_MAP.path("listed")
NAMES = [f"entry-{number}" for number in range(9)]
# Two of them exceed the 128 KiB from which the API server compresses.
PADDING = "x" * 70_000


class Content(msgspec.Struct):
    padding: str
    readable: Literal["yes"]


class Entry(ApiObject):
    data: Content


@pytest.fixture
def stocked(cluster):
    cluster.add(resource("v1", "Namespace", "listed"))
    for name in NAMES:
        content = {"padding": PADDING, "readable": "no" if name == "entry-5" else "yes"}
        cluster.add(resource("v1", "ConfigMap", name, "listed", data=content))
    cluster.wait(lambda: len(cluster.api.items(PATH, resourceVersion=0)) == len(NAMES), "the server's cache")
    return cluster


def names_through(proxy, sandbox):
    api = connect(Clock(), str(sandbox.write_kubeconfig("lister", sandbox.admin_token, proxy.url)))
    return [each.metadata.name for items, _ in pages(api, PATH, ApiObject, size=2) for each in items]


def test_every_page_is_read_whole_and_an_odd_object_on_one_is_set_aside(stocked):
    odd = []
    listed = pages(stocked.api, PATH, Entry, size=2, on_unreadable=odd.append)
    read = [(each.metadata.name, each.data.padding) for items, _ in listed for each in items]
    assert read == [(name, PADDING) for name in NAMES if name != "entry-5"]
    assert [each.name for each in odd] == ["entry-5"]


@pytest.mark.parametrize("fault", [None, 500, LOSE_ANSWER])
def test_a_page_is_asked_for_again_only_if_it_failed(stocked, fault):
    asked = Counter()

    def fail_at_first(request):
        if "continue=" in request.path:
            asked[request.path] += 1
        return fault if asked[request.path] == 1 else None

    with Proxy(stocked.sandbox, before=fail_at_first) as proxy:
        assert names_through(proxy, stocked.sandbox) == NAMES
    assert list(asked.values()) == [2 if fault else 1] * 4


def test_a_list_that_expires_half_way_is_an_error_and_not_a_short_list(stocked):
    def expire(request):
        return 410 if "continue=" in request.path else None

    with Proxy(stocked.sandbox, before=expire) as proxy, pytest.raises(ApiError, match="410"):
        names_through(proxy, stocked.sandbox)


def test_a_watch_whose_list_expires_half_way_lists_anew_without_an_outage(stocked, monkeypatch, caplog):
    monkeypatch.setitem(pages.__kwdefaults__, "size", 2)
    caplog.set_level("DEBUG", Watch.__module__)
    expiries, lists = [], []

    def expire_once(request):
        if "continue=" not in request.path or expiries:
            return None
        expiries.append(request)
        return 410

    with Proxy(stocked.sandbox, before=expire_once) as proxy:
        kubeconfig = stocked.sandbox.write_kubeconfig("lister", stocked.sandbox.admin_token, proxy.url)
        watch = Watch(
            connect(Clock(), str(kubeconfig)),
            PATH,
            ApiObject,
            on_change=print,
            on_list=lambda items: lists.append([each.metadata.name for each in items]),
        )
        stocked.wait(lambda: not watch.outage, "the watch to connect")
        assert "broke" not in caplog.text
        watch.stop()
    assert (len(expiries), lists) == (1, [NAMES])
