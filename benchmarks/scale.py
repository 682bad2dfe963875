"""1,000 nodes and 30,000 pods on the real control plane: planning, idling, and steering."""

import compileall
import json
import re
import time
from collections import Counter, defaultdict
from collections.abc import Callable
from datetime import datetime
from itertools import pairwise
from pathlib import Path

import kube_rebalancer
from benchmarks import cloning, descheduler, large
from benchmarks.meter import metered, typical
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.builders import policy
from tests.support.cluster import LEASE, Cluster
from tests.support.commands import COMMAND
from tests.support.webhooks import enable_steering
from tests.support.witness import Witness

_NODES = 1000
_REPEATS = 5
_IDLE_SECONDS = 45
_SETTLE_SECONDS = 3
_STEERED_MOVES = 200


def measure(descheduler_binary: Path | None) -> Json:
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        cluster.install_operator()
        cloning.load(cluster, large.dealt_out(_NODES, pinned=False))
        figures = {"planning": planning(cluster, descheduler_binary), **operating(cluster)}
        return {**figures, "steered directly": steering_directly(cluster)}


def planning(cluster: Cluster, descheduler_binary: Path | None) -> Json:
    """In turns, so that both meet the same machine."""
    sandbox = cluster.sandbox
    (sandbox.folder / "policy.json").write_text(json.dumps(policy(limits={"maxMoves": 2000})))
    # As pip does on installing. Under PYTHONDONTWRITEBYTECODE, a checkout is compiled anew at each start.
    compileall.compile_dir(kube_rebalancer.__path__[0], quiet=1)
    flags = [f"--kubeconfig={sandbox.kubeconfig}", f"--policy={sandbox.folder / 'policy.json'}", "-o", "json"]
    commands = {
        "plan": (*COMMAND, "plan", *flags),
        "plan --no-advice": (*COMMAND, "plan", "--no-advice", *flags),
    }
    resilience, losses = (*COMMAND, "resilience", flags[0], "-o", "json"), []
    ours, theirs = defaultdict(list), []
    for _ in range(_REPEATS):
        for title, command in commands.items():
            ours[title].append(metered(*command))
        losses.append(metered(*resilience))
        if descheduler_binary:
            theirs.append(
                metered(*descheduler.one_pass(descheduler_binary, sandbox), "--dry-run", cwd=sandbox.folder)
            )
    results = {}
    for title, readings in ours.items():
        plan = json.loads(readings[0].output)
        results[title] = {**typical(readings), "moves": plan["moveCount"], **plan["imbalance"]}
        if theirs:
            results[title]["time ratio"] = round(results[title]["seconds"] / typical(theirs)["seconds"], 2)
    night = metered(*COMMAND, "maintain", "--all", "--dry-run", "--max-unavailable=10%", *flags)
    waves = json.loads(night.output)
    results["maintain --dry-run"] = {
        **typical([night]),
        "times one plan": round(night.seconds / results["plan"]["seconds"], 2),
        "waves": len(waves["waves"]),
        "moves": waves["moveCount"],
    }
    failures = json.loads(losses[0].output)["failures"]
    results["resilience"] = {
        **typical(losses),
        "times one plan": round(typical(losses)["seconds"] / results["plan"]["seconds"], 2),
        "losses": len(failures),
        "pods Pending": sum(len(each["pending"]) for each in failures),
    }
    if theirs:
        evictions = theirs[0].log.count("Evicted pod in dry run mode")
        results["descheduler"] = {**typical(theirs), "moves": evictions}
    return results


def operating(cluster: Cluster) -> Json:
    operator = cluster.operate(*enable_steering(cluster, cluster.sandbox.folder / "tls"))
    cluster.wait(lambda: cluster.metric("leader") == 1, "the operator")
    cluster.add(policy(annotations={"dry-run": "true"}, limits={"maxMoves": 2000}))
    while_planning = _vital_signs(cluster, lambda: "plan" in cluster.status())

    lists, deadline = pod_lists(cluster), time.monotonic() + _IDLE_SECONDS
    _vital_signs(cluster, lambda: time.monotonic() > deadline)
    idle = {"MiB": resident(operator.pid), "pod lists": pod_lists(cluster) - lists}

    with Witness(cluster.sandbox) as witness:
        live = {"metadata": {"annotations": None}, "spec": {"limits": {"maxMoves": _STEERED_MOVES}}}
        cluster.patch(kinds.POLICY.path(name="test"), live)
        counts = cluster.await_run(seconds=1800)["counts"]
    deadline = time.monotonic() + _SETTLE_SECONDS
    _vital_signs(cluster, lambda: time.monotonic() > deadline)
    idle["MiB after a run"] = resident(operator.pid)
    return {
        "while planning": while_planning,
        "idle": idle,
        "steered": {
            **counts,
            **_landings(witness),
            "dipped": len(witness.dipped),
            "peak MiB": resident(operator.pid, "VmHWM"),
        },
    }


def steering_directly(cluster: Cluster) -> Json:
    """The next moves, by the command line, with the operator and its webhook gone."""
    cluster.sandbox.processes.stop("operator")
    cluster.kubectl("delete", "mutatingwebhookconfigurations", "--all")
    cluster.expire_lease()
    with Witness(cluster.sandbox) as witness:
        counts = cluster.apply("--steering", limits={"maxMoves": _STEERED_MOVES})["counts"]
    return {**counts, **_landings(witness), "dipped": len(witness.dipped), "written": len(witness.written)}


def _landings(witness: Witness) -> Json:
    nominated = Counter(witness.nominated.values())
    return {
        "nominated": nominated.total(),
        "landed as nominated": (nominated & Counter(witness.arrived)).total(),
    }


def _vital_signs(cluster: Cluster, finished: Callable[[], bool]) -> Json:
    answers, renewals = [], set()

    def probe() -> bool:
        started, healthy = time.monotonic(), cluster.endpoint("/healthz")
        answers.append(time.monotonic() - started if healthy else float("inf"))
        renewals.add(datetime.fromisoformat(cluster.api.get(LEASE)["spec"]["renewTime"]).timestamp())
        return finished()

    cluster.wait(probe, "the operator", 300)
    gaps = [later - earlier for earlier, later in pairwise(sorted(renewals))]
    return {
        "slowest /healthz seconds": round(max(answers), 2),
        "longest Lease gap seconds": round(max(gaps, default=0), 1),
    }


def pod_lists(cluster: Cluster) -> int:
    lines = cluster.api.get_raw("/metrics").decode().splitlines()
    return sum(
        int(line.split()[-1])
        for line in lines
        if re.match(r'apiserver_request_total.*,resource="pods".*verb="LIST"', line)
    )


def resident(pid: int, field: str = "VmRSS") -> int:
    return int(Path(f"/proc/{pid}/status").read_text().split(f"{field}:")[1].split()[0]) // 1024
