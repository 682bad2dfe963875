"""Argo Rollouts. No package has their controller, so the test writes the status that it would."""

from kube_rebalancer.model.kube import kinds
from tests.support.builders import budget, deployment, merged, node, policy, resource
from tests.support.commands import outcomes
from tests.support.witness import Witness

PATH = kinds.ROLLOUT.path("default", "web")
HASH = {"rollouts-pod-template-hash": "abc"}
AT_REST = {
    "phase": "Healthy",
    "stableRS": "abc",
    "currentPodHash": "abc",
    "abort": None,
    "pauseConditions": None,
    "observedGeneration": "1",
    **dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), 2),
}
UPHEAVALS = {
    "is in a rollout": {"currentPodHash": "new"},
    "is paused": {"pauseConditions": [{"reason": "CanaryPauseStep"}]},
    "is aborted": {"abort": True},
    "is Degraded": {"phase": "Degraded"},
}
VERSION = {
    "name": "v1alpha1",
    "served": True,
    "storage": True,
    "subresources": {
        "status": {},
        "scale": {"specReplicasPath": ".spec.replicas", "statusReplicasPath": ".status.replicas"},
    },
    "schema": {"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": True}},
}
CRD = resource(
    "apiextensions.k8s.io/v1",
    "CustomResourceDefinition",
    "rollouts.argoproj.io",
    spec={
        "group": "argoproj.io",
        "scope": "Namespaced",
        "names": {"kind": "Rollout", "plural": "rollouts"},
        "versions": [VERSION],
    },
)


def arrange_rollout(cluster):
    cluster.add(CRD)
    cluster.wait(lambda: cluster.api.find(kinds.ROLLOUT.path()), "the CRD")
    replica_set = deployment("web", "1", on={"a": 2}, kind="ReplicaSet", labels=HASH)
    spec = {**replica_set["spec"], "strategy": {"canary": {}}}
    rollout = resource("argoproj.io/v1alpha1", "Rollout", "web", "default", spec=spec)
    stored = cluster.api.write("POST", kinds.ROLLOUT.path("default"), rollout)
    owner = {key: rollout[key] for key in ("apiVersion", "kind")}
    owner |= {"name": "web", "uid": stored["metadata"]["uid"], "controller": True}
    cluster.arrange(node("a"), node("b"), merged(replica_set, {"metadata": {"ownerReferences": [owner]}}))
    cluster.wait(lambda: all(each["status"]["phase"] == "Running" for each in cluster.pods()), "the pods")


def test_a_rollouts_pod_moves_with_no_dip_but_never_in_a_canary_a_pause_or_an_abort(bare_cluster):
    cluster = bare_cluster
    cluster.install_operator()
    arrange_rollout(cluster)
    for words, status in UPHEAVALS.items():
        cluster.set_status(kinds.ROLLOUT, "web", AT_REST | status)
        plan = cluster.plan(allow=["Rollouts"])
        assert (plan["moves"], plan["skipped"][0]["message"]) == ([], f"Rollout web {words}")
    cluster.set_status(kinds.ROLLOUT, "web", AT_REST)
    assert cluster.plan()["advice"][0]["patch"] == {"spec": {"allow": ["Rollouts"]}}

    # A canary that begins during a move undoes it.
    originals = cluster.pod_names()
    with Witness(cluster.sandbox) as witness:
        cluster.kubelet.hold()
        cluster.add(policy(allow=["Rollouts"], limits={"cooldown": "0s"}))
        cluster.operate()
        cluster.wait(lambda: cluster.layout() == {"a": 2, "b": 1}, "the replacement")
        cluster.set_status(kinds.ROLLOUT, "web", UPHEAVALS["is in a rollout"])
        cluster.await_run()
        cluster.wait(lambda: cluster.pod_names() == originals, "the replacement to go")

        cluster.kubelet.release()
        cluster.set_status(kinds.ROLLOUT, "web", AT_REST)
        cluster.run_now()
        cluster.wait(lambda: cluster.layout() == {"a": 1, "b": 1}, "the move")
    assert (witness.dipped, witness.fewest["web"], witness.most["web"]) == ([], 2, 3)
    assert cluster.api.get(PATH)["metadata"]["generation"] == 1
    assert {each["metadata"]["ownerReferences"][0]["kind"] for each in cluster.pods()} == {"ReplicaSet"}


def budget_counts(cluster):
    status = cluster.api.get(kinds.BUDGET.path("default", "web"))["status"]
    return status["expectedPods"], status["desiredHealthy"], status["currentHealthy"]


def arrange_budgeted_rollout(cluster, **limit):
    arrange_rollout(cluster)
    # Until the controllers next look for new kinds, the budget would fail to sync instead of counting twice.
    cluster.sandbox.start_controllers()
    cluster.set_status(kinds.ROLLOUT, "web", AT_REST)
    cluster.add(budget("web", **limit))
    cluster.wait(lambda: budget_counts(cluster) == (2, 1, 2), "the budget's status")


def test_a_rollout_whose_surge_would_block_its_own_budget_is_moved_by_eviction(bare_cluster):
    cluster = bare_cluster
    arrange_budgeted_rollout(cluster, maxUnavailable=1)
    run = cluster.apply(allow=["Rollouts"], limits={"readyTimeout": "15s"})
    assert [(move["strategy"], move["outcome"]) for move in run["moves"]] == [("Evict", "Moved")], run
    assert cluster.layout() == {"a": 1, "b": 1}


def test_a_rollout_counts_twice_during_a_surge_which_a_loose_budget_still_allows(bare_cluster):
    cluster = bare_cluster
    arrange_budgeted_rollout(cluster, minAvailable="50%")
    cluster.kubelet.hold()
    with Witness(cluster.sandbox) as witness:
        process = cluster.start_apply(allow=["Rollouts"])
        cluster.wait(lambda: budget_counts(cluster) == (4, 2, 2), "the doubled count")
        cluster.kubelet.release()
        assert outcomes(cluster.finish_apply(process)) == ["Moved"]
    assert (witness.fewest["web"], witness.most["web"]) == (2, 3)
