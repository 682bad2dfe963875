"""A kind of workload that is added as one class is watched, moved and waited for like the others."""

import json
import sys

from kube_rebalancer.model import kinds
from tests.support import commands
from tests.support.builders import deployment, node, policy

WITH_BARE_REPLICA_SETS = f"""
import sys
sys.path.append({str(commands.ROOT)!r})
from kube_rebalancer.workloads import catalog
from tests.support.kinds import BareReplicaSet
catalog.KINDS += (BareReplicaSet,)
from kube_rebalancer.cli.main import main
main()
"""


def test_apply_evicts_the_pod_of_a_new_kind_and_sees_its_replacement_serve(cluster):
    cluster.arrange(node("a"), node("b"), deployment("web", "1", on={"a": 2}, kind="ReplicaSet"))
    path = kinds.REPLICA_SET.path("default", "web")
    cluster.wait(lambda: cluster.api.get(path)["status"].get("availableReplicas") == 2, "both pods")
    cluster.sandbox.await_scheduler()
    flags = ["--yes", "-o", "json", "--policy=-", f"--kubeconfig={cluster.sandbox.kubeconfig}"]
    done = commands.run(
        sys.executable, "-c", WITH_BARE_REPLICA_SETS, "apply", *flags, stdin=json.dumps(policy())
    )
    (move,) = json.loads(done.stdout)["moves"]
    assert (move["workload"]["kind"], move["strategy"], move["outcome"]) == ("ReplicaSet", "Evict", "Moved")
    assert cluster.layout() == {"a": 1, "b": 1}
