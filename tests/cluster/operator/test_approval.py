"""The approve annotation carries out the plan that a policy in dry-run shows, once."""

from datetime import UTC, datetime, timedelta

import pytest

from kube_rebalancer.cluster.client.api import JSON_PATCH
from kube_rebalancer.model.kube import kinds
from tests.support.builders import node, piled, pod, policy, singles
from tests.support.commands import outcomes
from tests.support.witness import Witness

DRY_RUN = {"dry-run": "true"}
CRD = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/rebalancepolicies.kube-rebalancer.io"


def preview(cluster, *objects, **spec):
    cluster.arrange(*(objects or piled()))
    operator = cluster.operate()
    cluster.add(policy(annotations=DRY_RUN, **spec))
    cluster.await_condition("Balanced", "Fixable")
    return cluster.status()["plan"], operator


def await_event(cluster, reason):
    return cluster.until(
        lambda: [each for each in cluster.events("test") if each["reason"] == reason], f"the Event {reason}"
    )


def restart(cluster):
    """Returns once the new operator has looked at the policy."""
    cluster.sandbox.processes.stop("operator")
    cluster.expire_lease()
    cluster.operate()
    cluster.run_now("after the restart")


def test_an_approved_plan_is_carried_out_and_the_policy_stays_in_dry_run(cluster):
    plan, _ = preview(cluster)
    assert plan["id"] in await_event(cluster, "Preview")[0]["message"]
    assert plan["id"] in cluster.kubectl("get", "rbp", "-o", "wide").stdout
    cluster.run_now()
    assert cluster.status()["plan"]["id"] == plan["id"]

    cluster.annotate({"approve": plan["id"]})
    run = cluster.await_run()
    assert (run["trigger"], run["result"], run["plan"]) == ("Approved", "Completed", plan["id"])
    assert {(move["pod"], move["landedOn"]) for move in run["moves"]} == {
        (move["pod"], move["to"]) for move in plan["moves"]
    }
    cluster.await_condition("Progressing", "DryRun")
    assert cluster.status()["lastHandledApproval"] == plan["id"]


@pytest.mark.parametrize("kind", ["wrong", "empty", "stale"])
def test_an_id_that_is_not_current_moves_nothing_and_says_so_with_the_new_id(cluster, kind):
    plan, _ = preview(cluster, node("a"), node("b"), *singles(6))
    if kind == "stale":
        cluster.scale(plan["moves"][0]["workload"]["name"], 0)
        cluster.await_settled()
    pods = cluster.pod_names()
    cluster.annotate({"approve": {"wrong": "0123456a", "empty": "", "stale": plan["id"]}[kind]})
    (event,) = await_event(cluster, "ApprovalRefused")
    current = cluster.until(
        lambda: "lastHandledApproval" in (s := cluster.status()) and s["plan"], "the status"
    )
    assert (event["type"], current["id"] in event["message"]) == ("Warning", True)
    condition = cluster.await_condition("Approved", "PlanChanged")
    assert (condition["status"], condition["message"]) == ("False", event["message"])
    assert event["message"] in cluster.log()
    assert (current["id"] == plan["id"]) == (kind != "stale")
    cluster.run_now()
    assert (cluster.pod_names(), cluster.status().get("lastRun")) == (pods, None)


def test_the_plan_that_is_shown_can_be_approved_while_it_holds_although_a_fresh_one_differs(cluster):
    plan, _ = preview(cluster, node("a"), node("b"), *singles(4))
    cluster.add(pod("newcomer", "1", "2Gi", on="a"))
    assert cluster.plan()["id"] != plan["id"]
    cluster.annotate({"approve": plan["id"]})
    assert {move["pod"] for move in cluster.await_run()["moves"]} == {move["pod"] for move in plan["moves"]}


def test_an_approval_is_not_carried_out_again_after_a_kill_although_its_plan_is_current(cluster):
    plan, operator = preview(cluster)
    cluster.kubelet.hold()
    cluster.annotate({"approve": plan["id"]})
    cluster.wait(lambda: len(cluster.handed_over()) == 2, "both moves")
    operator.kill()
    cluster.expire_lease()
    cluster.cli("recover")
    cluster.kubelet.release()
    cluster.await_settled()
    with Witness(cluster.sandbox) as witness:
        restart(cluster)
    assert cluster.status()["plan"]["id"] == plan["id"]
    assert witness.arrived == []

    # To give it anew is a new decision.
    assert cluster.status()["lastHandledApproval"] == plan["id"]
    cluster.annotate({"approve": None})
    cluster.wait(lambda: "lastHandledApproval" not in cluster.status(), "the approval to be forgotten")
    cluster.annotate({"approve": plan["id"]})
    assert outcomes(cluster.await_run()) == ["Moved"] * 2


def test_withdrawing_an_approval_stops_its_run(cluster):
    plan, _ = preview(cluster, limits={"maxConcurrent": 1})
    cluster.kubelet.hold()
    cluster.annotate({"approve": plan["id"]})
    cluster.wait(cluster.handed_over, "the first move")
    cluster.annotate({"approve": None})
    cluster.kubelet.release()
    run = cluster.await_run()
    assert (run["result"], outcomes(run)) == ("DryRun", ["Moved"])
    assert [each["reason"] for each in run["skipped"]] == ["NotReached"]


def test_an_approval_waits_for_a_window_and_for_the_end_of_a_pause(cluster):
    later = datetime.now(UTC) + timedelta(hours=3)
    window = {"start": f"{later:%H:%M}", "end": f"{later + timedelta(hours=1):%H:%M}"}
    plan, _ = preview(cluster, trigger={"windows": [window]})
    pods = cluster.pod_names()
    cluster.annotate({"approve": plan["id"]})
    cluster.await_condition("Progressing", "OutsideWindow")
    cluster.annotate({"pause": "true"})
    cluster.patch(kinds.POLICY.path(name="test"), {"spec": {"trigger": {"windows": None}}})
    cluster.wait(lambda: cluster.status()["observedGeneration"] == 2, "the change")
    assert (cluster.condition("Progressing")["reason"], cluster.pod_names()) == ("Suspended", pods)
    cluster.annotate({"pause": None})
    assert cluster.await_run()["result"] == "Completed"


def test_an_approval_on_a_policy_that_is_not_in_dry_run_gives_an_event(cluster):
    cluster.arrange(node("a"))
    cluster.operate()
    cluster.add(policy(annotations={"approve": "0123456a"}))
    assert "does nothing without" in await_event(cluster, "ApprovalRefused")[0]["message"]


def test_with_the_crd_of_an_earlier_release_an_approval_moves_nothing_and_says_why(bare_cluster):
    cluster = bare_cluster
    cluster.install_operator()
    field = "/spec/versions/0/schema/openAPIV3Schema/properties/status/properties/lastHandledApproval"
    cluster.api.write("PATCH", CRD, [{"op": "remove", "path": field}], JSON_PATCH)
    plan, _ = preview(cluster)
    pods = cluster.pod_names()
    cluster.annotate({"approve": plan["id"]})
    assert "CRD is upgraded" in await_event(cluster, "ApprovalRefused")[0]["message"]
    cluster.run_now()
    assert cluster.pod_names() == pods
