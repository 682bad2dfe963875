"""What `apply` asks, waits for and reports."""

import itertools

from kube_rebalancer.model.kube import kinds
from tests.support.builders import OURS, deployment, node, piled, pod, policy, taint
from tests.support.commands import outcomes
from tests.support.proxy import Proxy


def test_what_was_confirmed_is_a_ceiling_and_more_needs_another_yes(cluster):
    later = [deployment(f"later{n}", "400m", on={"a": 2}, namespace="later") for n in range(3)]
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "later"}}
    cluster.arrange(namespace, *piled(apps=1, cpu="400m"), *later)
    path = kinds.NAMESPACE.path(name="later")
    cluster.patch(path, {"metadata": {"annotations": {OURS + "skip": "true"}}})
    cluster.add(policy())
    with cluster.conversing() as process:
        cluster.await_words("Move 1 pod in")
        cluster.patch(path, {"metadata": {"annotations": None}})
        process.stdin.write(b"y\n")
        cluster.await_words("more pods in")
        assert cluster.layout()["b"] == 1
        process.stdin.write(b"n\n")
        run = cluster.finish_apply(process)
    assert (run["result"], outcomes(run)) == ("Incomplete", ["Moved"])
    assert run["imbalance"] == {"before": 80, "after": 60}


def test_a_policy_suspended_at_the_prompt_moves_nothing(cluster):
    cluster.arrange(*piled())
    cluster.add(policy())
    with cluster.conversing() as process:
        cluster.await_words("[y/N]")
        cluster.annotate({"pause": "true"})
        process.stdin.write(b"y\n")
        run = cluster.finish_apply(process)
    assert (run["result"], run["moves"], cluster.layout()) == ("Suspended", [], {"a": 4})


def test_a_policy_put_in_dry_run_mid_run_lets_no_more_start(cluster):
    cluster.arrange(*piled(apps=3))
    cluster.add(policy(limits={"maxConcurrent": 1}))
    cluster.kubelet.hold()
    with cluster.conversing("--yes") as process:
        cluster.until(cluster.handed_over, "a handover")
        cluster.annotate({"dry-run": "true"})
        cluster.kubelet.release()
        run = cluster.finish_apply(process)
    assert (run["result"], outcomes(run)) == ("DryRun", ["Moved"])


def test_pods_that_are_too_young_are_waited_for_within_a_bound(cluster):
    cluster.arrange(*piled())
    declined = cluster.finish_apply(cluster.start_apply(protect={"minPodAge": "1h59m"}))
    assert (declined["result"], declined["state"], declined["moves"]) == ("Incomplete", "Fixable", [])
    assert "4 TooYoung" in declined["message"]
    cluster.await_words("Pods that would help come of age in 1h5")

    # The age is set from the pods' own, so that they are too young however long the above took.
    process = cluster.start_apply(protect={"minPodAge": f"{cluster.age_of_newest_pod() + 8}s"})
    run = cluster.finish_apply(process)
    assert "for pods that are younger than protect.minPodAge" in cluster.log("apply")
    assert (run["result"], run["imbalance"]) == ("Completed", {"before": 50, "after": 0})


def test_only_the_named_namespace_moves_and_the_result_says_what_is_left(cluster):
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "shop"}}
    cluster.arrange(namespace, *piled(apps=3), deployment("cart", "500m", on={"a": 2}, namespace="shop"))
    run = cluster.apply("-n", "shop")
    assert [move["namespace"] for move in run["moves"]] == ["shop"]
    assert (run["result"], run["state"], run["imbalance"]["after"]) == ("Completed", "Blocked", 75)
    assert "75 points are left, above the tolerance of 10" in run["message"]


def test_a_workload_whose_earlier_move_turns_up_unfinished_is_not_moved(cluster):
    cluster.arrange(*piled(apps=1, cpu="1"))
    sibling, originals = max(cluster.pod_names()), cluster.pod_names()
    mark = {"labels": {OURS + "move": "first-to-go"}, "annotations": {OURS + "move-record": '{"version":1}'}}

    def mark_late(request):
        if request.path.endswith("/deployments/app0"):
            cluster.patch(kinds.POD.path("default", sibling), {"metadata": mark})

    with Proxy(cluster.sandbox, before=mark_late) as proxy:
        (move,) = cluster.finish_apply(cluster.start_apply(proxy.url))["moves"]
    assert (move["outcome"], move["message"]) == ("Deferred", "an earlier move of it is not finished")
    assert (cluster.pod_names(), cluster.traces()) == (originals, [])


def test_nodes_that_come_and_go_in_another_pool_neither_stop_a_run_nor_restart_it(cluster):
    cluster.arrange(*piled(apps=4, cpu="400m"), node("batch", taints=[taint("batch")]))
    numbers = itertools.count()

    def churn(request):
        if request.is_move_step:
            cluster.add(node(name := f"batch-{next(numbers)}", taints=[taint("batch")]))
            cluster.cordon([name])

    with Proxy(cluster.sandbox, after=churn) as proxy:
        run = cluster.finish_apply(cluster.start_apply(proxy.url, limits={"maxConcurrent": 1}))
    assert (run["result"], outcomes(run)) == ("Completed", ["Moved"] * 4)
    # To show the plan, to run, to hold the other pool, to look once more at the end, and to measure.
    lists = [each for each in proxy.requests if each.path.startswith("/api/v1/pods?limit")]
    searches = sum("PartialObjectMetadata" in each.accept for each in lists)
    assert searches == 1, "for marks, on gaining the Lease"
    assert len(lists) - searches <= 5


def test_objects_that_cannot_be_read_are_named_and_the_rest_is_balanced(cluster):
    odd_node = node("odd", taints=[taint("other")], status={"images": [{"names": ["a"], "sizeBytes": -1}]})
    cluster.arrange(*piled(), odd_node, node("c", taints=[taint("other")]))
    odd_pod = pod("huge", on="c")
    odd_pod["spec"]["containers"][0]["resources"] = {"limits": {"ephemeral-storage": "1e1002"}}
    with Proxy(cluster.sandbox) as proxy:
        proxy.after = lambda request: (
            request.is_move_step and "huge" not in cluster.pod_names() and cluster.add(odd_pod)
        )
        run = cluster.finish_apply(cluster.start_apply(proxy.url, limits={"maxConcurrent": 1}))
    assert outcomes(run) == ["Moved"] * 2
    notes = " ".join(cluster.plan()["notes"])
    assert "Node odd cannot be read" in notes
    assert "Pod default/huge cannot be read" in notes
