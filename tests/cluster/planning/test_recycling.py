"""recycle, and evacuate.when: [Taint]."""

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node, policy, taint
from tests.support.witness import Witness


def crash(cluster, name):
    status = {"name": "app", "image": "app", "imageID": "", "ready": False, "restartCount": 9}
    unready = [{"type": "Ready", "status": "False"}]
    cluster.set_status(kinds.POD, name, {"containerStatuses": [status], "conditions": unready})


def test_a_replica_that_keeps_restarting_is_replaced_unless_all_fail_alike(cluster):
    cluster.arrange(
        node("a"), node("b"), *(deployment(app, on={"a": 1, "b": 1}) for app in ("web", "broken"))
    )
    before, sick = cluster.pod_names(), min(cluster.pod_names("web"))
    for name in (sick, *cluster.pod_names("broken")):
        crash(cluster, name)
    path = kinds.DEPLOYMENT.path("default", "web")
    cluster.wait(lambda: cluster.api.get(path)["status"].get("availableReplicas") == 1, "web to be short")
    assert cluster.plan()["moves"] == []
    assert "No replica of default/broken is well" in " ".join(
        cluster.plan(recycle={"maxRestarts": 5})["notes"]
    )

    with Witness(cluster.sandbox) as witness:
        (move,) = cluster.apply(recycle={"maxRestarts": 5})["moves"]
    assert (move["reason"], move["outcome"], witness.dipped) == ("Recycling", "Moved", [])
    assert before - cluster.pod_names() == {sick}
    cluster.wait(lambda: cluster.api.get(path)["status"].get("availableReplicas") == 2, "web to be whole")


def test_old_pods_are_replaced_once_each_with_no_dip_and_the_layout_stays(cluster):
    cluster.arrange(node("a"), node("b"), deployment("web", on={"a": 1, "b": 1}))
    assert cluster.plan(recycle={"maxPodAge": "1h"})["moves"] == []
    cluster.wait(lambda: cluster.age_of_newest_pod() > 2, "the pods to age")
    before = cluster.pod_names()
    with Witness(cluster.sandbox) as witness:
        cluster.apply("--steering", recycle={"maxPodAge": "1s"})
    assert (witness.removed_names, witness.dipped, cluster.layout()) == (before, [], {"a": 1, "b": 1})


def test_a_new_taint_sends_off_the_pods_that_do_not_tolerate_it(cluster):
    tolerant = deployment("tolerant", on={"a": 1}, tolerations=[{"key": "reserved", "operator": "Exists"}])
    cluster.arrange(node("a"), node("b"), deployment("web", on={"a": 1, "b": 2}), tolerant)
    cluster.add(policy(evacuate={"when": ["Taint"]}))
    cluster.operate()
    cluster.await_condition("Progressing", "Idle")
    with Witness(cluster.sandbox) as witness:
        cluster.patch(kinds.NODE.path(name="a"), {"spec": {"taints": [taint("reserved")]}})
        run = cluster.until(
            lambda: (found := cluster.status().get("lastRun", {})).get("moves") and found, "a move"
        )
    assert (run["trigger"], witness.removed, witness.dipped) == ("NodeTainted", [("web", "a")], [])
    assert cluster.layout() == {"a": 1, "b": 3}
