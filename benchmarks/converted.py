"""What descheduler evicts under each original of the tests, and what its conversion moves."""

import json
import re
from pathlib import Path

from benchmarks import descheduler
from kube_rebalancer.conversion.policy_lookup import find_policy
from kube_rebalancer.files.documents import split_documents
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.control_plane import Sandbox
from tests.support.cluster import Cluster
from tests.support.commands import run
from tests.support.descheduler import OCCASIONS, RESTARTS, SPARED, converted, occasion_for


def measure(binary: Path | None) -> Json:
    """descheduler 0.36 no longer reads strategies, so that original is left out."""
    results = {}
    with Sandbox() as sandbox:
        cluster = Cluster(sandbox)
        for name, (document, plugin) in OCCASIONS.items():
            original = find_policy(json.dumps(document).encode(), name, split_documents).policy
            if binary and "profiles" in original:
                cluster.arrange(*occasion_for(plugin))
                for pod in cluster.pods()[::2] if plugin == RESTARTS else ():
                    _restart(cluster, pod)
                results[name] = _compared(cluster, binary, original, converted(document).policies)
                cluster.wipe()
    return results


def _restart(cluster: Cluster, pod: Json) -> None:
    status = {"name": "app", "image": "app", "imageID": "", "ready": True, "restartCount": 50}
    path = kinds.POD.path(pod["metadata"]["namespace"], pod["metadata"]["name"])
    cluster.patch(f"{path}/status", {"status": {"containerStatuses": [status]}})


def _compared(cluster: Cluster, binary: Path, original: Json, policies: list[Json]) -> Json:
    cluster.wait(lambda: cluster.age_of_newest_pod() > 2, "the pods to be older than any limit")
    specs = [e["spec"] | {"protect": e["spec"].get("protect", {}) | {"minPodAge": "0s"}} for e in policies]
    ours = [[move["workload"]["name"] for move in cluster.plan("--steering", **e)["moves"]] for e in specs]
    # Its dry run may begin before its own copy of the cluster is full.
    log = run(
        *descheduler.one_pass(binary, cluster.sandbox, policy=original), cwd=cluster.sandbox.folder
    ).stderr
    theirs = re.findall(r'"Evicted pod" pod="[^/]+/([a-z]+)-', log)
    return {
        "descheduler evicts": len(theirs),
        "each policy moves": list(map(len, ours)),
        "protected, and evicted or moved": [each for each in sum(ours, theirs) if each in SPARED],
    }
