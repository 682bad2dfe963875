"""The one cache of the cluster, and those who share it."""

import gc
import weakref
from collections import Counter

import pytest

from kube_rebalancer.cluster.client.api import ApiError
from kube_rebalancer.cluster.watch.cache import ClusterCache
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node
from tests.support.fake.server import refusal


class Shared:
    def __init__(self, world):
        self.world, self.cache, self.requests, self.feeds = world, ClusterCache(world.api), Counter(), []
        world.api.hooks.append(self._count)

    def _count(self, method, path, query):
        self.requests["watch" if "watch" in query else "list", path.rpartition("/")[2]] += 1

    def follow(self, *wanted):
        view, feed = self.cache.follow(wanted or kinds.PLANNING_KINDS)
        self.feeds.append(feed)
        self.world.clock.sleep(1)
        return view.snapshot, feed

    def patch(self, plural, name, **patch):
        self.world.store.patch(plural, name, **patch)
        self.world.clock.sleep(1)


@pytest.fixture
def shared(world_of):
    found = Shared(world_of(node("a"), node("b"), deployment("web", on={"a": 2})))
    yield found
    for feed in found.feeds:
        feed.close()


def test_a_second_reader_shares_the_lists_and_watches_and_reads_the_other_kinds_afresh(shared):
    shared.follow(kinds.NODE)
    (first, _), (second, _) = shared.follow(), shared.follow()
    for plural in ("nodes", "pods", "deployments"):
        assert (shared.requests["list", plural], shared.requests["watch", plural]) == (1, 1)
    assert shared.requests["list", "replicasets"] == 2
    assert len(first.pods) == 2
    assert all(second.pods[key] is pod for key, pod in first.pods.items())


def test_each_reader_hears_of_what_follows_its_own_snapshot(shared):
    early, first = shared.follow()
    shared.patch("nodes", "a", spec={"unschedulable": True})
    late, second = shared.follow()
    shared.patch("nodes", "b", spec={"unschedulable": True})
    assert [each.get(kinds.NODE, "", "a").draining for each in (early, late)] == [False, True]
    heard = [[each.after.name for each in feed.take_changes()] for feed in (first, second)]
    assert heard == [["a", "b"], ["b"]]


def test_a_kind_is_followed_until_its_last_reader_has_gone(shared):
    (_, nodes), (_, everything) = shared.follow(kinds.NODE), shared.follow()
    everything.close()
    shared.patch("nodes", "a", spec={"unschedulable": True})
    assert nodes.get(kinds.NODE, ("", "a")).draining
    shared.follow()
    assert (shared.requests["list", "nodes"], shared.requests["list", "pods"]) == (1, 2)


def test_a_watch_that_has_fallen_behind_fails_all_its_readers_and_gets_no_more(shared):
    (_, first), (_, second) = shared.follow(), shared.follow()
    first.discredit()
    with pytest.raises(RebalancerError, match="fallen behind"):
        second.check_alive()
    shared.follow()[1].check_alive()
    assert shared.requests["list", "pods"] == 2


def test_pods_are_listed_again_after_a_quarter_of_an_hour(shared):
    shared.follow()
    shared.world.clock.advance(901)
    shared.follow()
    assert (shared.requests["list", "nodes"], shared.requests["list", "pods"]) == (1, 2)


def test_a_reader_whose_list_is_refused_holds_no_watch_open(shared):
    def refuse(method, path, query):
        if path.endswith("/replicasets"):
            raise refusal(403, "no")

    _, first = shared.follow()
    shared.world.api.hooks.append(refuse)
    with pytest.raises(ApiError):
        shared.follow()
    shared.world.api.hooks.remove(refuse)
    first.close()
    shared.follow()
    assert shared.requests["list", "pods"] == 2


def test_a_pod_that_turns_unreadable_is_set_aside_for_the_next_reader_and_not_taken_for_gone(shared):
    snapshot, first = shared.follow()
    key = min(snapshot.pods)
    shared.patch(
        "pods", key[1], spec={"containers": [{"name": "c", "resources": {"requests": {"cpu": "x"}}}]}
    )
    later, second = shared.follow()
    assert (first.met_unreadable, second.met_unreadable) == (True, False)
    assert first.pod(key)
    assert key not in later.pods
    assert [(each.name, each.node) for each in later.unreadable] == [(key[1], "a")]


def test_the_pods_are_freed_once_their_last_reader_has_gone(shared):
    _, feed = shared.follow()
    pods = weakref.ref(feed.informers[kinds.POD.name])
    shared.feeds.pop().close()
    del feed
    shared.world.clock.sleep(1)
    gc.collect()
    assert pods() is None
