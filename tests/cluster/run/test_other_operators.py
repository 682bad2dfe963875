"""The forecast and the drain, beside a stand-in for each operator that we know."""

import re

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support import stand_ins
from tests.support.builders import budget, deployment, node
from tests.support.drainers import drain, problems_of, start_drain
from tests.support.stand_ins import running
from tests.support.witness import Witness

WITHDRAWING = {"limits": {"withdrawal": "1s"}}


def forecast(cluster, *nodes, code=0):
    plan = cluster.ask("drain", *nodes, "--dry-run", "--check", code=code)
    assert not re.search("oosen|patch pdb", str(plan))
    return plan


def waits_in(plan):
    return [(each["pod"], each["reason"]) for each in plan.get("warnings", ())]


def assert_blocked(cluster, *arguments, pods):
    result = drain(cluster, *arguments, "--timeout=3s", code=1)
    assert len(result["remaining"]) == pods


@pytest.fixture
def nodes(cluster):
    cluster.arrange(*map(node, "abc"))


def test_cloudnative_pg_switches_over_once_as_its_primary_goes_last(cluster, nodes):
    with running(stand_ins.CloudNativePg(cluster, *"aab")) as operator, Witness(cluster.sandbox) as witness:
        plan = forecast(cluster, "a")
        assert waits_in(plan) == [("pg-0", "AwaitsOperator")]
        assert "switchover" in plan["warnings"][0]["message"]
        assert [each["pod"] for each in plan["moves"]] == ["pg-1", "pg-0"]
        assert [each["pod"] for each in drain(cluster, "a")["moves"]] == ["pg-1", "pg-0"]
    assert (operator.switchovers, witness.fewest["pg"], "a" in cluster.layout()) == (1, 2, False)


def test_one_instance_of_cloudnative_pg_alone_blocks_for_certain(cluster, nodes):
    with running(stand_ins.CloudNativePg(cluster, "a")):
        plan = forecast(cluster, "a", code=3)
        assert problems_of(plan) == [("pg", "DisruptionBudget", True)]
        assert "Add an instance" in plan["problems"][0]["remedy"]
        assert_blocked(cluster, "a", pods=1)


def test_zalandos_operator_switches_over_at_the_cordon(cluster):
    with (
        running(stand_ins.Zalando(cluster, {"a": 1, "b": 1})) as operator,
        Witness(cluster.sandbox) as witness,
    ):
        assert waits_in(forecast(cluster, "a")) == [("pg-0", "AwaitsOperator")]
        drain(cluster, "a")
    assert (operator.switchovers, witness.fewest["pg"], "a" in cluster.layout()) == (1, 1, False)


def test_zalandos_lone_master_is_an_outage_and_no_block(cluster):
    with running(stand_ins.Zalando(cluster, {"a": 1})), Witness(cluster.sandbox) as witness:
        assert problems_of(forecast(cluster, "a", code=3)) == [("pg", "Downtime", True)]
        drain(cluster, "a")
    assert (witness.emptied, "a" in cluster.layout()) == (["pg"], False)


@pytest.mark.parametrize("denies", [True, False], ids=["a webhook's 500", "a closed budget"])
def test_strimzi_gets_the_eviction_that_is_its_signal_although_it_is_refused(
    cluster, nodes, tmp_path, denies
):
    with running(stand_ins.Strimzi(cluster, denies=denies), tmp_path), Witness(cluster.sandbox) as witness:
        waits = [each for each in waits_in(forecast(cluster, "a")) if each[1] == "AwaitsOperator"]
        assert len(waits) == (0 if denies else 2)
        drain(cluster, "a", **WITHDRAWING)
    assert (witness.fewest["kafka"], "a" in cluster.layout()) == (2, False)


def test_rooks_osds_stay_down_by_design_and_only_in_one_failure_domain(cluster, nodes):
    with running(stand_ins.Rook(cluster, "aabc")):
        reasons = [reason for _, reason in waits_in(forecast(cluster, "a"))]
        assert sorted(reasons) == ["AwaitsOperator", "NoFit", "NoFit"]
        both = forecast(cluster, "a", "b", code=3)
        assert {each["remedy"] for each in both["problems"]} == {"Drain one failure domain at a time."}
        drain(cluster, "a")
        assert cluster.layout() == {None: 2, "b": 1, "c": 1}
        assert "AwaitsOperator" in dict(map(reversed, waits_in(forecast(cluster, "b"))))
        assert_blocked(cluster, "b", pods=1)


def test_longhorns_instance_manager_goes_after_the_pods_that_use_its_volumes(cluster):
    cluster.arrange(node("a"), node("b"), deployment("user", on={"a": 1}))
    with running(stand_ins.Longhorn(cluster)), Witness(cluster.sandbox) as witness:
        assert waits_in(forecast(cluster, "a")) == [("manager-a", "AwaitsOperator"), ("manager-a", "NoFit")]
        drain(cluster, "a")
    assert witness.removed == [("user", "a"), ("manager-a", "a")]


def test_eck_is_waited_for_until_it_is_green(cluster):
    with running(stand_ins.Eck(cluster, masters=3)) as operator, Witness(cluster.sandbox) as witness:
        assert {reason for _, reason in waits_in(forecast(cluster, "a"))} == {"AwaitsOperator"}
        draining = start_drain(cluster, "a")
        cluster.await_words("Waiting: default/es-0: ECK has it wait for Elasticsearch to be green")
        operator.has_recovered = True
        assert cluster.finish_apply(draining)["result"] == "Completed"
    assert witness.fewest["es"] == 2


def test_eck_blocks_for_certain_with_a_sole_master(cluster):
    with running(stand_ins.Eck(cluster, masters=1)) as operator:
        operator.has_recovered = True
        assert problems_of(forecast(cluster, "a", code=3)) == [("es", "DisruptionBudget", True)] * 2
        assert_blocked(cluster, "a", pods=2)


def test_kubevirt_migrates_a_machine_once_it_is_evicted(cluster, nodes, tmp_path):
    with running(stand_ins.KubeVirt(cluster, migratable=True), tmp_path), Witness(cluster.sandbox) as witness:
        plan = forecast(cluster, "a")
        assert (waits_in(plan), plan["notes"]) == ([("source", "AwaitsOperator")], [])
        drain(cluster, "a")
    assert (witness.dipped, cluster.pod_names()) == ([], {"target"})


def test_a_machine_that_cannot_migrate_ends_the_drain_with_no_timeout(cluster, nodes, tmp_path):
    with running(stand_ins.KubeVirt(cluster, migratable=False), tmp_path):
        (stays,) = drain(cluster, "a", code=1)["remaining"]
    assert "not live-migratable" in stays["message"]


def test_the_budget_of_an_unknown_controller_is_a_wait_that_the_drain_sits_out(cluster, nodes):
    pods = (stand_ins.owned(f"q-{host}", "Queue", "q", {}, on=host) for host in "ab")
    cluster.add(*pods, budget("q", minAvailable=2))
    stand_ins.StandIn(cluster).settle(2)
    assert waits_in(forecast(cluster, "a")) == [("q-a", "AwaitsOperator")]
    draining = start_drain(cluster, "a")
    cluster.await_words("Waiting: default/q-a: its budget allows no eviction now")
    cluster.patch(kinds.BUDGET.path("default", "q"), {"spec": {"minAvailable": 1}})
    cluster.wait(lambda: cluster.pod_names() == {"q-b"}, "the eviction")
    cluster.add(stand_ins.owned("q-c", "Queue", "q", {}))
    assert cluster.finish_apply(draining)["result"] == "Completed"
