"""Scenarios played on paper: our model of the scheduler places the pods, and a seed breaks its ties."""

import random
from collections import Counter

from msgspec.structs import replace

from benchmarks.shapes import reseeded
from kube_rebalancer.scheduler.landing import forecast
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.offline import changed, expand, snapshot_of


def drained(name, seed):
    """The scenario's objects, each Deployment with the nodes that it is `on` afterwards."""
    scenario, rng = reseeded(name, seed), random.Random(seed)
    objects = [each for each in scenario["objects"] if each["kind"] != "PodDisruptionBudget"]
    unplaced = [
        {**each, "on": {"": each["spec"]["replicas"]}} if each["kind"] == "Deployment" else each
        for each in objects
    ]
    nodes = {}
    for cordoned in [[], *(step["drain"] for step in scenario["steps"] if "drain" in step)]:
        _place(expand(unplaced), nodes, cordoned, rng)
    layouts = {}
    for pod, node in sorted(nodes.items()):
        layouts.setdefault(pod.rpartition("-")[0], Counter())[node] += 1
    return [
        {**each, "on": layouts[each["metadata"]["name"]]} if each["kind"] == "Deployment" else each
        for each in objects
    ]


def _place(objects, nodes, cordoned, rng):
    for name in cordoned:
        objects = changed(objects, "Node", name, spec={"unschedulable": True})
    ledger, waiting = Ledger(snapshot_of(objects)), []
    for pod in ledger.snapshot.pods.values():
        if pod.name in nodes and nodes[pod.name] not in cordoned:
            ledger.put(replace(pod, node=nodes[pod.name]))
        else:
            waiting.append(pod)
    for pod in waiting:
        nodes[pod.name] = ledger.table.names[rng.choice(forecast(ledger, ledger.shape(pod)).nodes)]
        ledger.put(replace(pod, node=nodes[pod.name]))
