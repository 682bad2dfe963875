"""evacuate.when: [Cordon]."""

from datetime import UTC, datetime, timedelta

from tests.support.builders import OURS, apart, deployment, mounting, node, pod, policy, singles
from tests.support.drainers import assert_emptied_with_no_dip, busy_node, problems_of
from tests.support.witness import Witness


def on_cordon(annotations=None, **spec):
    """Its window is closed, so nothing but a drain moves a pod."""
    start = datetime.now(UTC) + timedelta(hours=6)
    closed = {"start": f"{start:%H}:00", "end": f"{start:%H}:01"}
    return policy(
        annotations=annotations, evacuate={"when": ["Cordon"]}, trigger={"windows": [closed]}, **spec
    )


def await_drain(cluster):
    return cluster.until(lambda: cluster.status().get("lastDrain"), "the drain")


def test_a_cordoned_node_is_emptied_whatever_the_windows_and_the_age_of_its_pods(cluster):
    cluster.arrange(*busy_node())
    cluster.add(on_cordon(protect={"minPodAge": "1h"}))
    cluster.operate()
    cluster.await_condition("Progressing", "OutsideWindow")
    with Witness(cluster.sandbox) as witness:
        cluster.cordon(["a"])
        assert await_drain(cluster)["result"] == "Completed"
    assert_emptied_with_no_dip(cluster, witness)
    assert cluster.metric('moves_total{outcome="Moved",policy="test",strategy="Surge"}') == 9


def test_a_cordon_alone_loses_nothing_and_a_dry_run_only_forecasts(cluster):
    cluster.arrange(
        node("a"),
        node("b"),
        *singles(1),
        deployment("store", on={"a": 1}, **mounting(data="/var/lib/store")),
        deployment("shielded", on={"a": 1}, annotations={OURS + "skip": "true"}),
        deployment("lone", on={"a": 1, "b": 1}, affinity=apart("lone")),
        deployment("foreign", on={"a": 1}, labels={"team": "other"}),
        pod("bare", on="a"),
    )
    others = {"matchExpressions": [{"key": "team", "operator": "DoesNotExist"}]}
    cluster.add(on_cordon({"dry-run": "true"}, podSelector=others))
    cluster.cordon(["a"])
    cluster.operate()
    forecast = cluster.until(lambda: cluster.status().get("drainPlan"), "the forecast")
    staying = {"bare": "BarePod", "lone": "NoFit", "shielded": "OptedOut", "store": "LocalStorage"}
    assert problems_of(forecast) == [(name, reason, True) for name, reason in staying.items()]
    assert cluster.layout() == {"a": 6, "b": 1}

    cluster.annotate({"dry-run": None})
    result = await_drain(cluster)
    assert {each["pod"].partition("-")[0]: each["reason"] for each in result["remaining"]} == staying
    assert cluster.layout() == {"a": 5, "b": 2}
    cluster.wait(lambda: "drainPlan" not in cluster.status(), "the forecast to go")
    assert "DrainIncomplete" in [each["reason"] for each in cluster.events("test")]


def test_a_cordon_evicts_nothing_that_the_policy_does_not_allow(cluster):
    sole = deployment("sole", on={"a": 1}, own={"strategy": {"type": "Recreate"}})
    cluster.arrange(
        node("a"), node("b"), *singles(1), sole, deployment("db", on={"a": 2}, kind="StatefulSet")
    )
    cluster.add(on_cordon(allow=[]))
    with Witness(cluster.sandbox) as witness:
        cluster.cordon(["a"])
        cluster.operate()
        assert await_drain(cluster)["result"] == "Incomplete"
    assert (witness.removed, witness.dipped) == ([("one0", "a")], [])
