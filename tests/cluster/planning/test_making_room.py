"""makeRoom: the Pending pod really starts."""

from tests.support.builders import container, deployment, node, pod, policy
from tests.support.witness import Witness

GPU = "nvidia.com/gpu"


def await_pending(cluster, name):
    def found():
        pods = (each for each in cluster.pods() if each["metadata"]["name"].startswith(name))
        return any(
            c.get("reason") == "Unschedulable" for each in pods for c in each["status"].get("conditions", ())
        )

    cluster.wait(found, f"{name} to be unschedulable")


def make_room_for(cluster, name, *flags, **spec):
    """The moves that it took."""
    await_pending(cluster, name)
    spec["balance"] = {"spreadReplicas": False, **spec.get("balance", {})}
    assert cluster.plan(*flags, **spec)["moves"] == []
    with Witness(cluster.sandbox) as witness:
        result = cluster.apply(*flags, makeRoom=True, **spec)
        cluster.wait(
            lambda: all(each["status"]["phase"] == "Running" for each in cluster.pods()), "all to run"
        )
    assert witness.dipped == []
    assert len(witness.removed) == len(result["moves"])
    return [(each["workload"]["name"], each["from"], each["reason"]) for each in result["moves"]]


def with_gpus(count):
    return [container("100m", resources={"limits": {GPU: count}, "requests": {GPU: count}})]


def test_a_pod_that_waits_for_a_node_at_its_limit_of_pods_starts(cluster):
    cluster.arrange(
        node("a", offers={"pods": "4"}, labels={"disk": "fast"}),
        node("b"),
        deployment("small", "100m", on={"a": 4}),
        deployment("large", "400m", on={"b": 1}),
    )
    assert "a is at its limit of 4 pods" in " ".join(cluster.plan()["notes"])
    cluster.add(pod("needy", "100m", nodeSelector={"disk": "fast"}))
    assert make_room_for(cluster, "needy") == [("small", "a", "Room")]


def test_one_pod_moves_so_that_four_gpus_are_free_on_one_node(cluster):
    cluster.arrange(
        *(node(name, offers={GPU: "4"}) for name in "ab"),
        *(deployment(f"model-{name}", on={name: 1}, containers=with_gpus("2")) for name in "ab"),
    )
    cluster.add(pod("needy", containers=with_gpus("4")))
    await_pending(cluster, "needy")
    (stuck,) = cluster.plan(makeRoom=True)["pending"]
    assert "node" not in stuck
    assert [reason for *_, reason in make_room_for(cluster, "needy", allow=["Devices"])] == ["Room"]


def test_the_fewest_pods_leave_a_full_node_for_a_new_daemon_sets_pod(cluster):
    cluster.arrange(
        node("a"),
        node("b", "8"),
        deployment("small", "250m", on={"a": 12}),
        deployment("large", "900m", on={"a": 1}),
        deployment("other", "1", on={"b": 5}),
    )
    agent = deployment("agent", "800m", kind="DaemonSet")
    del agent["spec"]["replicas"]
    cluster.add(agent)
    moves = make_room_for(cluster, "agent", balance={"tolerancePoints": 50})
    assert moves == [("large", "a", "Room")]
    assert cluster.layout("agent") == {"a": 1, "b": 1}


def test_the_operator_makes_room_as_soon_as_a_pod_is_pending(cluster):
    cluster.arrange(node("a"), node("b"), *(deployment(name, "1500m", on={name: 1}) for name in "ab"))
    cluster.add(policy(makeRoom=True))
    cluster.operate()
    cluster.await_condition("Progressing", "Idle")
    cluster.add(pod("needy", "3"))
    run = cluster.until(
        lambda: (found := cluster.status().get("lastRun", {})).get("moves") and found, "a move"
    )
    assert (run["trigger"], len(run["moves"])) == ("PodPending", 1)
    cluster.wait(lambda: all(each["status"]["phase"] == "Running" for each in cluster.pods()), "all to run")
