"""`resilience` against really deleting a node or a zone."""

import json
import random
from collections import Counter

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.replica_set import is_ready
from tests.oracle.drain_worlds import drain_world
from tests.oracle.rest import app_of, await_rest, seed_batches
from tests.support.builders import ZONE

pytest_generate_tests = seed_batches


def loss_in(seed, objects):
    """Its domain and name, and its nodes."""
    nodes = [each["metadata"] for each in objects if each["kind"] == "Node"]
    chosen = random.Random(seed).choice(nodes)
    if seed % 2:
        return ("Node", chosen["name"]), [chosen["name"]]
    zone = chosen["labels"][ZONE]
    return ("Zone", zone), [each["name"] for each in nodes if each["labels"][ZONE] == zone]


@pytest.mark.early
def test_whatever_goes_down_or_stays_pending_was_named_and_what_was_certain_comes_true(cluster, seeds):
    worlds = [drain_world(seed, zonal_volumes=True)[0] for seed in seeds]
    losses = dict(map(loss_in, seeds, worlds))
    cluster.arrange(*(each for objects in worlds for each in objects))
    cluster.await_scheduler()
    failures = json.loads(cluster.cli("resilience", "-o", "json").stdout)["failures"]
    failures = [each for each in failures if (each["domain"], each["name"]) in losses]
    named = [pod for each in failures for pod in each["pending"]]
    certain = Counter(each["workload"]["name"] for each in named if each["certain"])
    uncertain = {each["workload"]["name"] for each in named} - certain.keys()

    lost, before = {name for nodes in losses.values() for name in nodes}, cluster.pods()
    for name in lost:
        cluster.api.write("DELETE", kinds.NODE.path(name=name), {})
    # As the pod garbage collector does, which the sandbox does not run.
    for metadata in (each["metadata"] for each in before if each["spec"]["nodeName"] in lost):
        path = kinds.POD.path(metadata["namespace"], metadata["name"])
        cluster.api.write("DELETE", path, {"gracePeriodSeconds": 0})
    await_rest(cluster)

    old, after = {each["metadata"]["uid"] for each in before}, cluster.pods()
    down = set(map(app_of, before)) - {
        app_of(e) for e in after if e["metadata"]["uid"] in old and is_ready(e)
    }
    pending = Counter(app_of(each) for each in after if "nodeName" not in each["spec"])
    figures = {
        "clusters": len(worlds),
        "workloads down": len(down),
        "workloads left Pending": len(pending),
        "of those not named": len(pending.keys() - certain.keys() - uncertain),
        "named as certain": len(certain),
        "of those false": len(certain - pending),
        "named as uncertain": len(uncertain),
        "of those true": len(uncertain & pending.keys()),
    }
    print(f"\nFIGURES resilience {json.dumps(figures)}")
    assert {workload["name"] for each in failures for workload in each["down"]} == down
    assert (pending.keys() - certain.keys() - uncertain, certain - pending) == (set(), {})
