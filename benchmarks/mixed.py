"""A large cluster of mixed nodes and GPUs, packed by us and by first-fit-decreasing."""

import random
from collections import Counter

import numpy as np

from kube_rebalancer.cli.commands.drain import for_spare_nodes
from kube_rebalancer.cli.inputs import Inputs
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.model.snapshot import View
from kube_rebalancer.planning.drain.request import DrainRequest
from tests.support.builders import container, deployment, node, policy, taint
from tests.support.offline import NOW, expand, plan_of, snapshot_of

_GPU = "nvidia.com/gpu"
_POINTS, _LOAD = 90, 0.55
# Cores, GiB, GPUs and pods, each with its frequency.
_NODES = {
    (8, 32, 0, 110): 3,
    (16, 64, 0, 110): 4,
    (32, 64, 0, 110): 2,
    (32, 256, 0, 110): 1,
    (64, 256, 0, 110): 2,
    (48, 192, 4, 110): 2,
    (96, 768, 8, 110): 2,
}
_PODS = {
    (0.25, 1, 0, 1): 3,
    (0.5, 4, 0, 1): 3,
    (1, 2, 0, 1): 5,
    (2, 8, 0, 1): 4,
    (4, 16, 0, 1): 2,
    (7, 12, 0, 1): 1,
}
_GPU_PODS = {(4, 16, 1, 1): 4, (12, 48, 1, 1): 4, (16, 128, 2, 1): 2, (32, 128, 4, 1): 1}


def measure(seed: int, node_count: int = 300) -> Json:
    """Both keep each pod to its pool. Only we keep replicas apart, and leave the other pods in place."""
    rng, objects, by_ffd = random.Random(seed), list[Json](), 0
    kinds = rng.choices(list(_NODES), list(_NODES.values()), k=node_count)
    for title, pods in (("cpu", _PODS), ("gpu", _GPU_PODS)):
        capacity = np.array([each for each in kinds if bool(each[2]) == (title == "gpu")], float)
        built, sizes = _pool(title, capacity, pods, rng)
        objects += built
        by_ffd += _freed_by_ffd(capacity, sizes)
    spec = {
        "balance": {"mode": "Pack", "packPoints": _POINTS},
        "allow": ["Devices"],
        "limits": {"maxMoves": 10**5},
    }
    plan = plan_of(objects := expand(objects), steering=True, advise=False, **spec)
    inputs = Inputs(
        view=View(snapshot=snapshot_of(objects), taken_at=NOW),
        policy=parse_policy(policy(**spec)),
        policy_title="",
    )
    spare = for_spare_nodes(inputs, DrainRequest(node_names=(), node_selector=()), steering=False)
    return {
        "pods": sum(each["kind"] == "Pod" for each in objects),
        "first-fit-decreasing": by_ffd,
        "Pack": len(plan["packing"]["freed"]) + len(plan["packing"]["empty"]),
        "moves": plan["moveCount"],
        "drain --spare": len(spare.node_names),
    }


def _pool(
    title: str, capacity: np.ndarray, pods: dict[tuple[float, ...], int], rng: random.Random
) -> tuple[list[Json], np.ndarray]:
    """Each pod goes to the emptiest node, as under the default scheduler."""
    names, gpus = [f"{title}-{number:04}" for number in range(len(capacity))], title == "gpu"
    built = [
        node(
            name, f"{c:g}", f"{m:g}Gi", zone=f"z{n % 3}", offers={_GPU: f"{g:g}"}, taints=[taint(_GPU)] * gpus
        )
        for n, (name, (c, m, g, _)) in enumerate(zip(names, capacity, strict=True))
    ]
    used, sizes = np.zeros_like(capacity), []
    while (used.sum(0) <= _LOAD * capacity.sum(0)).all():
        (size,), on = rng.choices(list(pods), list(pods.values())), Counter[str]()
        for _ in range(rng.choice((1, 2, 3, 3, 6, 10))):
            after = (used + size) / np.maximum(capacity, 1)
            if (fits := (used + size <= capacity).all(1)).any():
                used[at := np.where(fits, after[:, :2].sum(1), np.inf).argmin()] += size
                on[names[at]] += 1
                sizes.append(size)
        asked = {"resources": {"requests": {_GPU: f"{size[2]:g}"}}} if gpus else {}
        app = container(f"{size[0]:g}", f"{size[1]:g}Gi", **asked)
        tolerations = [{"key": _GPU, "operator": "Exists"}] * gpus
        built.append(
            deployment(f"{title}-app-{len(built)}", on=on, containers=[app], tolerations=tolerations)
        )
    return built, np.array(sizes)


def _freed_by_ffd(capacity: np.ndarray, sizes: np.ndarray) -> int:
    """From scratch: the largest pod first, onto the largest node that has room."""
    whole = np.maximum(capacity.sum(0), 1)
    room = capacity[np.argsort(-(capacity / whole)[:, :3].sum(1), kind="stable")]
    room[:, :2] *= _POINTS / 100
    used = set()
    for size in sizes[np.argsort(-(sizes / whole).max(1), kind="stable")]:
        room[at := int((room >= size - 1e-9).all(1).argmax())] -= size
        used.add(at)
    assert room.min() > -1e-6
    return len(capacity) - len(used)
