"""`drain --spare`."""

import pytest

from tests.support.builders import deployment, node
from tests.support.cluster import load_scenario
from tests.support.drainers import EVERYTHING, drain, is_cordoned
from tests.support.witness import Witness


def test_the_spare_node_is_emptied_with_no_dip_and_then_none_is_spare(cluster):
    cluster.arrange(*map(node, "abc"), deployment("web", "1", on={"a": 2, "b": 2, "c": 1}))
    with Witness(cluster.sandbox) as witness:
        result = drain(cluster, "--spare")
    assert (result["nodes"], result["savings"]["cores"], witness.dipped) == (["c"], 4, [])
    assert (cluster.layout().keys(), is_cordoned(cluster, "c")) == ({"a", "b"}, True)
    again = drain(cluster, "--spare")
    assert (again["nodes"], again["result"], cluster.layout().keys()) == ([], "Completed", {"a", "b"})


@pytest.mark.large
def test_with_its_protections_lifted_the_platform_does_without_three_of_nine_nodes(cluster):
    cluster.play({**load_scenario("platform"), "steps": []})
    lifted = ["Downtime", "LocalStorage", "StatefulSets", "SystemCritical", "ReplicaSets"]
    result = drain(cluster, "--spare", *EVERYTHING, allow=lifted)
    cluster.await_settled()
    owned = (e for e in cluster.pods() if e["metadata"]["ownerReferences"][0]["kind"] != "DaemonSet")
    used = {each["spec"].get("nodeName") for each in owned}
    assert (len(result["nodes"]), result["result"]) == (3, "Completed")
    assert used.isdisjoint([None, *result["nodes"]])
