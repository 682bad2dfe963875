"""Large clusters: 30 pods and 3 Deployments a node, three zones, and 5% of nodes just returned."""

import random
from collections import Counter

from kube_rebalancer.model.base import Json
from tests.support.builders import apart, deployment, node, resource

_REPLICAS = 10
_SIZES = [
    ("100m", "256Mi"),
    ("100m", "600Mi"),
    ("250m", "512Mi"),
    ("250m", "1500Mi"),
    ("500m", "1Gi"),
    ("500m", "3Gi"),
]


def _nodes(count: int, empty_share: float, seed: int) -> tuple[list[Json], list[str]]:
    """All of them, and the names of those that are to be empty."""
    names = [f"node-{number:04}" for number in range(count)]
    returned = random.Random(count + seed).sample(names, int(count * empty_share))
    built = [
        node(
            name, "16", "64Gi", zone=f"z{number % 3}", labels={} if name in returned else {"veteran": "true"}
        )
        for number, name in enumerate(names)
    ]
    return built, returned


def _deployments(node_count: int, seed: int, *, pinned: bool) -> list[Json]:
    """A fifth have host anti-affinity. `pinned` keeps all of them off the returned nodes."""
    rng, built = random.Random(seed), []
    for number in range(3 * node_count):
        name = f"app-{number:05}"
        rules = {
            **({"affinity": apart(name)} if number % 5 == 0 else {}),
            **({"nodeSelector": {"veteran": "true"}} if pinned else {}),
        }
        built.append(
            deployment(
                name,
                *rng.choice(_SIZES),
                namespace=f"team-{number // 30:03}",
                own={"replicas": _REPLICAS},
                **rules,
            )
        )
    return built


def dealt_out(node_count: int, *, pinned: bool, empty_share: float = 0.05, seed: int = 0) -> list[Json]:
    """Without a scheduler: workloads are sorted by size and dealt round the other nodes, which ends even."""
    all_nodes, returned = _nodes(node_count, empty_share, seed)
    zones = [
        [each["metadata"]["name"] for each in all_nodes[zone::3] if each["metadata"]["name"] not in returned]
        for zone in range(3)
    ]
    turns = [0, 0, 0]
    workloads = sorted(
        _deployments(node_count, seed, pinned=pinned),
        key=lambda each: str(each["spec"]["template"]["spec"]["containers"]),
    )
    for number, workload in enumerate(workloads):
        workload["on"] = Counter()
        for replica in range(_REPLICAS):
            zone = (number + replica) % 3
            workload["on"][zones[zone][turns[zone] % len(zones[zone])]] += 1
            turns[zone] += 1
    namespaces = sorted({each["metadata"]["namespace"] for each in workloads})
    return [*(resource("v1", "Namespace", name) for name in namespaces), *all_nodes, *workloads]
