"""What it costs to have every goal on, on 1,000 nodes."""

import json
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import large
from benchmarks.meter import metered, typical
from kube_rebalancer.model.base import Json
from tests.support.builders import merged, policy
from tests.support.commands import COMMAND
from tests.support.every_goal import ALL_ON, MODES, with_work_for_all
from tests.support.offline import NOW, as_list, expand

_NODES, _REPEATS = 1000, 5
_PENDING = ("12",) * 5


def measure() -> Json:
    """Each reads the file that a snapshot for its policy would be: only usage needs the pods' figures."""
    objects = with_work_for_all(
        expand(large.dealt_out(_NODES, pinned=False)), 0, share=0.002, pending=_PENDING
    )
    header = {"apiVersion": "kube-rebalancer.io/v1alpha1", "kind": "Snapshot", "formatVersion": 3}
    specs = {"default": {}, **{mode: {**ALL_ON, "balance": balance} for mode, balance in MODES.items()}}
    with tempfile.TemporaryDirectory() as folder:
        commands = {}
        for title, spec in specs.items():
            wanted = [each for each in objects if title == "usage" or each["kind"] != "PodMetrics"]
            items = [*wanted, policy(**merged(spec, {"limits": {"maxMoves": 2000}}))]
            path = Path(folder) / f"{title}.json"
            path.write_bytes(
                json.dumps({**header, "takenAt": NOW.isoformat()}).encode() + b"\n" + as_list(items)
            )
            commands[title] = (*COMMAND, "plan", "-f", path, "-o", "json")
        rounds = [{title: metered(*command) for title, command in commands.items()} for _ in range(_REPEATS)]
    figures = {title: typical([each[title] for each in rounds]) for title in specs}
    return {
        title: {
            **found,
            "ratio": round(found["seconds"] / figures["default"]["seconds"], 2),
            "moves": dict(Counter(each["reason"] for each in json.loads(rounds[0][title].output)["moves"])),
        }
        for title, found in figures.items()
    }
