"""What it costs to have every goal on, on 1,000 nodes."""

import json
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import large
from benchmarks.meter import metered, typical
from kube_rebalancer.model.base import Json
from tests.support.builders import merged, policy
from tests.support.commands import COMMAND, cli
from tests.support.every_goal import ALL_ON, MODES, with_work_for_all
from tests.support.offline import NOW, as_list, expand

_NODES, _REPEATS = 1000, 5
_PENDING = {"pending": ("8",) * 5, "nodeSelector": {"veteran": "true"}}


def measure() -> Json:
    """Each reads the file that a snapshot for its policy would be: only usage needs the pods' figures."""
    objects = with_work_for_all(expand(large.dealt_out(_NODES, pinned=False)), 0, share=0.002, **_PENDING)
    specs = {"default": {}, "requests": ALL_ON}
    specs |= {mode: {**ALL_ON, "balance": balance} for mode, balance in MODES.items()}
    with tempfile.TemporaryDirectory() as folder:
        commands = {}
        for title, spec in specs.items():
            wanted = [each for each in objects if title == "usage" or each["kind"] != "PodMetrics"]
            items = [*wanted, policy(**merged(spec, {"limits": {"maxMoves": 2000}}))]
            path = Path(folder) / f"{title}.json"
            saved = json.loads(cli("snapshot", "-f", "-", stdin=as_list(items)).stdout)
            path.write_text(json.dumps({**saved, "takenAt": NOW.isoformat()}))
            commands[title] = (*COMMAND, "plan", "-f", path, "-o", "json")
            commands[f"{title}, steered"] = (*commands[title], "--steering")
        rounds = [{title: metered(*command) for title, command in commands.items()} for _ in range(_REPEATS)]
    figures = {title: typical([each[title] for each in rounds]) for title in commands}
    return {
        title: {
            **found,
            "ratio": round(
                found["seconds"] / figures["default" + "".join(title.partition(",")[1:])]["seconds"], 2
            ),
            "moves": dict(Counter(each["reason"] for each in json.loads(rounds[0][title].output)["moves"])),
        }
        for title, found in figures.items()
    }
