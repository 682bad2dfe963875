"""Two policies on the same nodes."""

from tests.support.builders import deployment, node, policy, resource
from tests.support.witness import Witness

TEAMS = ("red", "blue")


def test_two_teams_both_move_pods_to_a_returned_node_and_then_both_rest(cluster):
    cluster.arrange(
        node("a"),
        node("b"),
        node("c", spec={"unschedulable": True}),
        *(resource("v1", "Namespace", team) for team in TEAMS),
        *(deployment(team, "500m", on={"a": 3, "b": 3}, namespace=team) for team in TEAMS),
    )
    for team in TEAMS:
        own = {"matchLabels": {"kubernetes.io/metadata.name": team}}
        cluster.add(policy(team, namespaceSelector=own, trigger={"maxWait": "0s"}))
    cluster.operate()
    for team, other in (TEAMS, TEAMS[::-1]):
        assert f"policy {other}" in cluster.await_condition("Ready", "Overlapping", team)["message"]
        cluster.await_condition("Progressing", "Idle", team)

    with Witness(cluster.sandbox) as witness:
        cluster.uncordon(["c"])
        cluster.wait(lambda: cluster.layout() == dict.fromkeys("abc", 4) and not cluster.traces(), "balance")
        for team in TEAMS:
            cluster.await_condition("Balanced", "WithinTolerance", team)
            cluster.await_condition("Progressing", "Idle", team)
        assert [cluster.run_now(name=team)["moves"] for team in TEAMS] == [[], []]
    assert sorted(witness.arrived) == [("blue", "c")] * 2 + [("red", "c")] * 2
    assert witness.dipped == []
    assert len(cluster.ask("nodes")["nodes"]) == 3
