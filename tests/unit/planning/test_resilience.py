"""What `resilience` says of the sudden loss of each node and each zone."""

import pytest

from kube_rebalancer.planning.resilience.failures import assess_resilience
from tests.support.builders import (
    ZONE,
    budget,
    deployment,
    job,
    mount,
    near,
    node,
    pod,
    singles,
    spread,
    volume,
)
from tests.support.commands import cli, cli_json
from tests.support.offline import as_list, bound, expand, snapshot_of

NODES = node("a", zone="z1"), node("b", zone="z1"), node("c", zone="z2")


def loss_of(name, *objects, nodes=NODES):
    failures = assess_resilience(snapshot_of(expand([*nodes, *objects]))).to_builtins()["failures"]
    return next(each for each in failures if each["name"] == name)


def pending(failure):
    return sorted((each["workload"]["name"], each["certain"]) for each in failure["pending"])


def test_a_workload_is_down_where_all_its_ready_replicas_are_whatever_its_budget():
    objects = deployment("web", on={"a": 1, "b": 1}), budget("web", minAvailable=2), *singles(1)
    objects += job("task", on={"a": 1}), pod("bare", on="a") | {"status": expand(singles(1))[-1]["status"]}
    down = {
        name: [(e["name"], e["remedy"][:11]) for e in loss_of(name, *objects)["down"]]
        for name in ("a", "z1", "z2")
    }
    assert down["a"] == [("one0", "Add a repli"), ("bare", "Run it from")]
    assert (("web", "Spread them") in down["z1"], down["z2"]) == (True, [])


def test_a_zonal_volume_outlives_its_node_but_not_its_zone():
    objects = *bound(volume("disk", zone="z1")), deployment("db", on={"a": 1}, volumes=mount("disk"))
    (stranded,) = loss_of("z1", *objects)["pending"]
    assert (stranded["message"], stranded["certain"]) == ("its volume is in the zone z1", True)
    assert loss_of("a", *objects)["pending"] == []


def test_where_there_is_room_for_either_of_two_both_are_uncertain_and_one_that_fits_nowhere_is_certain():
    huge = deployment("huge", "5", on={"b": 1})
    failure = loss_of("z1", *singles(2, "3"), huge, nodes=(node("a", "8", zone="z1"), *NODES[1:]))
    assert pending(failure) == [("huge", True), ("one0", False), ("one1", False)]


def test_a_hard_spread_strands_a_pod_only_while_the_lost_nodes_are_still_listed():
    web = deployment("web", on={"a": 1, "c": 1}, topologySpreadConstraints=spread("web", ZONE, hard=True))
    failure = loss_of("z2", web)
    assert pending(failure) == [("web", False)]
    assert "ScheduleAnyway" in failure["pending"][0]["remedy"]


def test_a_pod_follows_the_one_that_it_must_be_near():
    pair = deployment("first", on={"a": 1}), deployment("after", on={"a": 1}, affinity=near("first"))
    assert loss_of("a", *pair)["pending"] == []


def test_a_pod_that_may_preempt_is_not_certain_to_stay_pending():
    failure = loss_of("z1", deployment("urgent", "3", on={"a": 1}, priority=9), pod("ballast", "3", on="c"))
    assert pending(failure) == [("urgent", False)]
    assert "preempt" in failure["pending"][0]["message"]


def test_check_exits_with_3_for_a_pending_pod_and_not_for_an_outage():
    quiet, tight = (as_list(expand([*NODES, *singles(count, "2")])) for count in (1, 3))
    assert cli_json("resilience", "--check", "-f", "-", stdin=quiet)["kind"] == "Resilience"
    assert "1 would leave pods Pending" in cli("resilience", "--check", "-f", "-", stdin=tight, code=3).stdout


@pytest.mark.parametrize("flags", [(), ("--detail",), ("-o", "html")], ids=str)
def test_text_from_a_cluster_stays_text(flags):
    hostile = deployment("<script>\x1b[2J", "5", on={"a": 1})
    shown = cli("resilience", "-f", "-", *flags, stdin=as_list(expand([*NODES, hostile]))).stdout
    assert ("\x1b" in shown, "&lt;script&gt;" in shown) == (False, "html" in flags)
    assert "Add a node, or make room." in shown


def test_many_harmful_losses_fit_one_screen():
    nodes = [node(f"n{number}", zone=f"z{number % 3}") for number in range(60)]
    apps = [deployment(f"app{number}", "3", on={f"n{number}": 1}) for number in range(60)]
    lines = cli("resilience", "-f", "-", stdin=as_list(expand([*nodes, *apps]))).stdout.splitlines()
    assert (len(lines) <= 30, "Zone z0" in lines[5]) == (True, True)
