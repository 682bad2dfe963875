"""Plans that rest on what the real scheduler and controllers do with soft taints, platforms and owners."""

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node, taint
from tests.support.commands import moved_apps, outcomes, reasons
from tests.support.witness import Witness

ARCH = "kubernetes.io/arch"


def test_every_pod_leaves_the_fallback_node_when_plain_nodes_return(cluster):
    fallback = node("a", taints=[taint("fallback", "PreferNoSchedule")])
    workloads = [deployment(f"app{number}", "400m", on={"a": 2}) for number in range(4)]
    cluster.arrange(fallback, node("b"), node("c"), *workloads)
    with Witness(cluster.sandbox) as witness:
        result = cluster.apply()
    assert outcomes(result) == ["Moved"] * 8
    assert {move["reason"] for move in result["moves"]} == {"Preference"}
    assert (cluster.layout(), witness.dipped) == ({"b": 4, "c": 4}, [])
    assert cluster.plan()["state"] == "WithinTolerance"


def test_only_a_workload_that_already_runs_on_the_other_architecture_goes_there(cluster):
    nodes = [
        node(name, labels={ARCH: arch}) for name, arch in (("a", "amd64"), ("b", "amd64"), ("arm", "arm64"))
    ]
    both = deployment("both", "100m", on={"a": 3, "b": 1, "arm": 1})
    cluster.arrange(*nodes, both, deployment("web", on={"a": 4}), deployment("ballast", on={"b": 1}))
    plan = cluster.plan(strategy="Evict")
    assert [move["workload"]["name"] for move in plan["moves"] if move["to"] == "arm"] == ["both"]
    assert reasons(plan, "web") == {"WouldLeavePool"}
    assert set(moved_apps(cluster.apply(strategy="Evict"))) == {"both"}
    assert (cluster.layout("both")["arm"], cluster.layout("web")) == (2, {"a": 4})


def test_a_deployment_that_was_made_again_is_planned_while_an_old_pod_lingers(cluster):
    web = deployment("web", on={"a": 4}, nodeSelector={"kubernetes.io/os": "linux"})
    cluster.arrange(node("a", labels={"kubernetes.io/os": "linux"}), web)
    lingering = kinds.POD.path("default", min(cluster.pod_names()))
    cluster.patch(lingering, {"metadata": {"finalizers": ["example.com/hold"]}})
    cluster.kubelet.stop_delay = 600
    try:
        cluster.kubectl("delete", "deployment/web")
        cluster.wait(
            lambda: not cluster.pods() and not cluster.api.items(kinds.REPLICA_SET.path()), "the old pods"
        )
        cluster.add(web)
        cluster.kubectl("rollout", "status", "deployment/web")
        cluster.add(node("b", labels={"kubernetes.io/os": "linux"}))
        cluster.wait(lambda: not cluster.api.get(kinds.NODE.path(name="b"))["spec"].get("taints"), "node b")
        assert cluster.api.get(lingering)["status"]["phase"] == "Running"
        plan = cluster.plan()
    finally:
        cluster.patch(lingering, {"metadata": {"finalizers": None}})
    assert (moved_apps(plan), plan["imbalance"]) == (["web", "web"], {"before": 50, "after": 0})
