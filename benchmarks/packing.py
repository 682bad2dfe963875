"""Packing against an integer program, and against descheduler's HighNodeUtilization."""

import time
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import descheduler
from benchmarks.contest import after_the_drain, summary
from benchmarks.shapes import reseeded
from benchmarks.solver import fewest_nodes
from kube_rebalancer.model.base import Json
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.builders import BIN_PACKING
from tests.support.cluster import Cluster
from tests.support.commands import run
from tests.support.witness import Witness

_POINTS = 90
_DESCHEDULER_PASSES = 5


def measure(seeds: range, solver_seconds: float, binary: Path | None) -> Json:
    """descheduler gets the bin-packing scheduler that it asks for, and two thresholds. It has no ceiling."""
    contenders: dict[str, tuple[Json | None, Callable[[Cluster], object]]] = {
        f"steered, up to {points}": (None, partial(_pack, points)) for points in (_POINTS, 100)
    }
    for below in (60, 70) if binary else ():
        contenders[f"descheduler, below {below}"] = BIN_PACKING, partial(_compact, binary, below)
    rounds: dict[str, list[Json]] = defaultdict(list)
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        cluster.install_operator()
        for seed in seeds:
            start = after_the_drain(cluster, reseeded("rolling-upgrade", seed))
            for title, (profile, act) in contenders.items():
                cluster.wipe()
                cluster.arrange(*start, profile=profile)
                rounds[title].append(_judged(cluster, act, sum(each["kind"] == "Node" for each in start)))
            cluster.wipe()
            rounds["solver"].append(fewest_nodes(start, _POINTS, seconds=solver_seconds)._asdict())
            print(seed, {title: each[-1] for title, each in rounds.items()}, flush=True)
    return {"solver": rounds.pop("solver"), **{title: summary(each) for title, each in rounds.items()}}


def _pack(points: int, cluster: Cluster) -> None:
    cluster.apply("--steering", balance={"mode": "Pack", "packPoints": points})


def _compact(binary: Path, below: int, cluster: Cluster) -> None:
    for _ in range(_DESCHEDULER_PASSES):
        run(*descheduler.one_pass(binary, cluster.sandbox, pack_below=below), cwd=cluster.sandbox.folder)
        cluster.await_settled()


def _judged(cluster: Cluster, act: Callable[[Cluster], object], nodes: int) -> Json:
    cluster.await_scheduler()
    with Witness(cluster.sandbox) as witness:
        started = time.monotonic()
        act(cluster)
        cluster.await_settled()
    seconds, layout = time.monotonic() - started, cluster.layout()
    return {
        "empty": nodes - len(layout.keys() - {None}),
        "replaced": len(witness.removed),
        "wasted": witness.wasted,
        "dipped": len(witness.dipped),
        "fullest": max(max(each["before"].values()) for each in cluster.plan()["nodes"]),
        "pending": layout[None],
        "seconds": round(seconds, 1),
    }
