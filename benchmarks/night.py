"""Patch night: `maintain` beside a loop of our drain, and a loop of kubectl's with descheduler."""

import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path

from benchmarks import contest
from benchmarks.shapes import reseeded
from kube_rebalancer.model.base import Json
from kube_rebalancer.moves.replica_set import is_ready
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.cluster import Cluster, load_scenario
from tests.support.commands import run
from tests.support.drainers import EVERYTHING, drain
from tests.support.nights import Night
from tests.support.witness import Witness

_REBOOT_SECONDS = 2
_POD_START_SECONDS = 0.5

Act = Callable[[Night], int]
"""Gives the number of waves."""


def measure(seeds: range, rounds: int, descheduler_binary: Path | None) -> Json:
    steered, plain = partial(_maintain, flags=["--steering"]), _maintain
    everyone: dict[str, Act] = {"maintain --steering": steered, "maintain": plain, "drain, apply": _our_loop}
    if descheduler_binary:
        everyone["kubectl drain, descheduler"] = partial(_kubectl_loop, descheduler_binary)
    wide = {"maintain --max-unavailable 10": partial(_maintain, flags=["--max-unavailable=10"])}
    nights = [
        *(
            ("rolling-upgrade", reseeded("rolling-upgrade", seed), {"maintain --steering": steered})
            for seed in seeds
        ),
        *[("platform", load_scenario("platform"), everyone)] * rounds,
        ("zone-returns", reseeded("zone-returns", seeds[0]), wide),
    ]
    results: dict[str, list[Json]] = defaultdict(list)
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        for name, scenario, contenders in nights:
            for title, act in contenders.items():
                cluster.play({**scenario, "steps": []})
                results[f"{name}: {title}"].append(figures := _judged(cluster, act))
                print(f"{name}, {title}: {figures}", flush=True)
                cluster.wipe()
    return dict(results)


def _judged(cluster: Cluster, act: Act) -> Json:
    cluster.kubelet.start_delay = _POD_START_SECONDS
    pods = [e for e in cluster.pods() if e["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet"]
    with Witness(cluster.sandbox) as witness:
        started = time.monotonic()
        waves = act(Night(cluster, _REBOOT_SECONDS))
        cluster.await_settled()
        seconds = time.monotonic() - started
    return {
        "waves": waves,
        "pods": len(pods),
        "moves": len(witness.removed),
        "for each pod": round(len(witness.removed) / len(pods), 3),
        "dipped": len(witness.dipped),
        "seconds down": round(sum(witness.seconds_down.values()), 1),
        "left": round(witness.imbalance(), 1),
        "seconds": round(seconds),
    }


def _maintain(night: Night, flags: Sequence[str] = ()) -> int:
    return len(night.run("--all", *EVERYTHING, *flags).result["waves"])


def _loop(night: Night, empty: Callable[[str], object]) -> int:
    cluster = night.cluster
    for name in (names := sorted(night.nodes())):
        empty(name)
        run(night.reboot, env={"NODE": name})
        cluster.wait(lambda name=name: is_ready(night.nodes()[name]), "its return")
        cluster.uncordon([name])
        cluster.await_settled()
    return len(names)


def _our_loop(night: Night) -> int:
    waves = _loop(night, lambda name: drain(night.cluster, name, *EVERYTHING))
    night.cluster.apply()
    return waves


def _kubectl_loop(binary: Path, night: Night) -> int:
    waves = _loop(night, lambda name: night.cluster.kubectl("drain", name, *EVERYTHING, "--timeout=300s"))
    contest.descheduler_passes(binary, night.cluster)()
    return waves
