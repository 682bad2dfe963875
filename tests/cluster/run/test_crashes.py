"""The operator is killed, the API server restarts, or the network misbehaves. The cluster must end whole."""

import itertools
import json
import random
import threading
from collections import Counter

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import OURS, deployment, node, piled, pod, policy
from tests.support.charts import enable_direct_steering
from tests.support.cluster import mark_of
from tests.support.commands import cli, error_line
from tests.support.proxy import LOSE_ANSWER, STALL, Proxy
from tests.support.witness import Witness

SURGE_STEPS = ["hand over", "evict"]
UNDO_STEPS = ["hand over", "mark the replacement", "take back"]
CYCLE_STEPS = ["mark the pod", "scale down", "scale up"]
DIRECT_STEPS = ["create", "nominate", "remove the gate", "mark the old pod", "hand over"]
SPARE_KILLS = 20


def kill_after_step(cluster, step, *flags, **spec):
    """Kills the operator once its nth write to a workload is stored, before it hears the answer."""
    steps = itertools.count(1)

    def strike(request):
        if request.is_move_step and next(steps) == step:
            operator.kill()

    with Proxy(cluster.sandbox, after=strike) as proxy:
        operator = cluster.operate(*flags, server=proxy.url)
        cluster.add(policy(**spec))
        assert operator.wait(60) == -9
    cluster.expire_lease()


@pytest.mark.parametrize(
    ("strategy", "step"),
    [
        (strategy, step)
        for strategy, steps in (("Surge", SURGE_STEPS), ("ScaleCycle", CYCLE_STEPS))
        for step in steps
    ],
)
def test_a_successor_puts_right_a_kill_after_any_step(cluster, strategy, step):
    cluster.arrange(*piled(apps=1, cpu="1"))
    steps = SURGE_STEPS if strategy == "Surge" else CYCLE_STEPS
    with Witness(cluster.sandbox) as witness:
        kill_after_step(cluster, steps.index(step) + 1, strategy=strategy)
        assert cluster.traces() or step in (SURGE_STEPS[-1], CYCLE_STEPS[-1])
        cluster.operate()
        cluster.await_condition("Balanced", "WithinTolerance")
        cluster.assert_whole({"app0": 2})
    assert cluster.layout() == {"a": 1, "b": 1}
    assert witness.fewest["app0"] == (2 if strategy == "Surge" else 1)


@pytest.mark.parametrize("step", DIRECT_STEPS)
def test_a_kill_after_any_step_of_direct_steering_is_put_right_without_permission_to_create(cluster, step):
    cluster.arrange(*piled(apps=1, cpu="1"))
    originals, flag = cluster.pod_names(), enable_direct_steering(cluster)
    with Witness(cluster.sandbox) as witness:
        kill_after_step(cluster, DIRECT_STEPS.index(step) + 1, flag)
        assert bool(cluster.marked("created")) == (step != DIRECT_STEPS[-1])
        cluster.revoke_grants()
        cli("recover", f"--kubeconfig={cluster.operator_kubeconfig()}")
        cluster.assert_whole({"app0": 2})
    assert (cluster.pod_names() == originals) == (step != DIRECT_STEPS[-1])
    assert witness.dipped == witness.written == []


@pytest.mark.parametrize("step", UNDO_STEPS[1:])
def test_a_kill_in_the_middle_of_an_undo_is_put_right_too(cluster, step):
    cluster.arrange(*piled(apps=1, cpu="1"))
    originals = cluster.pod_names()
    cluster.kubelet.hold()
    kill_after_step(cluster, UNDO_STEPS.index(step) + 1, limits={"readyTimeout": "1s"})
    assert cluster.handed_over() or step == UNDO_STEPS[-1]
    cluster.cli("recover")
    cluster.assert_whole({"app0": 2})
    assert cluster.pod_names() == originals


@pytest.mark.parametrize("direct", [False, True], ids=["unsteered", "direct steering"])
def test_kills_at_random_moments_are_put_right_and_do_no_harm(cluster, pytestconfig, direct):
    strategies, flags = (
        (["Surge"], [enable_direct_steering(cluster)]) if direct else (["Surge", "ScaleCycle"], [])
    )
    apps = {f"app{number}": 2 + number % 2 for number in range(8)}
    cluster.arrange(
        node("a", "8"),
        node("b", "8"),
        *(deployment(app, "300m", on={"a": count}) for app, count in apps.items()),
    )
    cluster.add(policy(suspend=True, limits={"cooldown": "0s", "minOverlap": "300ms", "maxConcurrent": 3}))
    path, kills = kinds.POLICY.path(name="test"), pytestconfig.getoption("--kills")
    interrupted = Counter()

    def enough_left_something():
        return all(interrupted[each] >= max(1, kills // 2 // len(strategies)) for each in strategies)

    with Proxy(cluster.sandbox) as proxy:
        operator = cluster.operate(*flags, server=proxy.url)
        # A kill may fall between two moves, and then proves nothing. The spare ones make up for those.
        for seed, strategy in zip(range(kills + SPARE_KILLS), itertools.cycle(strategies)):
            if seed >= kills and enough_left_something():
                break
            if cluster.layout()["b"] > 4:
                cluster.drain(["b"])
                cluster.await_settled()
                cluster.uncordon(["b"])
            with Witness(cluster.sandbox) as witness:
                proxy.after = assassin(operator, random.Random(seed))
                cluster.patch(path, {"spec": {"strategy": strategy, "suspend": False}})
                assert operator.wait(60) == -9
                interrupted[strategy] += has_move_in_flight(cluster)
                # Suspended, the successor only recovers, so nothing can hide behind a later move.
                cluster.patch(path, {"spec": {"suspend": True}})
                cluster.expire_lease()
                operator = cluster.operate(*flags, server=proxy.url)
                cluster.await_condition("Progressing", "Suspended")
                cluster.assert_whole(apps)
            assert witness.emptied == [], seed
            assert strategy == "ScaleCycle" or witness.dipped == witness.written == [], seed
    print(f"Kills that left something to recover: {dict(interrupted)}")
    assert enough_left_something()


def has_move_in_flight(cluster):
    """A pod that is already going does not count: its mark would vanish with no recovery."""
    objects = cluster.pods() + cluster.api.items(kinds.DEPLOYMENT.path())
    return any(map(mark_of, objects))


def assassin(operator, rng):
    """Kills the operator some milliseconds after a randomly chosen write."""
    steps, chosen = itertools.count(1), rng.randint(1, 8)
    timer = threading.Timer(rng.expovariate(1 / 0.03), operator.kill)
    return lambda request: request.is_move_step and next(steps) == chosen and timer.start()


def test_a_standby_takes_over_when_the_lease_of_a_killed_leader_expires(cluster):
    cluster.arrange(*piled(apps=1, cpu="1"))
    leader = cluster.operate(name="leader")
    cluster.wait(lambda: cluster.metric("leader", "leader") == 1, "a leader")
    with Proxy(cluster.sandbox) as proxy, Witness(cluster.sandbox) as witness:
        cluster.operate(name="standby", server=proxy.url)
        cluster.wait(lambda: cluster.endpoint("/readyz", "standby"), "the standby")
        cluster.kubelet.hold()
        cluster.add(policy())
        cluster.await_surge("app0")
        assert "is held by operator@" in error_line(cluster.cli("recover", code=1))
        assert [each for each in proxy.requests if each.method != "GET" and "reviews" not in each.path] == []
        leader.kill()
        cluster.kubelet.release()
        cluster.await_condition("Balanced", "WithinTolerance")
        cluster.assert_whole({"app0": 2})
    assert witness.dipped == []
    assert cluster.metric("leader", "standby") == 1


def test_on_sigterm_the_operator_undoes_its_moves_and_frees_the_lease(cluster):
    cluster.arrange(*piled())
    originals = cluster.pod_names()
    cluster.kubelet.hold()
    operator = cluster.operate()
    cluster.add(policy())
    cluster.wait(lambda: len(cluster.handed_over()) == 2, "two handovers")
    operator.terminate()
    assert operator.wait(60) == 0
    assert cluster.lease_holder() == ""
    cluster.assert_whole({"app0": 2, "app1": 2})
    assert cluster.pod_names() == originals
    assert cluster.status()["lastRun"]["result"] == "Interrupted"
    assert "dueSince" in cluster.status()


def test_a_leader_that_cannot_renew_stops_writing_before_another_takes_over(cluster):
    cluster.arrange(*piled(apps=1, cpu="1"))
    cluster.kubelet.hold()
    with Proxy(cluster.sandbox) as proxy:
        cluster.operate(server=proxy.url)
        cluster.add(policy())
        cluster.await_surge("app0")
        leader, writes = cluster.lease_holder(), set()

        def refuse_renewals(request):
            if "/leases" in request.path:
                return 500
            if request.method != "GET":
                writes.add((request.path.partition("?")[0], cluster.lease_holder()))
            return None

        proxy.before = refuse_renewals
        # It outwaits the Lease, then undoes the Surge. The old leader sees that, and would like to react.
        cluster.cli("recover")
        cluster.kubelet.release()
        cluster.assert_whole({"app0": 2})
        # It writes only its status, to say so, and only while the Lease is still its own.
        assert writes == {(f"{kinds.POLICY.path(name='test')}/status", leader)}
        assert "could not be renewed" in cluster.await_condition("Ready", "NoAccess")["message"]
        proxy.before = lambda request: None
        cluster.run_now()
        cluster.assert_whole({"app0": 2})
    assert cluster.layout() == {"a": 1, "b": 1}


@pytest.mark.parametrize("strategy", ["Surge", "ScaleCycle"])
def test_a_run_survives_errors_stalls_lost_answers_and_cut_watches(cluster, strategy):
    cluster.arrange(*piled(apps=6, cpu="300m"))
    replicas, rng = cluster.replicas(), random.Random(strategy)
    # Every kind of fault hits a step of a move at least once, whatever the dice say.
    for_steps = iter([LOSE_ANSWER, 409, None, STALL, 500, LOSE_ANSWER, 429, None, LOSE_ANSWER])

    def misbehave(request):
        if request.is_move_step:
            proxy.cut_watches()
            if fault := next(for_steps, None):
                return fault
        faults = [429, 500] if request.method == "GET" else [429, 500, 409, LOSE_ANSWER]
        return rng.choice(faults) if rng.random() < 0.15 else None

    with Proxy(cluster.sandbox) as proxy, Witness(cluster.sandbox) as witness:
        operator = cluster.operate(server=proxy.url)
        cluster.wait(lambda: cluster.metric("leader") == 1, "the operator")
        proxy.before = misbehave
        cluster.add(policy(strategy=strategy))
        cluster.await_condition("Balanced", "WithinTolerance")
        cluster.assert_whole(replicas)
        assert operator.poll() is None
    assert list(for_steps) == []
    assert len(witness.removed) == 6
    assert witness.emptied == []
    assert strategy == "ScaleCycle" or witness.dipped == []


def test_a_record_from_a_newer_release_stops_all_moves_and_is_left_untouched(cluster):
    cluster.arrange(*piled())
    path = kinds.POD.path("default", min(cluster.pod_names()))
    marks = {"labels": {OURS + "move": "handed-over"}, "annotations": {OURS + "move-record": '{"version":2}'}}
    marked, pods = cluster.patch(path, {"metadata": marks}), cluster.pod_names()
    assert "format 2" in cluster.cli("recover", code=1).stderr
    done = cluster.cli("apply", "--yes", "--policy=-", stdin=json.dumps(policy()), code=1)
    assert "format 2" in error_line(done)
    assert (cluster.api.get(path), cluster.pod_names()) == (marked, pods)


def test_records_of_format_1_are_undone(cluster):
    """These literals are what released versions leave in clusters. They must never need to change."""
    cluster.arrange(node("a"), *(deployment(app, "100m", on={"a": 2}) for app in ("surged", "scaled")))
    originals = cluster.pod_names("surged")
    old, marked = cluster.pods("surged")[0]["metadata"], min(cluster.pod_names("scaled"))
    parent = cluster.api.get(kinds.DEPLOYMENT.path("default", "surged"))["metadata"]
    record = {"version": 1, "owner": old["ownerReferences"][0], "siblings": sorted(originals)}
    handover = {
        "labels": {OURS + "move": "handed-over"},
        "annotations": {OURS + "move-record": json.dumps(record)},
        "ownerReferences": [
            {
                "apiVersion": "apps/v1",
                "kind": "Deployment",
                "name": "surged",
                "uid": parent["uid"],
                "controller": True,
            }
        ],
    }
    cluster.patch(kinds.POD.path("default", old["name"]), {"metadata": handover})
    created = {"version": 1, "owner": old["ownerReferences"][0], "replaces": old["uid"]}
    ours = {
        "labels": {OURS + "move": "created"},
        "annotations": {OURS + "move-record": json.dumps(created)},
        "ownerReferences": handover["ownerReferences"],
    }
    cluster.add(pod("ours", metadata=ours, schedulingGates=[{"name": OURS + "steering"}]))
    cost = {
        OURS + "move-record": '{"version":1}',
        "controller.kubernetes.io/pod-deletion-cost": "-2147483647",
    }
    cluster.patch(
        kinds.POD.path("default", marked),
        {"metadata": {"labels": {OURS + "move": "first-to-go"}, "annotations": cost}},
    )
    labels = {OURS + "move": "scaled-down", OURS + "restore": "v1.2"}
    cluster.patch(
        kinds.DEPLOYMENT.path("default", "scaled"), {"metadata": {"labels": labels}, "spec": {"replicas": 1}}
    )
    cluster.wait(lambda: len(cluster.pods("surged")) == 3, "the replacement")
    cluster.cli("recover")
    cluster.assert_whole({"surged": 2, "scaled": 2})
    assert cluster.pod_names("surged") == originals
