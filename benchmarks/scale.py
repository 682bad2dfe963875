"""1,000 nodes and 30,000 pods on the real control plane: idling and steering."""

import re
import time
from collections import Counter
from collections.abc import Callable
from datetime import datetime
from itertools import pairwise
from pathlib import Path

from benchmarks import cloning, large
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.builders import policy
from tests.support.cluster import LEASE, Cluster
from tests.support.webhooks import enable_steering
from tests.support.witness import Witness

_NODES = 1000
_IDLE_SECONDS = 45
_SETTLE_SECONDS = 3
_STEERED_MOVES = 200


def measure(seed: int) -> Json:
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        cluster.install_operator()
        cloning.load(cluster, large.dealt_out(_NODES, pinned=False, seed=seed))
        return {**operating(cluster), "steered directly": steering_directly(cluster)}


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
