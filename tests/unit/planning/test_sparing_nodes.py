"""Which nodes `Pack` and `drain --spare` do without, and what they say that it saves."""

import numpy as np
import pytest

from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.goals.bin_packing import assign
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.review.reviewed_steps import look_ahead
from kube_rebalancer.planning.situation import Situation
from tests.support.builders import (
    CONTROL_PLANE,
    annotated,
    apart,
    budget,
    deployment,
    mounting,
    node,
    policy,
    singles,
)
from tests.support.commands import cli, cli_json, error_line
from tests.support.drains import drained
from tests.support.offline import NOW, as_list, expand, plan_of, snapshot_of

PACK = {"mode": "Pack", "packPoints": 100}
SKIPPED = {"annotations": annotated(skip="true")["annotations"]}


def spare(objects, *flags):
    return cli_json("drain", "--spare", "--dry-run", "-f", "-", *flags, stdin=as_list(expand(objects)))


def each_with(cpu, names, **fields):
    return [deployment(f"on-{name}", cpu, on={name: 1}, **fields) for name in names]


def test_three_small_nodes_go_rather_than_the_one_large_that_is_emptiest():
    objects = [node("large", "12"), *map(node, "abc"), *each_with("2", "abc"), *each_with("1", ["large"])]
    assert plan_of(expand(objects), True, balance=PACK)["packing"]["freed"] == list("abc")
    assert spare(objects)["nodes"] == list("abc")


def test_pods_that_fit_in_only_one_way_are_given_that_way():
    sizes = enumerate(("1500m", "1200m", "800m", "500m"))
    leaving = [deployment(f"app{number}", cpu, on={"c": 1}) for number, cpu in sizes]
    anchors = [*each_with("1900m", "a", **SKIPPED), *each_with("2", "b", **SKIPPED)]
    plan = plan_of(expand([*map(node, "abc"), *anchors, *leaving]), True, balance=PACK)
    assert plan["packing"]["freed"] == ["c"]


@pytest.mark.parametrize("seed", range(20))
def test_an_assignment_keeps_every_limit_and_is_found_where_the_room_is_all_but_used_up(seed):
    dice = np.random.default_rng(seed)
    sizes, homes = dice.integers(1, 20, (2, 18)).astype(float), np.arange(18) % 5
    room = np.array([np.bincount(homes, row) for row in sizes]) + 3
    allowed = (dice.random((18, 5)) < 0.7) | (homes[:, None] == range(5))
    at, _ = assign(sizes, room, allowed, 500)
    assert allowed[range(18), at].all()
    assert all((np.bincount(at, row, 5) <= most).all() for row, most in zip(sizes, room, strict=True))


def test_a_tight_cluster_is_packed_as_far_as_its_sums_allow_and_the_saved_plan_holds():
    snapshot = snapshot_of(expand(drained("rolling-upgrade", 0)))
    spec = parse_policy(policy(balance={"mode": "Pack", "packPoints": 90})).spec
    plan = make_plan(snapshot, spec, situation := Situation(now=NOW, steering=True))
    assert len(plan.packing.freed) + len(plan.packing.empty) == 4
    assert look_ahead(snapshot, spec, situation, plan.moves).holding == plan.moves


def test_a_node_with_more_pods_than_one_run_may_move_is_begun():
    objects = [*map(node, "ab"), *singles(3, "100m", None), *each_with("2", "b", **SKIPPED)]
    spec, situation = (
        parse_policy(policy(balance=PACK, limits={"maxMoves": 2})).spec,
        Situation(now=NOW, steering=True),
    )
    plan = make_plan(snapshot := snapshot_of(expand(objects)), spec, situation)
    assert ([each.source for each in plan.moves], plan.more_later) == (["a", "a"], True)
    assert look_ahead(snapshot, spec, situation, plan.moves).holding == plan.moves


def test_the_savings_are_counted_and_so_are_the_nodes_that_could_then_not_be_lost():
    gpus = [node(name, "8", "32Gi", offers={"nvidia.com/gpu": "2"}) for name in ("g1", "g2")]
    objects = [*gpus, *each_with("1", ["g1", "g2"])]
    packed = plan_of(expand(objects), True, balance=PACK)["packing"]["savings"]
    for savings in (packed, spare(objects)["savings"]):
        assert [savings[each] for each in ("nodes", "cores", "gibibytes", "gpus")] == [1, 8, 32, 2]
        assert savings["indispensable"] == [savings["nextNode"]["name"]] == ["g2"]


def test_where_the_rest_would_survive_the_loss_of_a_node_that_is_said():
    objects = [*map(node, "abc"), *each_with("500m", "ab", **SKIPPED), *each_with("500m", "c")]
    screen = " ".join(
        cli("drain", "--spare", "--dry-run", "-f", "-", stdin=as_list(expand(objects))).stdout.split()
    )
    assert "That saves 1 node, 4 cores and 8 GiB. The rest would survive the loss of any one node" in screen


@pytest.mark.parametrize(
    ("on_b", "reason"),
    [
        ([deployment("app", on={"b": 1}, **SKIPPED)], "OptedOut"),
        ([deployment("app", on={"b": 1}, **mounting(data="/data"))], "LocalStorage"),
        ([deployment("app", on={"b": 1}, own={"strategy": {"type": "Recreate"}})], "LastReplica"),
        ([deployment("app", on={"b": 1}, kind="StatefulSet")], "StatefulSet"),
        ([deployment("app", on={"b": 1}, affinity=apart("anchor"))], "NoFit"),
        ([deployment("app", on={"b": 1}), budget("app"), budget("other", "app")], "MultipleBudgets"),
    ],
)
def test_a_pod_that_a_rebalance_would_leave_or_that_fits_nowhere_keeps_its_node_and_is_named(on_b, reason):
    plan = spare(
        [*map(node, "abc"), deployment("anchor", "1", on={"a": 1}, **SKIPPED), *each_with("1", "c"), *on_b]
    )
    kept = plan["savings"]["nextNode"]
    assert (plan["nodes"], plan["problems"]) == (["c"], [])
    assert (kept["name"], kept["reason"]) == ("b", reason)
    assert kept["message"].startswith("default/app-0 cannot leave")


def test_the_flag_for_emptydir_data_frees_its_node():
    objects = [
        *map(node, "ab"),
        *each_with("1", "a", **SKIPPED),
        deployment("app", on={"b": 1}, **mounting(data="/d")),
    ]
    assert (spare(objects)["nodes"], spare(objects, "--delete-emptydir-data")["nodes"]) == ([], ["b"])


def test_an_only_replica_is_not_evicted_because_its_surge_would_not_fit():
    zonal = deployment("app", on={"b": 1}, affinity=apart("app", "topology.kubernetes.io/zone"))
    assert (
        spare([node("a", zone="z"), node("b", zone="z"), *each_with("1", "a", **SKIPPED), zonal])["nodes"]
        == []
    )


def test_the_rest_stay_within_pack_points_and_each_zone_keeps_a_node():
    assert len(spare([*map(node, "abcd"), *each_with("1800m", "abcd")])["nodes"]) == 1
    zones = [node(name, zone=zone) for name, zone in zip("abcd", "xxyz", strict=True)]
    assert spare([*zones, *each_with("100m", "a")])["nodes"] == ["b"]


def test_only_selected_workers_are_chosen():
    nodes = [
        node("a", labels={"pool": "x", CONTROL_PLANE: ""}),
        node("b", labels={"pool": "x"}),
        *map(node, "cd"),
    ]
    assert spare([*nodes, *each_with("1", "d")], "-l", "pool=x")["nodes"] == ["b"]


@pytest.mark.parametrize("flags", [["a"], ["--pod-selector=app"], ["-l", ""]])
def test_it_takes_no_names_and_no_empty_selector(flags):
    assert "--selector" in error_line(cli("drain", "--spare", "--dry-run", "--example", *flags, code=2))


@pytest.mark.parametrize(
    ("nodes", "spared"),
    [
        ([node("a")], []),
        ([node("a"), node("b")], ["a"]),
        ([node(name, spec={"unschedulable": True}) for name in "ab"], []),
        ([node("a", "0", "0"), node("b")], ["a"]),
    ],
    ids=["one", "two", "cordoned", "no capacity"],
)
def test_the_last_node_in_service_is_never_spare(nodes, spared):
    assert spare([*nodes, *each_with("1", [nodes[-1]["metadata"]["name"]])])["nodes"] == spared
