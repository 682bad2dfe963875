"""A whole rolling upgrade of tests/scenarios/platform.yaml: each node is drained and returned, in turn."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from benchmarks import contest
from kube_rebalancer.model.base import Json
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.builders import policy
from tests.support.cluster import Cluster, load_scenario
from tests.support.drainers import EVERYTHING, await_guard_in_force, drain, install_guard
from tests.support.witness import Witness

_SCENARIO = load_scenario("platform")
_NODES = [name for step in _SCENARIO["steps"] for name in step.get("drain", ())]


def measure(rounds: int, descheduler_binary: Path | None) -> Json:
    contenders: dict[str, contest.Contender] = {
        "drain, apply": _ours,
        "both with --steering": partial(_ours, flags=("--steering",)),
        "kubectl drain under the guard, the operator": _guarded,
    }
    if descheduler_binary:
        contenders["kubectl drain, descheduler"] = partial(_theirs, descheduler_binary)
    results: dict[str, list[Json]] = defaultdict(list)
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        cluster.install_operator()
        for number in range(1, rounds + 1):
            for title, contender in contenders.items():
                cluster.play({**_SCENARIO, "steps": []})
                with Witness(sandbox) as witness:
                    figures = contest.judge(cluster, contender)
                spared = sorted(_able_to_surge() & set(witness.dipped))
                results[title].append({**figures, "dipped though able to surge": len(spared)})
                print(f"upgrade {number}, {title}: {results[title][-1]} {spared}", flush=True)
                cluster.wipe()
    return {title: contest.summary(each) for title, each in results.items()}


def _able_to_surge() -> set[str]:
    """From the scenario alone."""
    exclusive = {
        each["metadata"]["name"]
        for each in _SCENARIO["objects"]
        if each["kind"] == "PersistentVolumeClaim" and "ReadWriteOnce" in each["spec"]["accessModes"]
    }
    able = set()
    for spec in (each["spec"] for each in _SCENARIO["objects"] if each["kind"] == "Deployment"):
        strategy, volumes = spec.get("strategy", {}), spec["template"]["spec"].get("volumes", ())
        forbids = strategy.get("type") == "Recreate" or strategy.get("rollingUpdate", {}).get("maxSurge") == 0
        if not forbids and exclusive.isdisjoint(
            v.get("persistentVolumeClaim", {}).get("claimName") for v in volumes
        ):
            able.add(spec["template"]["metadata"]["labels"]["app"])
    return able


def _upgrade(
    cluster: Cluster, empty: Callable[[str], object], then: Callable[[], object]
) -> Callable[[], None]:
    def act() -> None:
        for name in _NODES:
            empty(name)
            cluster.await_settled()
            cluster.uncordon([name])
        then()

    return act


def _by_kubectl(cluster: Cluster, name: str) -> None:
    cluster.kubectl("drain", name, *EVERYTHING, "--timeout=300s")


def _ours(cluster: Cluster, flags: tuple[str, ...] = ()) -> Callable[[], None]:
    return _upgrade(
        cluster, lambda name: drain(cluster, name, *EVERYTHING, *flags), lambda: cluster.apply(*flags)
    )


def _guarded(cluster: Cluster) -> Callable[[], None]:
    cluster.operate(*install_guard(cluster, cluster.sandbox.folder / "tls"))
    cluster.add(policy(evacuate={"when": ["Eviction"]}, trigger={"settle": "1h"}))
    cluster.await_condition("Guarding", "Armed")
    await_guard_in_force(cluster)
    return _upgrade(cluster, partial(_by_kubectl, cluster), cluster.run_now)


def _theirs(binary: Path, cluster: Cluster) -> Callable[[], None]:
    return _upgrade(cluster, partial(_by_kubectl, cluster), contest.descheduler_passes(binary, cluster))
