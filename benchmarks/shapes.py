"""Other clusters of a scenario's shape: same nodes, steps and load, with the workloads drawn anew."""

import random

from kube_rebalancer.cluster.client.api import Json
from kube_rebalancer.model.values.quantity import parse_milli
from tests.support.builders import ZONE, apart, budget, deployment, spread
from tests.support.cluster import load_scenario


def reseeded(name: str, seed: int) -> Json:
    """Seed 0 is the file itself. Others draw size, count, rules and budget independently from it."""
    scenario: Json = load_scenario(name)
    if seed == 0:
        return scenario
    rng = random.Random(f"{name}/{seed}")
    models = [each["spec"] for each in scenario["objects"] if each["kind"] == "Deployment"]
    budget_share = sum(each["kind"] == "PodDisruptionBudget" for each in scenario["objects"]) / len(models)
    single_share = sum(each["replicas"] == 1 for each in models) / len(models)
    objects = [each for each in scenario["objects"] if each["kind"] == "Node"]
    cpu_left = sum(each["replicas"] * parse_milli(_requests(each)["cpu"]) for each in models)
    smallest = min(parse_milli(_requests(each)["cpu"]) for each in models)
    while cpu_left >= smallest:
        app, size, replicas = (
            f"app-{len(objects):03}",
            _requests(rng.choice(models)),
            rng.choice(models)["replicas"],
        )
        if (cpu := replicas * parse_milli(size["cpu"])) > cpu_left:
            continue
        cpu_left -= cpu
        rules = rng.choice(models)["template"]["spec"]
        pod_spec: Json = {"affinity": apart(app)} if "affinity" in rules else {}
        if "topologySpreadConstraints" in rules:
            pod_spec["topologySpreadConstraints"] = spread(app, ZONE)
        objects.append(deployment(app, size["cpu"], size["memory"], own={"replicas": replicas}, **pod_spec))
        if replicas > 1 and rng.random() < budget_share / (1 - single_share):
            objects.append(budget(app, maxUnavailable=1))
    return {**scenario, "objects": objects}


def _requests(spec: Json) -> Json:
    return dict(spec["template"]["spec"]["containers"][0]["resources"]["requests"])
