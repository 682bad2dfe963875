"""Every contender starts from the same pods on the same nodes, and is judged by the witness."""

import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Collection
from functools import partial
from pathlib import Path

from benchmarks import descheduler
from benchmarks.shapes import reseeded
from kube_rebalancer.cluster.client.api import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.builders import policy
from tests.support.charts import enable_direct_steering
from tests.support.cluster import Cluster
from tests.support.commands import run
from tests.support.webhooks import enable_steering
from tests.support.witness import Witness

SCENARIOS = ("rolling-upgrade", "zone-returns")
_POD_START_SECONDS = 0.5
_DESCHEDULER_PASSES = 5

Contender = Callable[[Cluster], Callable[[], None]]
"""Gets ready, and returns what is to be timed."""


def operator(cluster: Cluster, *, steering: str = "", **spec: Json) -> Callable[[], None]:
    if steering == "webhook":
        cluster.operate(*enable_steering(cluster, cluster.sandbox.folder / "tls"))
    else:
        cluster.operate(*([enable_direct_steering(cluster)] if steering else []))
    cluster.wait(lambda: cluster.metric("leader") == 1, "the operator")

    def act() -> None:
        cluster.add(policy(**spec))
        cluster.await_run(seconds=300)

    return act


def _scale_script(cluster: Cluster) -> Callable[[], None]:
    replicas = cluster.replicas()

    def act() -> None:
        for counts in (dict.fromkeys(replicas, 1), replicas):
            for name, count in counts.items():
                cluster.patch(kinds.DEPLOYMENT.path("default", name), {"spec": {"replicas": count}})
            cluster.await_settled()

    return act


def descheduler_passes(binary: Path, cluster: Cluster, *, local_storage: bool = False) -> Callable[[], None]:
    def act() -> None:
        for _ in range(_DESCHEDULER_PASSES):
            command = descheduler.one_pass(binary, cluster.sandbox, local_storage=local_storage)
            run(*command, cwd=cluster.sandbox.folder)
            cluster.await_settled()

    return act


def measure(seeds: range, descheduler_binary: Path | None) -> Json:
    contenders: dict[str, Contender] = {
        "default": operator,
        "webhook steering": partial(operator, steering="webhook"),
        "direct steering": partial(operator, steering="direct"),
        "balance only": partial(operator, balance={"spreadReplicas": False, "repairRules": False}),
        **({"descheduler": partial(descheduler_passes, descheduler_binary)} if descheduler_binary else {}),
        "scale script": _scale_script,
    }
    rounds: dict[str, dict[str, list[Json]]] = {name: defaultdict(list) for name in SCENARIOS}
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        cluster.install_operator()
        for name in SCENARIOS:
            for seed in seeds:
                start = after_the_drain(cluster, reseeded(name, seed))
                for title, contender in contenders.items():
                    if not cluster.pods():
                        cluster.arrange(*start)
                    rounds[name][title].append(judge(cluster, contender))
                    print(f"{name}, seed {seed}, {title}: {rounds[name][title][-1]}", flush=True)
                    cluster.wipe()
    return {
        name: {title: summary(each) for title, each in results.items()} for name, results in rounds.items()
    }


def after_the_drain(cluster: Cluster, scenario: Json) -> list[Json]:
    cluster.play(scenario)
    layouts: dict[str, Counter[str]] = defaultdict(Counter)
    for pod in cluster.pods():
        layouts[pod["metadata"]["labels"]["app"]][pod["spec"]["nodeName"]] += 1
    return [
        {**each, "on": layouts[each["metadata"]["name"]]} if each["kind"] == "Deployment" else each
        for each in scenario["objects"]
    ]


def judge(cluster: Cluster, contender: Contender, *, holding_data: Collection[str] = ()) -> Json:
    act = contender(cluster)
    cluster.kubelet.start_delay = _POD_START_SECONDS
    with Witness(cluster.sandbox) as witness:
        before, started = witness.imbalance(), time.monotonic()
        act()
        cluster.await_settled()
        seconds = time.monotonic() - started
    lost = {"data lost": sum(app in holding_data for app, _ in witness.removed)} if holding_data else {}
    return {
        "before": round(before, 1),
        "left": round(witness.imbalance(), 1),
        "replaced": len(witness.removed),
        "wasted": witness.wasted,
        "dipped": len(witness.dipped),
        "emptied": len(witness.emptied),
        **lost,
        "seconds": round(seconds, 1),
    }


def summary(rounds: list[Json]) -> Json:
    columns = {key: [each[key] for each in rounds] for key in rounds[0]}
    spans = {
        key: {"median": statistics.median(values), "least": min(values), "most": max(values)}
        for key, values in columns.items()
    }
    return {
        **spans,
        "wasted percent": round(100 * sum(columns["wasted"]) / max(sum(columns["replaced"]), 1), 1),
    }
