"""A replacement that fits nowhere brings its node, while the old pod serves."""

import pytest

from tests.support.builders import budget, deployment, node, resource
from tests.support.commands import outcomes
from tests.support.drainers import answers, ask_to_evict, drain, guard, problems_of
from tests.support.stand_ins import Autoscaler, running
from tests.support.witness import Witness


def full(labels=Autoscaler.KARPENTER, **fields):
    ballast = deployment("ballast", "3", on={"b": 1})
    return node("a", labels=labels), node("b"), ballast, deployment("only", "3", on={"a": 1}, **fields)


@pytest.mark.parametrize("guarded", [False, True], ids=["command", "guard"])
@pytest.mark.parametrize("budgets", [[], [budget("only", minAvailable=1)]], ids=["no budget", "minAvailable"])
def test_an_only_replica_never_dips_although_no_node_has_room(cluster, tmp_path, budgets, guarded):
    cluster.arrange(*full(), *budgets)
    plan = cluster.ask("drain", "a", "--dry-run", "--check")
    assert [(each["strategy"], each["certainty"]) for each in plan["moves"]] == [("Surge", "NewNode")]
    assert [each["reason"] for each in plan["warnings"]] == ["AwaitsNode"]
    if guarded:
        guard(cluster, tmp_path)
    with running(Autoscaler(cluster)), Witness(cluster.sandbox) as witness:
        if guarded:
            cluster.kubectl("drain", "a", "--timeout=60s")
        else:
            assert outcomes(drain(cluster, "a")) == ["Moved"]
    assert (witness.dipped, cluster.layout("only"), cluster.traces()) == ([], {"new": 1}, [])


def test_where_no_node_comes_the_surge_is_undone_and_the_old_pod_stays(cluster):
    cluster.arrange(*full())
    before = cluster.pod_names()
    assert outcomes(drain(cluster, "a", code=1, limits={"readyTimeout": "2s"})) == ["NotScheduled"]
    assert (cluster.pod_names(), cluster.traces()) == (before, [])


@pytest.mark.parametrize("case", ["no autoscaler", "it could preempt"])
def test_nothing_is_started_with_no_autoscaler_or_for_a_pod_that_could_preempt(cluster, tmp_path, case):
    urgent = resource("scheduling.k8s.io/v1", "PriorityClass", "urgent", value=100)
    objects = full({}) if case == "no autoscaler" else (urgent, *full(priorityClassName="urgent"))
    cluster.arrange(*objects, budget("only", minAvailable=1))
    assert ("only", "DisruptionBudget", True) in problems_of(cluster.ask("drain", "a", "--dry-run"))
    with running(Autoscaler(cluster)) as autoscaler, Witness(cluster.sandbox) as witness:
        # Before there is an operator, since waiting for its Lease could use up the timeout.
        drain(cluster, "a", "--timeout=2s", code=1)
        guard(cluster, tmp_path)
        (only,) = cluster.pods("only")
        cluster.wait(
            lambda: ask_to_evict(cluster, only) and answers(cluster, "NoFit"), "the guard to pass it"
        )
    assert (witness.removed, autoscaler.added, len(cluster.pods())) == ([], [], 2)
