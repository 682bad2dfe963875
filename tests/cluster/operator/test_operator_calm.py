"""The operator waits for maintenance, and for nothing else."""

import itertools

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node, piled, policy, taint
from tests.support.commands import moved_apps, outcomes

BATCH = [taint("batch")]


def test_a_cordon_in_another_pool_holds_back_only_that_pool_which_gets_its_run_later(cluster):
    batch = {"nodeSelector": {"pool": "batch"}, "tolerations": [{"key": "batch", "operator": "Exists"}]}
    cluster.arrange(
        *piled(apps=1, cpu="1"),
        *(node(name, labels={"pool": "batch"}, taints=BATCH) for name in "xyz"),
        deployment("cruncher", "1", on={"x": 2}, **batch),
    )
    cluster.cordon(["z"])
    cluster.operate()
    cluster.add(policy())
    run = cluster.await_run()
    assert (run["result"], moved_apps(run)) == ("Incomplete", ["app0"])
    waiting = cluster.await_condition("Progressing", "Maintenance")
    assert "pool batch:NoSchedule: z is cordoned" in waiting["message"]
    assert moved_apps(cluster.status()["plan"]) == ["cruncher"]
    assert cluster.condition("Balanced")["reason"] == "Fixable"

    cluster.api.write("DELETE", kinds.NODE.path(name="z"), {})
    assert moved_apps(cluster.await_run(2)) == ["cruncher"]
    cluster.await_condition("Progressing", "Idle")


def test_nodes_of_other_pools_that_come_and_go_neither_restart_the_wait_nor_stop_the_run(cluster):
    cluster.arrange(*piled(apps=4, cpu="400m"))
    cluster.operate()
    cluster.add(policy(trigger={"settle": "3s"}))
    # Too small for any pod, or the scheduler could use it in the moment before its cordon.
    spot = {"cpu": "100m", "labels": {"karpenter.sh/nodepool": "spot"}}
    kinds_of_node = itertools.cycle([{"taints": BATCH}, spot])
    names = (f"churn{number}" for number in itertools.count())

    def churn():
        name = next(names)
        cluster.add(node(name, **next(kinds_of_node)))
        cluster.cordon([name])
        cluster.api.write("DELETE", kinds.NODE.path(name=name), {})
        return cluster.status().get("lastRun")

    run = cluster.until(churn, "a run")
    assert (run["result"], outcomes(run)) == ("Completed", ["Moved"] * 4)


def test_a_cordon_from_before_the_operator_started_is_no_maintenance_once_older_than_max_wait(cluster):
    cluster.arrange(*piled(apps=1, cpu="1"), node("c"))
    cluster.kubectl("cordon", "c")
    path = kinds.NODE.path(name="c")
    entries = cluster.api.get(path)["metadata"]["managedFields"]
    (cordon,) = (each for each in entries if "f:unschedulable" in each["fieldsV1"].get("f:spec", {}))
    cordon["time"] = "2020-01-01T00:00:00Z"
    cluster.patch(path, {"metadata": {"managedFields": entries}})
    cluster.operate()
    cluster.add(policy())
    assert outcomes(cluster.await_run()) == ["Moved"]
    cluster.await_condition("Progressing", "Idle")


def test_the_rest_after_max_moves_survives_an_added_node_and_a_restart(cluster):
    cluster.arrange(*piled(apps=3))
    operator = cluster.operate()
    cluster.add(policy(limits={"maxMoves": 1}))
    assert cluster.await_run()["result"] == "MoveLimit"
    resting = cluster.await_condition("Progressing", "Retrying")["message"]
    assert cluster.status()["restUntil"] in resting

    def is_still_resting_with(name):
        cluster.add(node(name))
        cluster.wait(
            lambda: name in [each["name"] for each in cluster.status()["plan"]["nodes"]], "a preview"
        )
        return (cluster.condition("Progressing")["message"], len(cluster.status()["history"])) == (resting, 1)

    assert is_still_resting_with("c")
    operator.terminate()
    operator.wait(60)
    cluster.operate()
    assert is_still_resting_with("d")
    assert outcomes(cluster.run_now()) == ["Moved"]


def test_a_node_that_cannot_be_read_ends_neither_the_operator_nor_its_watch(cluster):
    odd = {"offers": {"example.com/widgets": "1e2000"}}
    cluster.arrange(node("a"), node("early", **odd), deployment("web", "1", on={"a": 2}))
    cluster.operate()
    cluster.add(policy())
    cluster.await_run()
    cluster.add(node("late", **odd), node("b"))
    cluster.wait(lambda: cluster.status()["lastRun"]["trigger"] == "NodeAdded", "the added node's run")
    assert [cluster.log().count(f"Node {name} cannot be read, and") for name in ("early", "late")] == [1, 1]
    assert cluster.condition("Ready")["reason"] == "Valid"
    assert "Traceback" not in cluster.log()
