"""Seeded clusters, each as its objects and the settings for `plan_of`."""

import random
from collections import Counter

from tests.support.builders import apart, deployment, merged, mounting, node, resource, spread, taint
from tests.support.offline import expand
from tests.support.random_rules import NAMESPACES, Dice

_VOLUMES = (
    {"tmp": "/tmp"},
    {"thing": "/opt/thing"},
    {"db": "/var/lib/db"},
    {"thing": "/data", "tmp": "/tmp"},
)
_TRANSITS = (
    {"metadata": {"deletionTimestamp": "2029-12-31T23:59:50Z"}},
    {"spec": {"nodeName": ""}, "status": {"phase": "Pending", "conditions": [], "nominatedNodeName": "n0"}},
    {"status": {"nominatedNodeName": "n1"}},
)


def random_case(seed):
    """With every kind of scheduling rule."""
    dice = Dice(random.Random(seed))
    nodes = [dice.node(f"n{number}") for number in range(dice.rng.randint(3, 9))]
    objects = [
        resource("v1", "Namespace", name, metadata={"labels": labels}) for name, labels in NAMESPACES.items()
    ]
    for number in range(dice.rng.randint(3, 12)):
        on = Counter(dice.pick(dice.node_names[: len(nodes) // 2 + 1]) for _ in range(dice.rng.randint(1, 4)))
        namespace = dice.pick(["default", "default", "red"])
        workload = deployment(f"w{number}", on=on, namespace=namespace, **dice.pod_spec(rules=0.2))
        workload["spec"]["template"]["metadata"]["labels"] = {**dice.labels(), "name": f"w{number}"}
        workload["spec"]["selector"] = {"matchLabels": {"name": f"w{number}"}}
        objects.append(workload)
    settings = {
        "steering": dice.chance(0.4),
        "strategy": dice.pick(["Auto", "Auto", "Surge", "Evict"]),
        "balance": {
            "spreadReplicas": dice.chance(0.7),
            "repairRules": dice.chance(0.7),
            "tolerancePoints": dice.pick([3, 10]),
        },
        "allow": ["Downtime", "Devices"],
    }
    return expand([*nodes, *objects]), settings


def pinned_case(seed):
    """As a drain leaves it: with protected pods, and with pods on their way in or out."""
    rng = random.Random(seed)
    names = [f"n{number}" for number in range(rng.randint(3, 6))]
    kinds = [{}] * 12 + [
        {"labels": {"kubernetes.io/arch": "arm64"}},
        {"labels": {"karpenter.sh/nodepool": "general"}},
        {"taints": [taint("fallback", "PreferNoSchedule")]},
    ]
    nodes = [node(name, zone=f"z{rng.randrange(2)}", **rng.choice(kinds)) for name in names]
    objects = expand(
        [*nodes, *(_workload(rng, f"w{number}", names[:-1]) for number in range(2 * len(names)))]
    )
    for pod in rng.sample([each for each in objects if each["kind"] == "Pod"], 3):
        # Named so as to come before its siblings, or after them.
        name = pod["metadata"]["name"].replace("-", rng.choice(["--", "-z"]))
        objects.append(merged(merged(pod, rng.choice(_TRANSITS)), {"metadata": {"name": name}}))
    settings = {
        "steering": rng.random() < 0.3,
        "strategy": rng.choice(["Auto", "Auto", "Auto", "Surge", "Evict", "ScaleCycle"]),
        "allow": rng.choice([[], [], ["Downtime"], ["StatefulSets"]]),
        "protect": {"emptyDir": rng.choice(["Data", "Data", "All"])},
        "limits": {"maxMoves": rng.choice([1, 500, 500, 500, 500])},
    }
    return objects, settings


def lopsided_case(seed):
    """Pods that are heavy in one resource or the other, and returned nodes that tie."""
    rng = random.Random(seed)
    names = [f"n{number}" for number in range(rng.randint(4, 5))]
    sizes = [("100m", "1Gi"), ("750m", "256Mi"), ("250m", "512Mi")]
    workloads = [
        deployment(f"w{number}", *rng.choice(sizes), on=Counter(rng.choices(names[:-2], k=rng.randint(1, 2))))
        for number in range(2 * len(names))
    ]
    return expand([*map(node, names), *workloads]), {"steering": seed % 3 == 0}


def _workload(rng, name, nodes):
    cpu, memory = rng.choice(["100m", "250m", "400m", "600m"]), rng.choice(["256Mi", "512Mi", "1Gi"])
    traits = (
        mounting(cpu, **rng.choice(_VOLUMES)),
        {"priorityClassName": "system-cluster-critical"},
        {"kind": "StatefulSet"},
        {"own": {"strategy": {"type": "Recreate"}}},
        rng.choice([{"affinity": apart(name, weight=50)}, {"topologySpreadConstraints": spread(name)}]),
    )
    fields = {key: value for each in traits if rng.random() < 0.25 for key, value in each.items()}
    return deployment(name, cpu, memory, on=Counter(rng.choices(nodes, k=rng.randint(1, 3))), **fields)
