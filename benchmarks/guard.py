"""How long the guard takes to answer while the same process makes a plan for 1,000 nodes."""

import gc
import itertools
import json
import random
import ssl
import statistics
import time
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor

import urllib3

from benchmarks import cloning, large
from benchmarks.scale import pod_lists, resident
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.builders import policy
from tests.support.cluster import Cluster
from tests.support.drainers import install_guard

_PLANS = 8
_NODES_DRAINED = 4
_SECONDS_APART = 0.02  # kubectl's own limit is 50 requests a second.


def measure() -> Json:
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        cluster.install_operator()
        cloning.load(cluster, large.dealt_out(1000, pinned=False))
        # The stand-in kubelet shares this process, and its pauses must not count as the guard's.
        gc.disable()
        try:
            return _answering(cluster)
        finally:
            gc.enable()


def _answering(cluster: Cluster) -> Json:
    """The requests go straight to /evict, so that no pod is evicted and no time is the API server's."""
    folder = cluster.sandbox.folder / "guard-tls"
    flags = install_guard(cluster, folder)
    operator = cluster.operate(*flags)
    cluster.add(policy("guard", evacuate={"when": ["Eviction"]}, trigger={"settle": "1h"}))
    cluster.add(policy("preview", {"dry-run": "true"}, limits={"maxMoves": 2000}))
    cluster.wait(
        lambda: all("plan" in cluster.status(name) for name in ("guard", "preview")), "the plans", 300
    )
    cluster.await_condition("Guarding", "Armed", "guard")
    url = f"https://{flags[0].partition('=')[2]}/evict"
    # One context for all connections, or making each would take longer than the answers.
    context = urllib3.util.create_urllib3_context(cert_reqs=ssl.CERT_NONE)
    http = urllib3.PoolManager(ssl_context=context, cert_reqs=ssl.CERT_NONE, maxsize=32)
    urllib3.disable_warnings()
    nodes, seconds = (f"node-{number:04}" for number in itertools.count()), defaultdict(list)

    def ask(pod: Json) -> None:
        body, started = _review(pod), time.monotonic()
        allowed = http.request("POST", url, body=body).json()["response"]["allowed"]
        seconds["let through" if allowed else "held"].append(time.monotonic() - started)

    for number in range(_PLANS):
        drained, other = list(itertools.islice(nodes, _NODES_DRAINED)), next(nodes)
        pods = [pod for name in (*drained, other) for pod in _pods_on(cluster, name)]
        random.Random(number).shuffle(pods)  # A quick plan would end before the last node had its turn.
        cluster.wait(
            lambda: cluster.condition("Progressing", "guard")["reason"] != "Draining", "the drain", 300
        )
        planned = cluster.metric("planning_seconds_count")
        lists = pod_lists(cluster)
        cluster.annotate({"run": str(number)}, "preview")
        cluster.wait(lambda lists=lists: pod_lists(cluster) > lists, "the plan to begin", 300)
        cluster.cordon(drained)
        with ThreadPoolExecutor(32) as pool:
            for pod in _while_planning(cluster, planned, pods):
                pool.submit(ask, pod)
                time.sleep(_SECONDS_APART)
        cluster.uncordon(drained)
        cluster.wait(
            lambda: cluster.metric("guard_held_pods") == cluster.metric("moves_in_flight") == 0, "rest", 300
        )
    every = [each for group in seconds.values() for each in group]
    figures = {title: _spread(group) for title, group in {"all": every, **seconds}.items()}
    return {**figures, "MiB": resident(operator.pid), "peak MiB": resident(operator.pid, "VmHWM")}


def _pods_on(cluster: Cluster, node: str) -> list[Json]:
    return cluster.api.items(kinds.POD.path(), fieldSelector=f"spec.nodeName={node}")


def _while_planning(cluster: Cluster, planned: float, pods: list[Json]) -> Iterator[Json]:
    for count, pod in enumerate(itertools.cycle(pods)):
        if count % 10 == 0 and cluster.metric("planning_seconds_count") != planned:
            return
        yield pod


def _review(pod: Json) -> str:
    name = {key: pod["metadata"][key] for key in ("name", "namespace")}
    request = {
        "uid": "1",
        "operation": "CREATE",
        "subResource": "eviction",
        **name,
        "object": {"metadata": name},
    }
    return json.dumps({"request": request})


def _spread(seconds: list[float]) -> Json:
    milliseconds = [1000 * each for each in seconds]
    return {
        "answers": len(seconds),
        "median ms": round(statistics.median(milliseconds), 1),
        "99th percentile ms": round(statistics.quantiles(milliseconds, n=100, method="inclusive")[98], 1),
        "slowest ms": round(max(milliseconds), 1),
        "percent under 50 ms": round(100 * sum(each < 50 for each in milliseconds) / len(seconds), 1),
    }
