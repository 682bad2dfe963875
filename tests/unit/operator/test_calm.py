"""Which nodes hold a run back, and in which pool, with the time passed in."""

import threading
from datetime import UTC, datetime, timedelta

import msgspec
import pytest

from kube_rebalancer.cluster.watch.cache import ClusterCache
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.nodes.log import NodeLog
from kube_rebalancer.operator.nodes.watch import follow_nodes
from kube_rebalancer.operator.policy.schedule import Schedule, Start, stamp
from kube_rebalancer.planning.state.pools import pool_key
from tests.support.builders import CONTROL_PLANE, OURS, merged, node, taint
from tests.support.clock import FakeClock

START = datetime(2030, 1, 1, tzinfo=UTC)
MINUTE = timedelta(minutes=1)
CORDON = {"spec": {"unschedulable": True}}
BATCH = {"taints": [taint("batch")]}
BATCH_POOL = "batch:NoSchedule"


class World:
    """An operator that started at minute 0, under the default `settle` (5m) and `maxWait` (2h)."""

    def __init__(self, *nodes, older=(), **spec):
        self.clock, self.spec, self.older = FakeClock(START), parse_policy({"spec": spec}).spec, older
        self._bodies, self.schedule = {}, Schedule(START)
        self.log = NodeLog(self.clock, map(self._stored, [node("a"), node("b"), *nodes]), self._bodies.get)

    def _stored(self, body):
        self._bodies[body["metadata"]["name"]] = body
        return msgspec.convert(body, Node)

    @property
    def now(self):
        return self.clock.now()

    def at(self, minute):
        self.clock.elapsed = minute * 60
        return self

    def see(self, body):
        self.log.observe(self._stored(body))
        for event, changed in self.log.take_events():
            self.schedule.make_due(event, self.now, pool=pool_key(changed, self.spec))

    def due(self):
        self.schedule.make_due("PolicyChanged", self.now)
        return self

    def decide(self):
        return self.schedule.decide(self.spec.trigger, self.log.calm(self.spec, self.older), self.now)

    def run(self):
        start = self.decide()
        self.schedule.done(self.now, start)
        return start


def ago(minutes):
    return stamp(START - minutes * MINUTE)


def managed(time, fields):
    return {"metadata": {"managedFields": [{"time": time, "fieldsV1": fields}]}}


def test_a_cordon_holds_back_its_own_pool_only_and_that_pool_stays_due():
    world = World(node("x", **BATCH, **CORDON)).due()
    assert world.at(5).run() == Start("PolicyChanged", {BATCH_POOL})
    assert world.at(119).decide() == (
        "Maintenance",
        f"pool {BATCH_POOL}: x is cordoned; waiting until 2030-01-01T02:00:00Z at most",
    )
    assert world.schedule.due_since == START
    assert world.at(120).run() == Start("PolicyChanged")
    assert world.decide().reason == "Idle"


def test_nodes_of_another_pool_that_come_and_go_do_not_restart_the_wait():
    world = World()
    world.at(10).see(node("c"))
    for minute in range(11, 16):
        world.at(minute).see(node(f"x{minute}", **BATCH))
        world.see(node(f"x{minute - 1}", **BATCH, **CORDON))
        world.log.forget(f"x{minute - 1}")
    assert world.run() == Start("NodeAdded", {BATCH_POOL})
    assert world.at(19).decide().reason == "Settling"
    assert world.at(20).run() == Start("NodeAdded")


def test_a_rolling_upgrade_of_one_pool_starts_no_run_in_a_calm_one():
    world = World(node("x", **BATCH), node("y", **BATCH))
    for minute, name in ((10, "a"), (13, "b")):
        world.at(minute).see(node(name, **CORDON))
        world.at(minute + 2).see(node(name))
        assert world.decide().reason == "Settling"
    assert world.at(20).run() == Start("NodeReturned")


def test_a_node_that_joins_another_pool_as_it_starts_gets_its_run_there():
    world = World()
    world.at(10).see(node("g"))
    world.at(11).see(node("g", offers={"nvidia.com/gpu": "4"}))
    assert world.run() == Start("NodeAdded", {"nvidia.com/gpu"})
    assert world.at(15).run() == Start("NodeAdded")


def test_the_architecture_that_a_node_reports_makes_it_another_pool():
    world = World(node("x", status={"nodeInfo": {"architecture": "arm64"}}, **CORDON)).due()
    assert world.at(5).decide().held_pools == {"arm64"}


@pytest.mark.parametrize(
    "traits",
    [
        {"labels": {"karpenter.sh/nodepool": "spot"}},
        {"labels": {"type": "virtual-kubelet"}},
        {"labels": {"team": "older"}},
        {"labels": {"unselected": ""}},
        {"metadata": {"annotations": {OURS + "skip": "true"}}},
        {"taints": [taint(CONTROL_PLANE)]},
    ],
    ids=["karpenter", "virtual", "another policy's", "not selected", "skipped", "control plane"],
)
def test_a_node_that_we_never_balance_holds_nothing_back(traits):
    older = parse_policy({"spec": {"nodeSelector": {"matchLabels": {"team": "older"}}}})
    selector = {"matchExpressions": [{"key": "unselected", "operator": "DoesNotExist"}]}
    world = World(node("x", **traits, **CORDON), older=(older,), nodeSelector=selector).due()
    assert world.at(5).decide() == Start("PolicyChanged")
    world.log.forget("x")
    assert world.decide() == Start("PolicyChanged")


def test_the_autoscalers_soft_taint_neither_delays_nor_triggers_a_run():
    world = World().due()
    world.at(5).see(node("b", taints=[taint("DeletionCandidateOfClusterAutoscaler", "PreferNoSchedule")]))
    assert world.run() == Start("PolicyChanged")
    world.at(6).see(node("b"))
    assert world.decide().reason == "Idle"


def test_a_starting_node_is_added_to_its_pool_when_its_startup_taint_goes():
    world = World()
    world.at(10).see(node("c", taints=[taint("node.cilium.io/agent-not-ready")]))
    assert world.decide().reason == "Idle"
    world.at(12).see(node("c"))
    assert list(world.schedule.due) == ["default"]
    assert world.at(17).decide() == Start("NodeAdded")


@pytest.mark.parametrize(
    "mark",
    [
        merged(CORDON, managed(ago(110), {"f:spec": {"f:unschedulable": {}}})),
        merged(
            CORDON,
            {"spec": {"taints": [{**taint("node.kubernetes.io/unschedulable"), "timeAdded": ago(110)}]}},
        ),
        {
            "spec": {"taints": [taint("UpdateInProgress", "PreferNoSchedule")]},
            **managed(ago(110), {"f:spec": {"f:taints": {}}}),
        },
        {"metadata": {"deletionTimestamp": ago(110)}},
        {"status": {"conditions": [{"type": "Drained", "status": "True", "lastTransitionTime": ago(110)}]}},
        merged(
            {"metadata": {"annotations": {"kured.dev/kured-reboot-in-progress": "x"}}},
            managed(
                ago(110), {"f:metadata": {"f:annotations": {"f:kured.dev/kured-reboot-in-progress": {}}}}
            ),
        ),
    ],
    ids=["cordon", "cordon's taint", "taint", "deletion", "condition", "annotation"],
)
def test_a_mark_from_before_the_operator_started_ends_as_maintenance_at_max_wait(mark):
    world = World(node("c", **mark)).due()
    assert world.at(9).decide().reason == "Maintenance"
    assert world.at(10).decide() == Start("PolicyChanged")


@pytest.mark.parametrize(
    "evidence",
    [
        {},
        managed(ago(500), {"f:spec": {"f:podCIDR": {}}}),
        managed(ago(-500), {"f:spec": {"f:unschedulable": {}}}),
        managed(None, {"f:spec": {"f:unschedulable": {}}}),
        {"spec": {"taints": [{**taint("UpdateInProgress", "PreferNoSchedule"), "timeAdded": ago(500)}]}},
    ],
    ids=["none", "of another field", "in the future", "without a time", "of another mark"],
)
def test_a_cordon_of_unknown_age_is_counted_from_when_it_was_first_seen(evidence):
    world = World(node("c", **merged(CORDON, evidence))).at(100).due()
    assert world.at(119).decide().reason == "Maintenance"
    assert world.at(120).decide() == Start("PolicyChanged")


def test_changing_or_deleting_a_node_that_is_cordoned_for_good_does_not_restart_the_wait():
    world = World(node("c", **CORDON)).at(200).due()
    world.see(node("c", labels={"note": "broken"}, **CORDON))
    assert world.decide() == Start("PolicyChanged")
    world.log.forget("c")
    assert world.decide() == Start("PolicyChanged")


def test_deleting_a_node_that_was_just_drained_restarts_the_wait():
    world = World(node("c", **CORDON)).at(20).due()
    world.log.forget("c")
    assert world.at(24).decide().reason == "Settling"
    assert world.at(25).decide() == Start("PolicyChanged")


def test_a_node_that_cannot_be_read_is_named_once_and_counts_again_when_it_can(world_of, caplog):
    world = world_of(node("c", cpu="lots", **CORDON), node("d", **CORDON))
    view, feed = ClusterCache(world.api).follow([kinds.NODE])
    log, stop = NodeLog(world.clock, view.snapshot.all(kinds.NODE), lambda _: None), threading.Event()
    health = Health(lambda: None, world.clock)
    threading.Thread(target=follow_nodes, args=(feed, log, health, lambda: None, stop), daemon=True).start()

    def after(name, cpu):
        world.store.put("nodes", node(name, cpu=cpu))
        world.clock.sleep(1)
        return [each.name for each in log.nodes(())]

    assert after("c", "more") == ["d"]
    assert after("d", "-1") == []
    assert [each.message.split()[1] for each in caplog.records] == ["c", "d"]
    assert after("c", "4") == ["c"]
    assert [event for event, _ in log.take_events()] == ["NodeAdded"]
    stop.set()
    feed.close()
