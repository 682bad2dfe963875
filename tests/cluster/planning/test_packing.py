"""balance.mode: Pack."""

import pytest

from tests.support.builders import BIN_PACKING, deployment, node
from tests.support.cluster import load_scenario
from tests.support.witness import Witness

PACK = {"mode": "Pack", "packPoints": 90}


@pytest.mark.large
def test_steered_a_cluster_packs_onto_three_quarters_of_its_nodes_with_no_dip_and_then_rests(cluster):
    cluster.play(load_scenario("rolling-upgrade"))
    unsteered = cluster.plan(balance=PACK)
    assert "Packing" not in {each["reason"] for each in unsteered["moves"]}
    assert (unsteered["packing"]["freed"], unsteered["advice"][0]["steering"]) == ([], True)

    with Witness(cluster.sandbox) as witness:
        result = cluster.apply("--steering", balance=PACK)
    assert (result["result"], witness.dipped, witness.wasted) == ("Completed", [], 0)
    again = cluster.plan("--steering", "--ignore-cooldowns", balance=PACK)
    assert len(cluster.layout()) == 12 - len(again["packing"]["empty"]) <= 9
    assert again["moves"] == []
    filled = {node for _, node in witness.arrived}
    assert max(max(each["after"].values()) for each in again["nodes"] if each["name"] in filled) <= 90


def test_a_node_is_left_whole_if_one_of_its_pods_cannot_leave_and_the_plan_names_that_pod(cluster):
    cluster.arrange(
        *map(node, "abc"),
        deployment("web", "500m", on={"a": 4, "b": 1, "c": 1}),
        deployment("store", "100m", on={"c": 1}, annotations={"kube-rebalancer.io/skip": "true"}),
        deployment("anchor", "100m", on={"a": 1}, annotations={"kube-rebalancer.io/skip": "true"}),
        profile=BIN_PACKING,
    )
    packing = cluster.plan("--steering", balance=PACK)["packing"]
    assert packing["freed"] == ["b"]
    assert [(each["name"], each["reason"], each["message"][:13]) for each in packing["kept"]][1:] == [
        ("c", "OptedOut", "default/store")
    ]
    with Witness(cluster.sandbox) as witness:
        cluster.apply("--steering", balance=PACK)
    assert (cluster.layout("web"), witness.dipped) == ({"a": 3, "c": 3}, [])
    assert cluster.plan("--steering", "--ignore-cooldowns", balance=PACK)["moves"] == []
