"""A drain does no harm beyond its forecast, and its result is what happened. With no cluster."""

import pytest

from kube_rebalancer.model.values.selector_text import parse_selector
from tests.support.builders import (
    OURS,
    budget,
    deployment,
    job,
    merged,
    mount,
    mounting,
    node,
    pod,
    resource,
    singles,
    volume,
)
from tests.support.commands import outcomes
from tests.support.drainers import problems_of

RECREATE = {"own": {"strategy": {"type": "Recreate"}}}
UNABLE_TO_SURGE = pytest.mark.parametrize(
    "fields", [RECREATE, {"kind": "StatefulSet"}], ids=["Recreate", "StatefulSet"]
)
AB = node("a"), node("b")


def strategies(result):
    return [each["strategy"] for each in result["moves"]]


def is_cordoned(world):
    return world.store.get("nodes", "a")["spec"].get("unschedulable", False)


def on(world, name, app=None):
    return [each for each in world.pods(app) if each["spec"].get("nodeName") == name]


@UNABLE_TO_SURGE
def test_ready_pods_go_one_at_a_time_although_a_sibling_is_not_ready(world_of, fields):
    world = world_of(*AB, deployment("db", on={"a": 3, "b": 1}, **fields))
    world.set_ready(on(world, "b")[0], False)
    result = world.drain()
    assert (world.fewest["db"], result["code"], outcomes(result)) == (2, 0, ["Moved"] * 3)


@UNABLE_TO_SURGE
def test_no_pod_is_evicted_while_a_sibling_that_the_forecast_counted_on_is_not_ready(world_of, fields):
    world = world_of(*AB, deployment("db", on={"a": 2, "b": 1}, **fields))
    (sibling,) = on(world, "b")
    world.when(lambda: world.evicted, lambda: world.set_ready(sibling, False), after=1)
    world.at(30, lambda: world.set_ready(sibling, True))
    assert world.drain()["code"] == 0
    assert world.evicted[1][1] >= 30


def test_an_only_replica_that_is_rolled_out_during_its_surge_serves_until_the_rollout_ends(world_of):
    world = world_of(*AB, *singles(1))
    world.start_seconds["one0"] = 25
    world.when(world.handed_over, lambda: world.roll_out("one0"), after=1)
    result = world.drain()
    assert (world.fewest["one0"], result["code"], world.layout(), world.evicted) == (1, 0, {"b": 1}, [])


def test_a_rollout_that_is_under_way_is_waited_for_rather_than_take_the_only_replica_down(world_of):
    world = world_of(node("a", "2"), node("b"), *singles(1))
    world.start_seconds["one0"] = 25
    world.roll_out("one0")
    world.clock.sleep(1)
    assert (world.drain()["code"], world.fewest["one0"]) == (0, 1)


def test_only_replicas_stay_up_while_their_destination_blinks_and_then_move(world_of):
    world = world_of(*AB, *singles(3))
    world.when(lambda: world.ready().total() == 6, lambda: world.blink("b", 5), after=2)
    result = world.drain()
    assert (sorted(world.fewest.values()), result["code"], world.layout()) == ([1, 1, 1], 0, {"b": 3})
    assert set(strategies(result)) == {"Surge"}


def test_a_pod_that_was_to_surge_stays_if_its_destination_never_comes_back(world_of):
    world = world_of(*AB, *singles(1))
    world.when(world.handed_over, lambda: world.set_node_ready("b", False), after=1)
    result = world.drain()
    assert (world.fewest["one0"], result["code"], world.layout(), world.traces()) == (1, 1, {"a": 1}, [])
    assert "it was to Surge" in result["remaining"][0]["message"]


def test_a_pod_that_was_to_surge_still_does_if_it_stops_being_ready(world_of):
    world = world_of(*AB, deployment("web", on={"a": 2}))
    world.when(world.handed_over, lambda: world.set_ready(on(world, "a")[1], False))
    result = world.drain()
    assert "Evict" not in strategies(result)
    assert (result["code"], world.layout()) == (0, {"b": 2})


def test_a_workload_whose_new_pods_crash_after_the_overlap_loses_one_replica_and_the_drain_fails(world_of):
    world = world_of(*AB, deployment("web", on={"a": 4}), *singles(1))
    world.serves_for["web"] = 10.75
    result = world.drain()
    assert (result["code"], world.ready(), world.layout("one0")) == (1, {"web": 3, "one0": 1}, {"b": 1})
    assert "web has 3 of 4 replicas Ready" in result["error"]


def test_a_drain_stops_when_somebody_uncordons_its_node(world_of):
    world = world_of(*AB, *singles(2), deployment("web", on={"a": 3}))
    world.when(world.handed_over, lambda: world.cordon("a", False), after=1)
    result = world.drain()
    assert (result["code"], world.evicted, world.traces()) == (1, [], [])
    assert "uncordoned a" in result["message"]


def pinned(count=1):
    return (
        node("a", labels={"disk": "ssd"}),
        node("b"),
        deployment("sole", on={"a": count}, nodeSelector={"disk": "ssd"}),
    )


@pytest.mark.parametrize("count", [1, 2])
def test_a_drain_that_would_strand_a_workload_is_refused_before_the_cordon(world_of, count):
    world = world_of(*pinned(count))
    result = world.drain()
    assert (result["code"], is_cordoned(world), world.evicted) == (1, False, [])
    assert "--allow-pending" in result["error"]


def test_with_its_flag_a_workload_is_stranded_and_the_result_says_so(world_of):
    world = world_of(*pinned())
    result = world.drain(allow_pending=True)
    assert (result["code"], world.layout(), len(result["unready"])) == (0, {None: 1}, 1)
    assert [(each["readyBefore"], each["readyAfter"], each["expected"]) for each in result["workloads"]] == [
        (1, 0, 0)
    ]


@UNABLE_TO_SURGE
def test_a_pod_is_not_evicted_once_the_room_that_was_forecast_for_it_has_gone(world_of, fields):
    world = world_of(*AB, deployment("db", "2", on={"a": 2}, **fields))
    world.when(lambda: world.layout("db")["b"], lambda: world.add(pod("ballast", "1", on="b")))
    result = world.drain()
    assert (result["code"], world.layout("db")) == (1, {"a": 1, "b": 1})
    assert result["remaining"][0]["reason"] == "NoFit"


def autoscaler_that_would_scale(app):
    metric = {
        "type": "Resource",
        "resource": {"name": "memory", "target": {"type": "Utilization", "averageUtilization": 80}},
    }
    spec = {"scaleTargetRef": {"kind": "Deployment", "name": app}, "maxReplicas": 9, "metrics": [metric]}
    return resource("autoscaling/v2", "HorizontalPodAutoscaler", app, "default", spec=spec)


def test_an_only_replica_surges_even_if_that_tips_its_autoscaler_and_others_do_not(world_of):
    workloads = *singles(1), deployment("web", on={"a": 1, "b": 1})
    world = world_of(*AB, *workloads, autoscaler_that_would_scale("one0"), autoscaler_that_would_scale("web"))
    result = world.drain()
    assert {each["workload"]["name"]: each["strategy"] for each in result["moves"]} == {
        "one0": "Surge",
        "web": "Evict",
    }
    assert world.fewest["one0"] == 1


@UNABLE_TO_SURGE
def test_under_the_strategy_surge_a_pod_that_cannot_stays(world_of, fields):
    world = world_of(*AB, deployment("db", on={"a": 1, "b": 1}, **fields), *singles(1))
    assert problems_of(world.forecast(spec={"strategy": "Surge"})) == [("db", "CannotSurge", True)]
    result = world.drain(spec={"strategy": "Surge"})
    assert (result["code"], world.fewest["db"], world.layout()) == (1, 2, {"a": 1, "b": 2})


def test_a_leader_whose_followers_are_never_ready_is_forecast_to_be_evicted_and_the_drain_ends(world_of):
    own = {"strategy": {"rollingUpdate": {"maxUnavailable": "100%"}}}
    world = world_of(*AB, deployment("elected", on={"a": 1, "b": 2}, own=own))
    world.elects_a_leader.add("elected")
    for follower in on(world, "b"):
        world.set_ready(follower, False)
    plan = world.forecast()
    assert (strategies(plan), problems_of(plan)) == (["Evict"], [("elected", "Downtime", True)])
    assert (world.drain()["code"], world.layout()) == (0, {"b": 3})
    assert world.clock.elapsed < 10


def test_a_pod_that_tolerates_another_nodes_cordon_surges_there_as_forecast(world_of):
    agent = deployment("agent", on={"a": 1}, tolerations=[{"operator": "Exists"}])
    ballast = pod("on-a", "2", on="a"), pod("on-b", "2", on="b")
    world = world_of(*AB, node("c", spec={"unschedulable": True}), agent, *ballast)
    flags = {"pod_selector": parse_selector("app=agent").compile()}
    plan, result = world.forecast(**flags), world.drain(**flags)
    assert strategies(plan) == strategies(result) == ["Surge"]
    assert (result["code"], world.fewest["agent"], world.layout("agent")) == (0, 1, {"c": 1})


@UNABLE_TO_SURGE
@pytest.mark.parametrize("count", [1, 3])
def test_an_evicted_pod_whose_replacement_never_starts_fails_the_drain_and_is_the_last_to_go(
    world_of, fields, count
):
    world = world_of(*AB, deployment("db", on={"a": count}, **fields))
    world.start_seconds["db"] = 10_000
    result = world.drain()
    assert (result["code"], result["result"], world.fewest["db"]) == (1, "Incomplete", count - 1)


def test_a_node_on_which_nothing_starts_costs_one_workload_a_replica_and_is_remembered(world_of):
    world = world_of(
        *AB, *(deployment(f"db{number}", on={"a": 2}, kind="StatefulSet") for number in range(3))
    )
    world.start_seconds.default_factory = lambda: 10_000
    assert (world.drain()["code"], len(world.evicted)) == (1, 1)
    assert "DestinationFailed" in {reason for _, reason, _ in problems_of(world.forecast())}
    assert "DestinationFailed" not in {
        reason for _, reason, _ in problems_of(world.forecast(ignore_cooldowns=True))
    }


def test_a_workload_that_is_scaled_down_is_not_taken_down_for_it(world_of):
    world = world_of(*AB, deployment("db", on={"a": 1, "b": 2}, **RECREATE), budget("db", maxUnavailable=0))
    for each in on(world, "b"):
        world.store.patch(
            "pods",
            each["metadata"]["name"],
            metadata={"annotations": {"controller.kubernetes.io/pod-deletion-cost": "-1"}},
        )
    world.at(3, lambda: world.store.patch("deployments", "db", spec={"replicas": 1}))
    world.at(6, lambda: world.store.patch("poddisruptionbudgets", "db", spec={"maxUnavailable": 1}))
    assert (world.drain()["code"], world.fewest["db"]) == (1, 1)


@UNABLE_TO_SURGE
def test_a_pod_that_a_budget_holds_back_goes_when_the_budget_lets_it_and_is_reported_once(world_of, fields):
    world = world_of(*AB, deployment("db", on={"a": 1, "b": 1}, **fields), budget("db", maxUnavailable=0))
    world.at(200, lambda: world.store.patch("poddisruptionbudgets", "db", spec={"maxUnavailable": 1}))
    result = world.drain()
    assert (result["code"], outcomes(result), result["said"].count("Waiting")) == (0, ["Moved"], 1)


def test_disposable_volumes_need_no_flag(world_of):
    world = world_of(*AB, deployment("web", on={"a": 1}, **mounting(tmp="/tmp")))
    result = world.drain()
    assert (result["code"], result.get("lostVolumes")) == (0, None)


def test_other_volumes_need_the_flag_and_are_named_in_the_forecast_and_the_result(world_of):
    web = deployment("web", on={"a": 1}, **mounting(tmp="/tmp"))
    world = world_of(*AB, web, deployment("db", on={"a": 1}, **mounting(tmp="/tmp", files="/prometheus")))
    (name,) = (each["metadata"]["name"] for each in world.pods("db"))
    refused = world.drain()
    assert (name in refused["error"], "web" in refused["error"], is_cordoned(world)) == (True, False, False)
    result = world.drain(delete_emptydir_data=True)
    assert result["lostVolumes"] == [{"namespace": "default", "pod": name, "volume": "files"}]
    assert "emptyDir files at /prometheus" in result["said"]


def test_a_pod_with_data_that_arrives_just_before_the_cordon_is_not_taken(world_of):
    world = world_of(*AB, *singles(1))
    late = [deployment("db", on={"a": 1}, **mounting(files="/data"))]
    world.api.hooks.append(
        lambda method, path, _: path.endswith("nodes/a") and late and world.add(late.pop())
    )
    result = world.drain()
    assert (result["code"], world.evicted, "--delete-emptydir-data" in result["error"]) == (1, [], True)


def test_replicas_that_share_a_disk_are_not_drained_apart(world_of):
    disk = [merged(each, {"status": {"phase": "Bound"}}) for each in volume("disk")]
    world = world_of(*AB, *disk, deployment("web", on={"a": 2}, volumes=mount("disk")))
    assert (world.drain()["code"], world.evicted, is_cordoned(world)) == (1, [], False)


PRECIOUS_JOBS = pytest.mark.parametrize(
    "fields",
    [
        {"own": {"backoffLimit": 0}},
        {"annotations": {"karpenter.sh/do-not-disrupt": "true"}},
        {"annotations": {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}},
        {"annotations": {OURS + "skip": "true"}},
    ],
    ids=["no retry", "Karpenter", "cluster-autoscaler", "ours"],
)


@PRECIOUS_JOBS
def test_a_job_that_must_not_be_cut_short_is_a_problem_and_is_waited_for(world_of, fields):
    world = world_of(*AB, job("batch", on={"a": 1}, **fields), *singles(1))
    assert problems_of(world.forecast()) == [("batch", "Job", True)]
    name = world.pods("batch")[0]["metadata"]["name"]
    world.at(100, lambda: world.store.patch("pods", name, status={"phase": "Succeeded"}))
    assert world.drain()["code"] == 0
    assert dict(world.evicted)["one0"] < 100 <= dict(world.evicted)["batch"]
    assert world.store.get("jobs", "batch")["status"]["failed"] == 0


@PRECIOUS_JOBS
def test_such_a_job_outlasts_the_timeout_and_only_force_takes_it(world_of, fields):
    world = world_of(*AB, job("batch", on={"a": 1}, **fields))
    result = world.drain(timeout=20)
    assert (result["code"], result["remaining"][0]["reason"], world.evicted) == (1, "Job", [])
    assert problems_of(world.forecast(force=True)) == [("batch", "Job", True)]
    assert (world.drain(force=True)["code"], len(world.evicted)) == (0, 1)


def test_the_pod_of_a_job_with_retries_left_is_named_as_restarting(world_of):
    world = world_of(*AB, job("batch", on={"a": 1}))
    name, plan = world.pods("batch")[0]["metadata"]["name"], world.forecast()
    assert plan["problems"] == []
    assert [name in each and "restart" in each for each in plan["notes"]] == [True]
    assert world.drain()["code"] == 0


def test_a_pod_that_was_forecast_to_stay_does_not_go_later_with_its_data(world_of):
    world = world_of(
        *AB, deployment("db", on={"a": 1}, kind="StatefulSet", **mounting(files="/data")), *singles(1)
    )
    world.at(3, lambda: world.set_ready(world.pods("db")[0], False))
    result = world.drain(spec={"strategy": "Surge"})
    assert (result["code"], result["remaining"][0]["reason"], world.layout("db")) == (
        1,
        "LocalStorage",
        {"a": 1},
    )


def test_a_job_that_comes_to_have_a_retry_left_is_still_waited_for_if_it_has_data(world_of):
    world = world_of(*AB, job("batch", on={"a": 1}, own={"backoffLimit": 0}, **mounting(work="/data")))
    world.at(5, lambda: world.store.patch("jobs", "batch", spec={"backoffLimit": 6}))
    result = world.drain(timeout=150)
    assert (world.evicted, result["message"]) == ([], "the timeout was reached")


def test_pods_that_are_orphaned_in_mid_drain_stay(world_of):
    world = world_of(*AB, deployment("db", on={"a": 3}, kind="StatefulSet"))

    def orphan():
        world.store.delete("statefulsets", "db")
        for each in world.pods("db"):
            world.store.patch("pods", each["metadata"]["name"], metadata={"ownerReferences": None})

    world.when(lambda: world.layout()["b"], orphan)
    assert (world.drain()["code"], len(world.evicted)) == (1, 1)


def test_a_pod_that_its_stateful_set_would_not_replace_behind_an_unready_one_counts_as_stranded(world_of):
    world = world_of(*AB, deployment("db", on={"b": 1, "a": 1}, kind="StatefulSet"))
    world.set_ready(world.store.get("pods", "db-0"), False)
    assert ("--allow-pending" in world.drain()["error"], world.evicted) == (True, [])


def test_the_unready_pod_of_a_stateful_set_goes_before_those_whose_replacements_would_wait_for_it(world_of):
    world = world_of(*AB, node("c"), deployment("db", on={"c": 1, "a": 1}, kind="StatefulSet"))
    world.store.patch("nodes", "c", status={"allocatable": {"cpu": "16"}})
    world.set_ready(world.store.get("pods", "db-0"), False)
    assert (world.drain("a", "c")["code"], world.ready(), world.fewest["db"]) == (0, {"db": 2}, 1)


def test_a_surge_goes_on_when_the_drained_node_is_deleted(world_of):
    world = world_of(*AB, *singles(1))
    world.start_seconds["one0"] = 20
    world.when(world.handed_over, lambda: world.store.delete("nodes", "a"), after=5)
    assert (world.drain()["code"], world.layout()) == (0, {"b": 1})


def test_pods_that_stop_being_ready_do_not_wait_for_a_budget_that_would_let_them_go(world_of):
    lenient = budget("web", minAvailable=2, unhealthyPodEvictionPolicy="AlwaysAllow")
    world = world_of(*AB, deployment("web", on={"a": 2}), lenient)

    def fail_at_the_cordon(method, path, query):
        for each in on(world, "a") if path.endswith("nodes/a") else ():
            world.set_ready(each, False)
            world.clock.sleep(0.25)

    world.api.hooks.append(fail_at_the_cordon)
    assert (world.drain(timeout=90)["code"], world.layout()) == (0, {"b": 2})


def test_a_controller_that_we_do_not_know_and_that_makes_no_new_pod_is_not_waited_for_long(world_of):
    owner = {"apiVersion": "example.com/v1", "kind": "Session", "name": "s", "uid": "s", "controller": True}
    world = world_of(*AB, pod("session", on="a", metadata={"ownerReferences": [owner]}))
    result = world.drain(spec={"limits": {"readyTimeout": "10m"}})
    assert (result["code"], result["moves"][0]["message"]) == (0, "its Session has made no new pod")
    assert world.clock.elapsed < 60


def test_a_workload_that_is_deleted_after_an_eviction_is_not_waited_for(world_of):
    world = world_of(*AB, deployment("db", on={"a": 1}, kind="StatefulSet"))
    world.when(lambda: world.evicted, lambda: world.store.delete("statefulsets", "db"))
    assert (world.drain()["code"], world.clock.elapsed < 10) == (0, True)


def test_one_broken_workload_does_not_keep_the_others_from_the_only_other_node(world_of):
    world = world_of(
        *AB, deployment("broken", "1", on={"a": 1}), deployment("db", on={"a": 2}, kind="StatefulSet")
    )
    world.start_seconds["broken"] = 10_000
    assert (world.drain()["code"], world.layout()) == (1, {"a": 1, "b": 2})


def test_a_budget_that_closes_during_a_surge_is_waited_for(world_of):
    world = world_of(*AB, deployment("web", on={"a": 1, "b": 1}), budget("web", minAvailable=1))

    def needing(count):
        return lambda: world.store.patch("poddisruptionbudgets", "web", spec={"minAvailable": count})

    world.when(world.handed_over, needing(3), after=1)
    world.at(150, needing(1))
    assert (world.drain()["code"], world.layout()) == (0, {"b": 2})


def test_a_surge_is_tried_again_however_often_an_autoscaler_overtakes_it(world_of):
    world = world_of(node("a"), node("b", "16"), deployment("web", on={"a": 1, "b": 3}))
    for step in range(1, 7):
        world.at(
            12 * step - 4,
            lambda step=step: world.store.patch("deployments", "web", spec={"replicas": 4 + step}),
        )
    result = world.drain(spec={"limits": {"readyTimeout": "10m"}})
    assert (result["code"], outcomes(result).count("WorkloadChanged")) == (0, 6)
