"""What it costs, on 1,000 nodes, to have every goal on, hopeless Pending pods, or a wide drain."""

import json
import random
import tempfile
from collections import Counter
from pathlib import Path

from benchmarks import large
from benchmarks.meter import metered, typical
from kube_rebalancer.model.base import Json
from tests.support.builders import merged, pod, policy
from tests.support.commands import COMMAND, cli
from tests.support.every_goal import ALL_ON, MODES, UNSCHEDULABLE, with_work_for_all
from tests.support.offline import NOW, as_list, expand

_NODES, _REPEATS = 1000, 3
_PENDING = {"pending": ("8",) * 5, "nodeSelector": {"veteran": "true"}}
_HOPELESS_SIZES = ("15", "15500m", "16")


def measure(seed: int) -> Json:
    """Each reads the file that a snapshot for its policy would be: only usage needs the pods' figures."""
    plain = expand(large.dealt_out(_NODES, pinned=False, seed=seed))
    measured = with_work_for_all(plain, seed, share=0.002, **_PENDING)
    busy = [each for each in measured if each["kind"] != "PodMetrics"]
    status, names = {"phase": "Pending", "conditions": [UNSCHEDULABLE]}, _veterans(plain, seed)
    hopeless = [
        {
            **pod(f"needy{number}", _HOPELESS_SIZES[number % 3], nodeSelector={"veteran": "true"}),
            "status": status,
        }
        for number in range(1000)
    ]
    with tempfile.TemporaryDirectory() as folder:

        def command(verb: str, objects: list[Json], spec: Json) -> tuple[str | Path, ...]:
            items = [*objects, policy(**merged(spec, {"limits": {"maxMoves": 2000}}))]
            saved = json.loads(cli("snapshot", "-f", "-", stdin=as_list(items)).stdout)
            path = Path(tempfile.mkdtemp(dir=folder)) / "snapshot.json"
            path.write_text(json.dumps({**saved, "takenAt": NOW.isoformat()}))
            return *COMMAND, verb, "-f", path, "-o", "json"

        forecast = *command("drain", plain, {}), "--dry-run"
        comparisons = [
            {
                "the default policy": command("plan", busy, {}),
                "all goals": command("plan", busy, ALL_ON),
                "all goals, load: Both": command("plan", measured, {**ALL_ON, "balance": MODES["usage"]}),
                "all goals, Pack, steered": (
                    *command("plan", busy, {**ALL_ON, "balance": MODES["pack"]}),
                    "--steering",
                ),
            },
            {
                "makeRoom, none Pending": command("plan", plain, {"makeRoom": True}),
                "makeRoom, 1,000 Pending": command("plan", [*plain, *hopeless], {"makeRoom": True}),
            },
            {"drain one": (*forecast, names[0]), "drain a third": (*forecast, *names[: _NODES // 3])},
        ]
        return {title: each for commands in comparisons for title, each in _compared(commands).items()}


def _veterans(objects: list[Json], seed: int) -> list[str]:
    names = [
        e["metadata"]["name"] for e in objects if e["kind"] == "Node" and "veteran" in e["metadata"]["labels"]
    ]
    return random.Random(seed).sample(names, len(names))


def _compared(commands: dict[str, tuple[str | Path, ...]]) -> Json:
    """With the first, in turns."""
    rounds = [{title: metered(*command) for title, command in commands.items()} for _ in range(_REPEATS)]
    figures = {title: typical([each[title] for each in rounds]) for title in commands}
    first = next(iter(figures.values()))["seconds"]
    for title, found in figures.items():
        result = json.loads(rounds[0][title].output)
        found["ratio"], found["moves"] = round(found["seconds"] / first, 2), len(result["moves"])
        found["pending"] = dict(
            Counter("placed" if "node" in e else "left" for e in result.get("pending", ()))
        )
    return figures
