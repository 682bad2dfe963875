"""Seeded drains, each with one or two faults, judged by a watcher that shares no code with the product."""

import json
import random
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import node, pod
from tests.support.drain_faults import FAULTS, Scene, app_of, serves
from tests.support.drainers import Client, await_guard_in_force, guard, start_drain
from tests.support.recording import Recording
from tests.support.witness import Witness

pytestmark = pytest.mark.early

LIMITS = {"readyTimeout": "8s", "minOverlap": "1s"}
_AT_ONCE = 15
# Between the command's last look and our noticing that it has exited.
_LAG_SECONDS = 3


def pytest_generate_tests(metafunc):
    first, count = (metafunc.config.getoption(name) for name in ("--first-seed", "--drain-faults"))
    seeds = range(first, first + count)
    metafunc.parametrize("seeds", [seeds[at : at + _AT_ONCE] for at in range(0, count, _AT_ONCE)], ids=str)


def begin(cluster, name):
    dice = random.Random(name)
    scene, faults = Scene(cluster, dice), dice.sample(FAULTS, dice.randint(1, 2))
    print(f"\n{name}: {faults}, {scene.replicas}, budgets on {scene.budgeted}")
    scene.build()
    return scene, faults, dice.randint(1, 3)


def strike_all(cluster, scene, faults, moment, witness, kill):
    cluster.wait(lambda: len(witness.arrived) + len(witness.removed) >= moment, "the moment to strike", 30)
    for fault in faults:
        scene.strike(fault, witness, kill)


def assert_floors_held(scene, witness, floors):
    lowest = {app: floor - scene.taken_down[app] for app, floor in floors.items()}
    assert {app: witness.fewest[app] for app in lowest if witness.fewest[app] < lowest[app]} == {}, lowest


def assert_nothing_is_left(cluster, scene):
    def is_clean():
        scene.heal()
        return cluster.traces() == [] and Counter(map(app_of, cluster.pods())) == scene.replicas

    cluster.wait(is_clean, "the cluster to be clean", 60)
    cluster.await_settled()


def await_exit(cluster, process, recording):
    """Gives the place of the oldest state that it may have seen last."""
    looks = [(0, 0)]

    def has_exited():
        looks.append((time.monotonic(), len(recording.states) - 1))
        return process.poll() is not None

    cluster.wait(has_exited, "the drain")
    return max(place for when, place in looks if when < looks[-1][0] - _LAG_SECONDS)


def as_a_result(pods, scene):
    """The pods still on a, and each app's Ready pods and how many it should have."""
    ready = Counter(app_of(each) for each in pods.values() if serves(each))
    counts = {app: (ready[app], min(scene.replicas_at_start[app], scene.replicas[app])) for app in scene.apps}
    return {name for name, each in pods.items() if each["metadata"]["uid"] in scene.leaving}, counts


def test_the_command_keeps_to_its_forecast_and_reports_what_happened(cluster, seeds):
    tally = Counter()
    cluster.arrange()
    for seed in seeds:
        scene, faults, moment = begin(cluster, f"command {seed}")
        # The drain waits for this pod, so that every fault comes before its last look.
        (anchor,) = cluster.add(pod("anchor", on="a", metadata={"finalizers": ["example.com/anchor"]}))
        scene.leaving = {
            each["metadata"]["uid"] for each in cluster.pods() if each["spec"]["nodeName"] == "a"
        }
        plan = cluster.ask("drain", "a", "--dry-run", limits=LIMITS)
        with Witness(cluster.sandbox) as witness, Recording(cluster.sandbox, kinds.POD.path()) as recording:
            process = start_drain(cluster, "a", "--force", "--timeout=40s", limits=LIMITS)
            strike_all(cluster, scene, faults, moment + 1, witness, process.kill)
            cluster.patch(cluster.path_of(anchor), {"metadata": {"finalizers": None}})
            since = await_exit(cluster, process, recording)
            if process.returncode < 0:
                cluster.expire_lease()
                cluster.cli("recover")
        print(cluster.log("apply")[:5000])
        assert_floors_held(scene, witness, {each["name"]: each["fewestReady"] for each in plan["workloads"]})
        if process.returncode >= 0:
            result = cluster.finish_apply(process, code=None)
            counts = {each["name"]: (each["readyAfter"], each["expected"]) for each in result["workloads"]}
            staying = {each["pod"] for each in result["remaining"]}
            assert (staying, counts) in [as_a_result(each, scene) for each in recording.states[since:]]
            whole = not staying and all(ready >= expected for ready, expected in counts.values())
            assert process.returncode == (not whole or "uncordoned" in result["message"])
            assert (result["result"] == "Completed") == (process.returncode == 0)
            assert process.returncode or "uncordon" not in faults
        cluster.kubectl("delete", "pod/anchor", "--ignore-not-found", "--wait=false")
        assert_nothing_is_left(cluster, scene)
        tally.update([*faults, f"exit {process.returncode}"])
        scene.clear()
    print(f"\nFIGURES command {json.dumps(tally)}")


def test_the_guard_never_leaves_less_than_plain_evictions_would(cluster, tmp_path, seeds):
    tally, drainer = Counter(), Client({"unschedulable": True}, (0.5,), 20)
    cluster.arrange(node("a"), pod("first", on="a"))
    operator = guard(cluster, tmp_path, limits=LIMITS, evacuate={"maxDelay": "15s"})
    Scene(cluster, random.Random()).clear()
    for seed in seeds:
        scene, faults, moment = begin(cluster, f"guard {seed}")
        before = cluster.status().get("lastDrain")
        with Witness(cluster.sandbox) as witness, ThreadPoolExecutor(1) as pool:
            draining = pool.submit(drainer.drain, cluster, "a")
            strike_all(cluster, scene, faults, moment, witness, operator.kill)
            emptied = draining.result()
            if "kill" in faults:
                operator.wait(30)
                cluster.expire_lease()
                operator = cluster.operate(*cluster.flags_of["operator"])
                cluster.wait(lambda: cluster.metric("leader"), "the new operator")
            cluster.wait(lambda: cluster.metric("moves_in_flight") == 0, "the moves to end")
        assert_floors_held(scene, witness, {app: scene.left_by_plain_evictions(app) for app in scene.apps})
        assert not (emptied and _old_pods(cluster, witness))
        cluster.uncordon(["a"])
        assert_nothing_is_left(cluster, scene)
        cluster.wait(lambda: cluster.condition("Progressing").get("reason") != "Draining", "the drain to end")
        result = cluster.status().get("lastDrain")
        for move in result["moves"] if result and result != before else ():
            if move["outcome"] == "Moved":
                assert move["pod"] in witness.removed_names
                assert witness.served_on[move["replacement"]] == move["landedOn"]
        await_guard_in_force(cluster)
        spared = sum(witness.fewest[app] > scene.left_by_plain_evictions(app) for app in ("single", "web"))
        tally.update([*faults, *["able to surge"] * 2, *["spared"] * spared])
        scene.clear()
    print(f"\nFIGURES guard {json.dumps(tally)}")


def _old_pods(cluster, witness):
    return [each for each in cluster.pods() if witness.started_on.get(each["metadata"]["uid"]) == "a"]
