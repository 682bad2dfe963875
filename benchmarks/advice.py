"""What advice costs: the whole `plan` command with and without it, in turns, from a snapshot."""

import json
import tempfile
from pathlib import Path

from benchmarks import growth
from benchmarks.meter import metered, typical
from kube_rebalancer.cluster.client.api import Json
from tests.support.commands import COMMAND, cli
from tests.support.drained_platform import offline_objects, recorded_layouts
from tests.support.offline import as_list

_SHORT_REPEATS = 11
_LONG_REPEATS = 5
_NODES = 1000


def measure() -> Json:
    results = {}
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "snapshot.json"
        for number, layout in enumerate(recorded_layouts(), 1):
            cli("snapshot", path, "-f", "-", stdin=as_list(offline_objects(layout)))
            results[f"platform, layout {number}"] = _compare(path, _SHORT_REPEATS)
        for title, pinned in (("free to move", False), ("nothing can move", True)):
            growth.write_snapshot(path, _NODES, pinned=pinned)
            results[f"{_NODES} nodes, {title}"] = _compare(path, _LONG_REPEATS)
    return results


def _compare(snapshot: Path, repeats: int) -> Json:
    command = (*COMMAND, "plan", "-f", snapshot, "-o", "json")
    rounds = [(metered(*command), metered(*command, "--no-advice")) for _ in range(repeats)]
    advised, plain = (typical(list(readings))["seconds"] for readings in zip(*rounds, strict=True))
    plan = json.loads(rounds[0][0].output)
    return {
        "seconds with": advised,
        "seconds without": plain,
        "ratio": round(advised / plain, 2),
        "left": plan["imbalance"]["after"],
        "left with each advice": [each["imbalance"] for each in plan["advice"]],
    }
