"""Failed requests on real nodes, while each contender moves the same servers."""

import statistics
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path

from benchmarks import descheduler
from kube_rebalancer.cluster.watch.watch import Watch
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.replica_set import is_ready
from kube_rebalancer.moves.withdrawal import is_withdrawn
from tests.support.builders import merged
from tests.support.charts import enable_direct_steering, helm
from tests.support.commands import run
from tests.support.drainers import drain, guard
from tests.support.real.cluster import WITHDRAWING, RealCluster, server
from tests.support.real.sandbox import RealSandbox
from tests.support.real.traffic import Traffic

_LISTENS_AFTER = 4
_IDLE_SECONDS = 20
_SERVERS = {
    "one-exit": (1, "exit", {}),
    "one-graceful": (1, "graceful", {}),
    "one-ignore": (1, "ignore", {}),
    "one-no-probe": (1, "graceful", {"probe": False, "listens_after": _LISTENS_AFTER}),
    "three-exit": (3, "exit", {}),
    "three-graceful": (3, "graceful", {}),
    "three-ignore": (3, "ignore", {}),
    "three-pre-stop": (3, "graceful", {"pre_stop": 3}),
    "three-no-probe": (3, "graceful", {"probe": False, "listens_after": _LISTENS_AFTER}),
    "stateful": (3, "graceful", {"kind": "StatefulSet"}),
}
_POLICY = merged(WITHDRAWING, {"allow": ["StatefulSets"], "limits": {"cooldown": "0s"}})


def measure(rounds: int, descheduler_binary: Path | None) -> Json:
    helm()  # There is no route out once the nodes run.
    with RealSandbox() as sandbox:
        cluster = RealCluster(sandbox)
        cluster.install_operator()
        cluster.add(
            *(
                e
                for name, (count, mode, more) in _SERVERS.items()
                for e in server(name, count, mode, cpu="100m", **more)
            )
        )
        stops = _Stops(cluster)
        tallies: dict[str, Counter[str]] = {}

        def count(title: str, act: Callable[..., object], *arguments: object) -> None:
            tallies.setdefault(title, Counter()).update(_counted(cluster, act, *arguments))
            print(title, dict(tallies[title]), flush=True)

        count("idle", lambda _: time.sleep(_IDLE_SECONDS))
        for number in range(rounds):
            flags = ["--steering"] * (number % 2)
            count("kubectl drain", _kubectl_drain)
            if descheduler_binary:
                count("descheduler", _deschedule, descheduler_binary)
            count(" ".join(["drain", *flags]), _drain, flags)
            count("apply, undone", _apply_and_undo, flags)
            count(" ".join(["apply", *flags]), lambda each, flags=flags: each.apply(*flags, **_POLICY))
        for title, steered in (("guard", False), ("guard, steering", True)):
            flags = [enable_direct_steering(cluster)] if steered else []
            guard(cluster, sandbox.folder / f"guard-tls-{steered}", *flags, **_POLICY)
            for _ in range(rounds // 2):
                count(title, _kubectl_drain)
            sandbox.processes.stop("operator")
            cluster.kubectl(
                "delete", "rebalancepolicy/test", "validatingwebhookconfiguration/kube-rebalancer"
            )
        figures = {title: dict(sorted((+tally).items())) for title, tally in tallies.items()}
        return {**figures, "withdrawals": stops.figures()}


class _Stops:
    """How long each pod was out of its Services before it was told to stop, from the first time on."""

    def __init__(self, cluster: RealCluster) -> None:
        self._since: dict[str, float] = {}
        self._seconds: dict[str, tuple[str, float]] = {}
        self._watch = Watch(cluster.api, kinds.POD.path("default"), Json, on_change=self._see, on_list=list)

    def _see(self, pod: Json, _: bool) -> None:
        uid, now = pod["metadata"]["uid"], time.monotonic()
        if "deletionTimestamp" not in pod["metadata"] and is_withdrawn(pod):
            self._since.setdefault(uid, now)
        elif "deletionTimestamp" in pod["metadata"] and uid in self._since:
            self._seconds.setdefault(uid, (pod["metadata"]["labels"]["app"], now - self._since[uid]))

    def figures(self) -> Json:
        self._watch.stop()
        seconds = [each for _, each in self._seconds.values()]
        return {
            "median seconds": round(statistics.median(seconds), 1),
            "longest seconds": round(max(seconds), 1),
            "pods": dict(Counter(app for app, _ in self._seconds.values())),
        }


def _counted(cluster: RealCluster, act: Callable[..., object], *arguments: object) -> Counter[str]:
    cluster.await_settled()
    cluster.wait(lambda: cluster.age_of_newest_pod() > _LISTENS_AFTER + 3, "every server to listen")
    before, started = {each["metadata"]["uid"] for each in cluster.pods()}, time.monotonic()
    with Traffic(cluster, *_SERVERS) as traffic:
        done = act(cluster, *arguments)
        seconds = time.monotonic() - started
        cluster.await_settled()
        cluster.wait(lambda: cluster.age_of_newest_pod() > _LISTENS_AFTER + 3, "every server to listen")
    cluster.uncordon(cluster.sandbox.nodes)
    tally = Counter(
        moves=len(before - {each["metadata"]["uid"] for each in cluster.pods()}), seconds=round(seconds)
    )
    tally.update(done if isinstance(done, Counter) else ())
    for (name, kind), sent in traffic.sent.items():
        tally[f"{kind} sent"] += sent
        tally[f"{kind} failed"] += traffic.failed[name, kind]
        if traffic.failed[name, kind]:
            tally[f"{kind} failed: {name}"] += traffic.failed[name, kind]
    return tally


def _fullest(cluster: RealCluster) -> str:
    return cluster.layout().most_common(1)[0][0]


def _kubectl_drain(cluster: RealCluster) -> None:
    cluster.kubectl("drain", _fullest(cluster), "--timeout=300s")


def _drain(cluster: RealCluster, flags: list[str]) -> None:
    drain(cluster, _fullest(cluster), *flags, **_POLICY)


def _apply_and_undo(cluster: RealCluster, flags: list[str]) -> Counter[str]:
    """It is interrupted once its first replacements have served for a while."""
    before, spec = (
        cluster.pod_names(),
        merged(WITHDRAWING, {"strategy": "Surge", "limits": {"minOverlap": "5m"}}),
    )
    process = cluster.start_apply(None, "--ignore-cooldowns", *flags, **spec)
    cluster.wait(lambda: process.poll() is not None or cluster.pod_names() - before, "a replacement")
    cluster.wait(
        lambda: cluster.age_of_newest_pod() > _LISTENS_AFTER + 3 and all(map(is_ready, cluster.pods())),
        "all to serve",
    )
    process.terminate()
    return Counter(undone=len(cluster.finish_apply(process, code=None)["moves"]))


def _deschedule(cluster: RealCluster, binary: Path) -> None:
    run(*descheduler.one_pass(binary, cluster.sandbox), cwd=cluster.sandbox.folder)
