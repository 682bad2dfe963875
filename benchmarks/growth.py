"""How planning from a snapshot grows from 500 nodes to 5,000, and what steering adds to it."""

import json
import tempfile
from pathlib import Path

from benchmarks import large
from benchmarks.meter import metered, typical
from kube_rebalancer.cluster.client.api import Json
from tests.support.builders import policy
from tests.support.commands import COMMAND, cli
from tests.support.offline import as_list, expand

_REPEATS = 3
_STEERED_NODES = 1000


def write_snapshot(path: Path, node_count: int, *, pinned: bool, seed: int = 0) -> None:
    objects = [
        *expand(large.dealt_out(node_count, pinned=pinned, seed=seed)),
        policy(limits={"maxMoves": 2000}),
    ]
    cli("snapshot", path, "-f", "-", stdin=as_list(objects))


def measure(seed: int) -> Json:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "snapshot.json"
        for title, pinned in (("free to move", False), ("nothing can move", True)):
            sizes = {}
            for node_count in (500, 5000):
                write_snapshot(path, node_count, pinned=pinned, seed=seed)
                readings = [metered(*COMMAND, "plan", "-f", path, "-o", "json") for _ in range(_REPEATS)]
                sizes[node_count] = {
                    **typical(readings),
                    "moves": json.loads(readings[0].output)["moveCount"],
                }
            ratios = {
                f"{key} ratio": round(sizes[5000][key] / sizes[500][key], 1) for key in ("seconds", "MiB")
            }
            write_snapshot(path, _STEERED_NODES, pinned=pinned, seed=seed)
            results[title] = {**sizes, **ratios, f"steered, {_STEERED_NODES} nodes": _cost_of_steering(path)}
    return results


def _cost_of_steering(snapshot: Path) -> Json:
    """With no advice, which would try steering in the unsteered plan."""
    command = (*COMMAND, "plan", "-f", snapshot, "-o", "json", "--no-advice")
    rounds = [(metered(*command, "--steering"), metered(*command)) for _ in range(_REPEATS)]
    steered, plain = (typical(list(readings))["seconds"] for readings in zip(*rounds, strict=True))
    return {"seconds": steered, "seconds unsteered": plain, "ratio": round(steered / plain, 2)}
