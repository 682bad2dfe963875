"""What the executor does for every source of moves. On a fake clock and a fake API."""

import threading
from contextlib import closing
from itertools import pairwise

import pytest

from kube_rebalancer.model.policy.spec import Limits
from kube_rebalancer.operator.guard.demand import on_cordoned_nodes
from kube_rebalancer.planning.drain.accepted_harm import Ceiling
from kube_rebalancer.planning.drain.terms import Cause
from kube_rebalancer.run.executor import Executor
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.sources.drain.leaving import Demand
from kube_rebalancer.run.sources.drain.source import Drain
from kube_rebalancer.run.state import RunState
from tests.support.builders import deployment, node, pod, singles
from tests.support.commands import outcomes
from tests.support.fake.server import refusal

AB = node("a"), node("b")
RECREATE = {"own": {"strategy": {"type": "Recreate"}}}
EITHER = pytest.mark.parametrize("command", ["rebalance", "drain"])


class Unattended(Demand):
    """As the operator's: the pods on cordoned nodes, with no forecast behind it."""

    wait_seconds = 15

    def __init__(self, world, cause, spec):
        self.ceiling, self.released = Ceiling(), []
        self._policy, self._cause = world.inputs(spec).policy, cause

    def pods(self, snapshot):
        found = on_cordoned_nodes(snapshot, self._policy)
        return [
            (each, terms._replace(cause=self._cause))
            for each, terms in found
            if each.name not in self.released
        ]

    def give_up(self, pod, why, *, failed):
        self.released += [pod.name] * (self._cause == Cause.EVICTION)


class Pestered(Observer):
    def __init__(self, world):
        self._world = world

    def gives_way_to(self):
        return "another drain" if self._world.handed_over() else None


def prepared(world, cause=Cause.CORDON, observer=None, **spec):
    world.cordon("a")
    state, demand = RunState(world.api, threading.Event(), None), Unattended(world, cause, spec)
    drain = Drain(state, demand)
    return Executor(drain, state, observer or Observer(), Limits()), drain, demand


def unattended(world, cause=Cause.CORDON, **spec):
    executor, drain, demand = prepared(world, cause, **spec)
    with closing(drain):
        return drain.result(executor.run()).to_builtins() | {"released": demand.released}


@EITHER
def test_each_replacement_serves_for_the_overlap_before_its_old_pod_goes(world_of, command):
    world = world_of(*AB, *singles(2, "1"))
    world.start_seconds.default_factory = lambda: 30
    assert set(outcomes(getattr(world, command)())) == {"Moved"}
    assert all(40 <= when < 45 for _, when in world.evicted)
    assert set(world.fewest.values()) == {1}


@EITHER
def test_no_more_than_three_surges_go_to_a_node_on_which_nothing_has_started(world_of, command):
    world = world_of(*AB, *singles(9))
    world.start_seconds.default_factory = lambda: 10_000
    assert outcomes(getattr(world, command)()) == ["NotReady"] * 3
    assert (world.layout(), world.traces()) == ({"a": 9}, [])


@EITHER
@pytest.mark.parametrize("thread", ["MainThread", "move"])
def test_a_bug_leaves_no_pod_handed_over(world_of, monkeypatch, command, thread):
    world, raised = world_of(*AB, *singles(2, "1")), []
    monotonic = world.clock.monotonic

    def buggy():
        if threading.current_thread().name.startswith(thread) and world.clock.elapsed > 5 and not raised:
            raised.append(world.handed_over())
            raise ZeroDivisionError
        return monotonic()

    monkeypatch.setattr(world.clock, "monotonic", buggy)
    with pytest.raises(ZeroDivisionError):
        getattr(world, command)()
    assert raised[0]
    assert (world.traces(), world.layout(), set(world.fewest.values())) == ([], {"a": 2}, {1})


@EITHER
def test_a_last_recovery_that_fails_is_an_error(world_of, command):
    world = world_of(*AB, *singles(2, "1"))

    def refuse_the_search(method, path, query):
        if world.evicted and query.get("labelSelector") == "kube-rebalancer.io/move":
            raise refusal(403, "forbidden")

    world.api.hooks.append(refuse_the_search)
    assert getattr(world, command)()["result"] == "Error"


def test_one_pass_takes_no_time_and_tells_both_whether_it_is_done_and_what_it_waits_for(world_of):
    world = world_of(*AB, *singles(1))
    world.start_seconds["one0"] = 20
    executor, drain, _ = prepared(world)
    passes = []
    with closing(drain):
        drain.read_cluster()
        while not (passes and passes[-1].stop):
            before = world.clock.elapsed
            passes.append(executor.advance())
            assert world.clock.elapsed == before
            world.clock.sleep(0.25)
    assert passes[-1].stop.ending == "Completed"
    assert any("is not Ready yet" in wait for each in passes for wait in each.waits)


def test_a_move_that_is_cut_short_to_give_way_gets_longer_each_time_and_so_ends(world_of):
    world = world_of(*AB, *singles(1))
    world.start_seconds["one0"] = 40

    executor, drain, _ = prepared(world, observer=Pestered(world))
    with closing(drain):
        endings = [executor.run().ending for _ in range(4)]
    assert endings == ["Maintenance"] * 3 + ["Completed"]
    assert (world.layout(), world.fewest["one0"]) == ({"b": 1}, 1)


def test_giving_way_never_takes_more_than_a_minute(world_of):
    world = world_of(*AB, *singles(1))
    world.start_seconds["one0"] = 500
    executor, drain, _ = prepared(world, observer=Pestered(world), limits={"readyTimeout": "10m"})
    times = [0]
    with closing(drain):
        for _ in range(4):
            executor.run()
            times.append(world.clock.elapsed)
    assert [round((end - start) / 15) for start, end in pairwise(times)] == [1, 2, 4, 4]


def costly():
    task = {
        "ownerReferences": [
            {"apiVersion": "example.com/v1", "kind": "Task", "name": "t", "uid": "t", "controller": True}
        ]
    }
    return [
        *AB,
        deployment("sole", on={"a": 1}, **RECREATE),
        deployment("db", on={"a": 1, "b": 1}, kind="StatefulSet"),
        deployment("dns", on={"a": 1}, priorityClassName="system-cluster-critical"),
        deployment("pair", on={"a": 1, "b": 1}, **RECREATE),
        pod("task", on="a", metadata=task),
    ]


@pytest.mark.parametrize(
    ("allow", "staying"),
    [
        ([], {"sole": "LastReplica", "db": "StatefulSet", "dns": "SystemCritical", "task": "UnknownOwner"}),
        (["Downtime", "StatefulSets", "SystemCritical"], {"task": "UnknownOwner"}),
    ],
)
def test_a_cordon_alone_moves_only_what_the_policy_allows(world_of, allow, staying):
    world = world_of(*costly())
    result = unattended(world, allow=allow)
    assert {each["pod"].partition("-")[0]: each["reason"] for each in result["remaining"]} == staying
    assert world.layout()["a"] == len(staying)


def test_a_cordon_alone_moves_nothing_that_the_policy_protects(world_of):
    result = unattended(world_of(*AB, *singles(1)), protect={"minReplicas": 2})
    assert [each["reason"] for each in result["remaining"]] == ["FewReplicas"]


def test_a_cordon_alone_takes_no_further_replica_at_its_next_attempt_after_a_failure(world_of):
    world = world_of(*AB, node("c"), deployment("queue", on={"a": 3}, **RECREATE))
    world.start_seconds["queue"] = 10_000
    assert [unattended(world)["result"] for _ in range(2)] == ["Incomplete"] * 2
    assert world.fewest["queue"] == 2


@pytest.mark.parametrize(
    "fault",
    [lambda world: world.blink("b", 5), lambda world: world.roll_out("one0")],
    ids=["blink", "rollout"],
)
def test_the_guard_lets_no_pod_through_because_its_surge_was_overtaken(world_of, fault):
    world = world_of(*AB, *singles(1))
    world.start_seconds["one0"] = 12
    world.when(world.handed_over, lambda: fault(world), after=1)
    result = unattended(world, Cause.EVICTION)
    assert (result["released"], result["result"], world.fewest["one0"]) == ([], "Completed", 1)
