"""A ReplicaSet that belongs to nothing."""

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node


def test_apply_evicts_the_pod_of_a_bare_replica_set_and_sees_its_replacement_serve(cluster):
    cluster.arrange(node("a"), node("b"), deployment("web", "1", on={"a": 2}, kind="ReplicaSet"))
    path = kinds.REPLICA_SET.path("default", "web")
    cluster.wait(lambda: cluster.api.get(path)["status"].get("availableReplicas") == 2, "both pods")
    assert cluster.plan()["moves"] == []
    (move,) = cluster.apply(allow=["ReplicaSets"])["moves"]
    assert (move["workload"]["kind"], move["strategy"], move["outcome"]) == ("ReplicaSet", "Evict", "Moved")
    assert cluster.layout() == {"a": 1, "b": 1}
