"""The forecast against what a real `kubectl drain` then does."""

import json
from collections import Counter

import pytest

from kube_rebalancer.model.kube import kinds
from tests.oracle.drain_worlds import drain_world
from tests.support.drainers import EVERYTHING, ask_to_evict
from tests.support.witness import Witness

_AT_ONCE = 10


def pytest_generate_tests(metafunc):
    first, count = (metafunc.config.getoption(name) for name in ("--first-seed", "--drains"))
    seeds = range(first, first + count)
    metafunc.parametrize(
        "seeds", [seeds[start : start + _AT_ONCE] for start in range(0, count, _AT_ONCE)], ids=str
    )


def mishaps(cluster, drained):
    """By workload and reason, the pods that are Pending or have not gone."""
    found = Counter()
    for pod in cluster.pods():
        place = pod["spec"].get("nodeName")
        if place is None or place in drained:
            found[pod["metadata"]["labels"]["app"], "DisruptionBudget" if place else "NoFit"] += 1
    return found


def is_at_rest(cluster, drained):
    """Every pod serves or was just refused by the scheduler, and the budgets refuse all that are left."""
    pods = cluster.api.items(kinds.POD.path())
    wanted = sum(
        each["spec"]["replicas"]
        for kind in (kinds.DEPLOYMENT, kinds.STATEFUL_SET)
        for each in cluster.api.items(kind.path())
    )
    if len(pods) != wanted or any("deletionTimestamp" in each["metadata"] for each in pods):
        return False
    serving = Counter(
        each["metadata"]["labels"]["app"] for each in pods if each["status"]["phase"] == "Running"
    )
    budgets = cluster.api.items(kinds.BUDGET.path())
    if any(each["status"]["currentHealthy"] != serving[each["metadata"]["name"]] for each in budgets):
        return False
    waiting = {each["metadata"]["uid"] for each in pods if each["status"]["phase"] != "Running"}
    left = (each for each in pods if each["spec"].get("nodeName") in drained)
    return waiting <= _refused(cluster) and all(
        ask_to_evict(cluster, each, dryRun="All")[0] == 429 for each in left
    )


def await_rest(cluster, drained):
    """The scheduler backs off, so a new one is asked about each Pending pod until nothing changes."""
    layout = None
    while True:
        cluster.wait(lambda: is_at_rest(cluster, drained), "the drains to come to rest")
        if layout == (
            layout := {each["metadata"]["uid"]: each["spec"].get("nodeName") for each in cluster.pods()}
        ):
            return
        cluster.stop_scheduler()
        for pod in (each for each in cluster.pods() if "nodeName" not in each["spec"]):
            cluster.set_status(
                kinds.POD, pod["metadata"]["name"], {"conditions": None}, pod["metadata"]["namespace"]
            )
        cluster.sandbox.start_scheduler()


def _refused(cluster):
    return {
        pod["metadata"]["uid"]
        for pod in cluster.pods()
        if any(each.get("reason") == "Unschedulable" for each in pod["status"].get("conditions", ()))
    }


@pytest.mark.early
def test_whatever_is_left_pending_or_blocked_was_named_and_what_was_certain_comes_true(cluster, seeds):
    worlds = [drain_world(seed) for seed in seeds]
    drained = [name for _, nodes in worlds for name in nodes]
    cluster.arrange(*(each for objects, _ in worlds for each in objects))
    cluster.await_scheduler()
    named, certain = Counter(), Counter()
    for name in drained:
        plan = json.loads(cluster.cli("drain", name, "--dry-run", "-o", "json").stdout)
        for each in plan["problems"] + plan["withoutSurges"]:
            named[each["workload"]["name"], each["reason"]] += 1
            certain[each["workload"]["name"], each["reason"]] += each["certain"]

    sandbox = cluster.sandbox
    kubectl = [
        sandbox.programs / "kubectl",
        f"--kubeconfig={sandbox.kubeconfig}",
        f"--cache-dir={sandbox.folder / 'kubectl'}",
    ]
    with Witness(sandbox) as witness:
        drains = [sandbox.processes.start(name, [*kubectl, "drain", name, *EVERYTHING]) for name in drained]
        try:
            cluster.wait(
                lambda: all(
                    each.poll() is not None or "evicting" in cluster.log(name)
                    for each, name in zip(drains, drained, strict=True)
                ),
                "kubectl to begin",
            )
            await_rest(cluster, drained)
        finally:
            for name in drained:
                sandbox.processes.stop(name)

    happened = mishaps(cluster, drained)
    happened_too = happened + Counter((app, "Downtime") for app in witness.emptied)
    lasting = {key for key in named if key[1] != "Downtime"}
    figures = {
        "clusters": len(worlds),
        "workloads left Pending": sum(reason == "NoFit" for _, reason in happened),
        "workloads blocked": sum(reason != "NoFit" for _, reason in happened),
        "of those not named": len(happened.keys() - named.keys()),
        "named as certain": len(+certain),
        "of those false": len(certain - happened_too),
        "named as uncertain": len(lasting - (+certain).keys()),
        "of those true": len((lasting - (+certain).keys()) & happened.keys()),
    }
    print(f"\nFIGURES {json.dumps(figures)}")
    assert happened.keys() - named.keys() == set()
    assert certain - happened_too == {}
