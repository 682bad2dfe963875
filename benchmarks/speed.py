"""Planning for 1,000 nodes on the real control plane, beside descheduler and the bare download."""

import compileall
import json
import statistics
import time
from collections import defaultdict
from pathlib import Path

import kube_rebalancer
from benchmarks import cloning, descheduler, large
from benchmarks.meter import metered, typical
from kube_rebalancer.cluster.snapshot_reader import is_served
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.builders import policy
from tests.support.cluster import Cluster
from tests.support.commands import COMMAND

_NODES, _REPEATS = 1000, 5
_EMPTY_SHARES = (0.05, 0.15)


def measure(descheduler_binary: Path | None, seed: int) -> Json:
    # As pip does on installing. Under PYTHONDONTWRITEBYTECODE, a checkout is compiled anew at each start.
    compileall.compile_dir(kube_rebalancer.__path__[0], quiet=1)
    results = {}
    for share in _EMPTY_SHARES:
        with Sandbox() as sandbox:
            cluster = Cluster(sandbox)
            cloning.load(cluster, large.dealt_out(_NODES, pinned=False, empty_share=share, seed=seed))
            figures = planning(cluster, descheduler_binary, others=share == _EMPTY_SHARES[0])
            results[f"{share:.0%} of the nodes empty"] = figures
            print(figures, flush=True)
    return results


def planning(cluster: Cluster, descheduler_binary: Path | None, *, others: bool) -> Json:
    """In turns, so that all meet the same machine."""
    sandbox = cluster.sandbox
    (sandbox.folder / "policy.json").write_text(json.dumps(policy(limits={"maxMoves": 2000})))
    access = f"--kubeconfig={sandbox.kubeconfig}", "-o", "json"
    flags = *access, f"--policy={sandbox.folder / 'policy.json'}"
    commands = {
        "plan": (*COMMAND, "plan", *flags),
        "plan --no-advice": (*COMMAND, "plan", "--no-advice", *flags),
    }
    if descheduler_binary:
        commands["descheduler"] = *descheduler.one_pass(descheduler_binary, sandbox), "--dry-run"
    if others:
        commands["resilience"] = *COMMAND, "resilience", *access
    readings, downloads = defaultdict(list), []
    for _ in range(_REPEATS):
        downloads.append(_download(cluster))
        for title, command in commands.items():
            readings[title].append(metered(*command, cwd=sandbox.folder))
    if others:
        readings["maintain"] = [
            metered(*COMMAND, "maintain", "--all", "--dry-run", "--max-unavailable=10%", *flags)
        ]
    results = {title: typical(each) for title, each in readings.items()}
    results["the download"] = {"seconds": round(statistics.median(downloads), 2)}
    for title, (first, *_) in readings.items():
        for other in sorted(results.keys() & {"the download", "descheduler", "plan"} - {title}):
            results[title][f"over {other}"] = round(results[title]["seconds"] / results[other]["seconds"], 2)
        if title == "descheduler":
            results[title]["moves"] = first.log.count("Evicted pod in dry run mode")
        else:
            found = json.loads(first.output)
            results[title] |= {key: found[key] for key in ("moveCount", "imbalance") if key in found}
            results[title] |= {key: len(found[key]) for key in ("waves", "failures") if key in found}
    return results


def _download(cluster: Cluster) -> float:
    """Each list that `plan` reads, whole and as JSON, one after another. Nothing is decoded."""
    paths = [each.path() for each in kinds.PLANNING_KINDS if not each.custom or is_served(cluster.api, each)]
    started = time.monotonic()
    for path in paths:
        cluster.api.get_page(path, {}, None)
    return time.monotonic() - started
