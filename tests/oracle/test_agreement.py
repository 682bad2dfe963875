"""Asks our model, then lets the real kube-scheduler decide. They must agree every time."""

import itertools
import re
from collections import Counter

import msgspec
import pytest

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.cluster.snapshot_reader import read_view
from kube_rebalancer.model.kube.pod import ApiPod
from kube_rebalancer.sandbox.processes import poll_until
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.landing import forecast
from kube_rebalancer.scheduler.ledger import Ledger
from tests.oracle.world import World, prepare

PODS_PER_CLUSTER = 50


def verdict_on(cluster, path):
    """The pod once the scheduler has dealt with it, and its message if it found no node."""
    pod = {}

    def decided():
        pod.update(cluster.api.get(path))
        return bool(pod["status"].get("conditions"))

    assert poll_until(decided, 60), f"the scheduler did not decide on {path}"
    # What follows the first sentence is about preemption and resource claims.
    return pod, re.sub(
        r"(?<=\.) (no new claims|not found|preemption:).*",
        "",
        pod["status"]["conditions"][0].get("message", ""),
    )


@pytest.mark.timeout(3600)
@pytest.mark.api_server("--disable-admission-plugins=StorageObjectInUseProtection")
def test_the_model_agrees_with_the_real_scheduler(bare_cluster, pytestconfig):
    cluster, wanted = bare_cluster, pytestconfig.getoption("--oracle-pods")
    prepare(cluster)
    api = connect(Clock(), str(cluster.sandbox.kubeconfig))
    seen, wordings, disagreements = Counter(), set(), []
    for seed in itertools.islice(
        itertools.count(pytestconfig.getoption("--first-seed")), -(-wanted // PODS_PER_CLUSTER)
    ):
        world = World(cluster, seed)
        snapshot = read_view(api).snapshot
        ledger = Ledger(snapshot)
        for _ in range(PODS_PER_CLUSTER):
            (created,) = cluster.create([world.pod()])
            shape = ledger.shape(snapshot.interner.pod(msgspec.convert(created, ApiPod)))
            # Every scheduler that the sandbox can run, and that has two readings, has the faulty one.
            reading = shape.readings[0] if shape.readings else shape
            best, possible = (
                [ledger.table.names[node] for node in forecast(ledger, each).nodes]
                for each in (reading, shape)
            )
            assert not possible or (best and set(best) <= set(possible))
            expected = best or [filters.summary(ledger, reading)]
            path = cluster.path_of(created)
            pod, message = verdict_on(cluster, path)
            real = pod["spec"].get("nodeName") or message
            if real not in expected:
                spec = msgspec.json.encode(shape.sample.spec).decode()
                disagreements.append(f"seed {seed} {path}\n  ours: {expected}\n  real: {real}\n  {spec}")
            seen["unschedulable" if not best else "one best node" if len(best) == 1 else "tied"] += 1
            wordings.update(
                re.sub(r'^\d+ |"[^"]*"| \{.*', "", each)
                for each in message.partition(": ")[2].rstrip(".").split(", ")
            )
            if message:
                cluster.api.write("DELETE", path, {})
            else:
                ledger.put(snapshot.interner.pod(msgspec.convert(pod, ApiPod)))

    agreed = f"{seen.total() - len(disagreements)} of {seen.total()} agree"
    print(f"\n{api.server_version}: {agreed}; {dict(seen)}; {len(wordings - {''})} kinds of reason")
    if disagreements:
        pytest.fail("\n".join(disagreements), pytrace=False)
    # Agreement means little unless the clusters pose real choices and real refusals.
    assert seen["one best node"] > wanted / 3
    assert seen["unschedulable"] > wanted / 10
    assert len(wordings) > 15
