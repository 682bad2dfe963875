"""The forecast against what a real drain then does: kubectl's, and our own."""

import json
import re
import time
from collections import Counter

import pytest

from tests.oracle.drain_worlds import Troubles, drain_world
from tests.oracle.rest import (
    await_rest,
    controller_of,
    failed_jobs,
    is_terminating,
    seed_batches,
    unfinished_pods,
)
from tests.support.drainers import EVERYTHING, ask_to_evict, start_drain
from tests.support.witness import Witness

pytest_generate_tests = seed_batches
_BLOCKS = ("DisruptionBudget", "NodeUnreachable", "Job", "AwaitsOperator")
# Longer than our drain pauses between two tries.
_QUIET_SECONDS = 7


def left_on(cluster, drained):
    return [each for each in unfinished_pods(cluster) if each["spec"].get("nodeName") in drained]


def is_refused(cluster, pod):
    return is_terminating(pod) or ask_to_evict(cluster, pod, dryRun="All")[0] == 429


def drain_with_kubectl(cluster, drained):
    sandbox = cluster.sandbox
    flags = f"--kubeconfig={sandbox.kubeconfig}", f"--cache-dir={sandbox.folder / 'kubectl'}"
    kubectl = sandbox.programs / "kubectl", *flags, "drain"
    drains = {name: sandbox.processes.start(name, [*kubectl, name, *EVERYTHING]) for name in drained}
    try:
        cluster.wait(
            lambda: all(
                e.poll() is not None or "evicting" in cluster.log(name) for name, e in drains.items()
            ),
            "kubectl to begin",
        )
        await_rest(cluster, lambda: all(is_refused(cluster, each) for each in left_on(cluster, drained)))
    finally:
        for name in drained:
            sandbox.processes.stop(name)


def drain_ourselves(cluster, drained):
    """It waits for ever at a block, so it is stopped once it has long had a reason for each pod left."""
    process, since = start_drain(cluster, *drained, "--allow-pending", limits={"maxConcurrent": 20}), {}

    def is_stuck():
        left, log = left_on(cluster, drained), " ".join(cluster.log("apply").split())
        waiting = set(re.findall(r"Waiting: [^/ ]+/([^: ]+):", log))
        quiet = time.monotonic() - since.setdefault(len(log), time.monotonic()) > _QUIET_SECONDS
        return quiet and all(is_terminating(each) or each["metadata"]["name"] in waiting for each in left)

    await_rest(cluster, lambda: process.poll() is not None or is_stuck())
    process.terminate()
    cluster.finish_apply(process, code=None)


@pytest.mark.early
@pytest.mark.parametrize("drainer", [drain_with_kubectl, drain_ourselves], ids=["kubectl", "ours"])
def test_whatever_is_left_pending_or_blocked_was_named_and_what_was_certain_comes_true(
    cluster, seeds, drainer
):
    worlds = [drain_world(seed) for seed in seeds]
    troubles = [Troubles(seed, *world) for seed, world in zip(seeds, worlds, strict=True)]
    drained = [name for _, nodes in worlds for name in nodes]
    cluster.arrange(*(each for objects, _ in worlds for each in objects))
    cluster.await_scheduler()
    for each in troubles:
        each.bring_about(cluster)
    await_rest(cluster)
    is_ours, named, certain = drainer is drain_ourselves, set(), Counter()
    for name in drained:
        plan = json.loads(cluster.cli("drain", name, "--dry-run", "-o", "json").stdout)
        for each in plan["problems"] + plan.get("warnings", []) + ([] if is_ours else plan["withoutSurges"]):
            key = each["workload"]["name"], "Blocked" if each["reason"] in _BLOCKS else each["reason"]
            named.add(key)
            certain[key] += each["certain"]
    were_pending = {each["metadata"]["uid"] for each in cluster.pods() if "nodeName" not in each["spec"]}

    with Witness(cluster.sandbox) as witness:
        drainer(cluster, drained)

    pending = [
        e for e in cluster.pods() if "nodeName" not in e["spec"] and e["metadata"]["uid"] not in were_pending
    ]
    happened = Counter((controller_of(each), "NoFit") for each in pending)
    happened.update((controller_of(each), "Blocked") for each in left_on(cluster, drained))
    happened.update((name, "Blocked") for name in failed_jobs(cluster))
    came_true = happened + Counter((app, "Downtime") for app in witness.emptied)
    uncertain = {key for key in named - (+certain).keys() if key[1] in ("NoFit", "Blocked")}
    figures = {
        "clusters": len(worlds),
        "workloads left Pending": sum(reason == "NoFit" for _, reason in happened),
        "workloads blocked": sum(reason != "NoFit" for _, reason in happened),
        "of those not named": len(happened.keys() - named),
        "named as certain": len(+certain),
        "of those false": len(certain - came_true),
        "named as uncertain": len(uncertain),
        "of those true": len(uncertain & happened.keys()),
    }
    print(f"\nFIGURES {drainer.__name__} {json.dumps(figures)}")
    assert (happened.keys() - named, certain - came_true) == (set(), {})
    cluster.operators.clear()  # Its log is worth showing only for a failure.
