"""How planning from a snapshot grows from 500 nodes to 5,000."""

import json
import tempfile
from pathlib import Path

from benchmarks import large
from benchmarks.meter import metered, typical
from kube_rebalancer.cluster.api import Json
from tests.support.builders import policy
from tests.support.commands import COMMAND, cli
from tests.support.offline import as_list, expand

_REPEATS = 3


def write_snapshot(path: Path, node_count: int, *, pinned: bool) -> None:
    objects = [*expand(large.dealt_out(node_count, pinned=pinned)), policy(limits={"maxMoves": 2000})]
    cli("snapshot", path, "-f", "-", stdin=as_list(objects))


def measure() -> Json:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "snapshot.json"
        for title, pinned in (("free to move", False), ("nothing can move", True)):
            sizes = {}
            for node_count in (500, 5000):
                write_snapshot(path, node_count, pinned=pinned)
                readings = [metered(*COMMAND, "plan", "-f", path, "-o", "json") for _ in range(_REPEATS)]
                sizes[node_count] = {
                    **typical(readings),
                    "moves": json.loads(readings[0].output)["moveCount"],
                }
            ratios = {
                f"{key} ratio": round(sizes[5000][key] / sizes[500][key], 1) for key in ("seconds", "MiB")
            }
            results[title] = {**sizes, **ratios}
    return results
