"""Pods that required affinity ties to one host."""

from tests.support.builders import deployment, near, node
from tests.support.witness import Witness

TRIO = ("web", "cache", "proxy")


def arrange_trio(cluster):
    anchor = {"kube-rebalancer.io/skip": "true"}
    cluster.arrange(
        node("a"),
        node("b"),
        deployment("cache", "500m", on={"a": 1}),
        deployment("web", "500m", on={"a": 1}, affinity=near("cache")),
        deployment("proxy", "500m", on={"a": 1}, affinity=near("web")),
        deployment("anchor", "1500m", on={"a": 1}, annotations=anchor),
    )


def test_steered_three_tied_pods_move_as_one_step_and_otherwise_the_reason_names_them(cluster):
    arrange_trio(cluster)
    unsteered = cluster.plan()
    assert unsteered["moves"] == []
    (reason,) = (each["message"] for each in unsteered["skipped"] if each["pod"].startswith("cache"))
    assert all(app in reason for app in ("web", "proxy"))

    with Witness(cluster.sandbox) as witness:
        assert cluster.apply("--steering")["result"] == "Completed"
    assert (sorted(witness.arrived), witness.dipped) == (sorted((app, "b") for app in TRIO), [])
    cluster.assert_whole(dict.fromkeys((*TRIO, "anchor"), 1))


def test_if_one_of_their_replacements_never_starts_all_three_stay(cluster):
    arrange_trio(cluster)
    originals = cluster.pod_names()
    cluster.kubelet.hold(lambda labels: labels.get("app") == "proxy")
    with Witness(cluster.sandbox) as witness:
        result = cluster.apply("--steering", code=1, limits={"readyTimeout": "3s"})
    outcomes = {each["workload"]["name"]: each["outcome"] for each in result["moves"]}
    assert outcomes == {"cache": "Deferred", "web": "Deferred", "proxy": "NotReady"}
    assert (cluster.pod_names(), witness.dipped) == (originals, [])
    cluster.assert_whole(dict.fromkeys((*TRIO, "anchor"), 1))
