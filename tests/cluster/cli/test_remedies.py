"""Each problem of a forecast goes once its remedy is carried out."""

import shlex

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import (
    ZONE,
    annotated,
    apart,
    budget,
    deployment,
    job,
    mount,
    mounting,
    node,
    pod,
    spread,
    volume,
)
from tests.support.drainers import ask_to_evict, drain

RECREATE = {"own": {"strategy": {"type": "Recreate"}}}


def problems(cluster):
    return cluster.ask("drain", "a", "--dry-run")["problems"]


def assert_cured(cluster, reason, words, cure=None):
    """With no cure, the remedy is pasted."""
    found = [each for each in problems(cluster) if each["reason"] == reason]
    assert words in found[0]["remedy"]
    cure(cluster) if cure else cluster.paste(found[0]["remedy"])
    cluster.wait(lambda: problems(cluster) == [], "the problem to go", 30)


def kubectl(line):
    return lambda cluster: cluster.kubectl(*shlex.split(line))


def adding(*objects):
    return lambda cluster: cluster.add(*objects)


def template(patch):
    """The pods get it as well, but stay where they are."""

    def change(cluster):
        cluster.wait(cluster.remove_workloads, "the pods to go")
        cluster.stop_scheduler()
        cluster.add(patch)
        cluster.place(patch)

    return change


CASES = {
    "a budget with no room": (
        [deployment("db", on={"a": 1, "b": 1}, kind="StatefulSet"), budget("db", minAvailable=2)],
        ("DisruptionBudget", "maxUnavailable"),
    ),
    "a budget of zero": (
        [deployment("web", on={"a": 2}), budget("web", maxUnavailable=0)],
        ("DisruptionBudget", "maxUnavailable"),
    ),
    "two budgets": (
        [deployment("web", on={"a": 2}), budget("web", minAvailable=1), budget("too", "web", minAvailable=1)],
        ("MultipleBudgets", "one budget", kubectl("delete pdb too")),
    ),
    "no room": (
        [deployment("big", "3", on={"a": 1, "b": 1})],
        ("NoFit", "Add a node, or make room", adding(node("c"))),
    ),
    "no node in a volume's zone": (
        [
            *volume("disk", zone="z1", mode="ReadWriteMany"),
            deployment("db", on={"a": 1}, volumes=mount("disk")),
        ],
        ("NoFit", "Add a node in the zone z1", adding(node("c", zone="z1"))),
    ),
    "no node for a selector": (
        [deployment("web", on={"a": 1}, nodeSelector={ZONE: "z1"})],
        ("NoFit", "Add a node that it may run on", adding(node("c", zone="z1"))),
    ),
    "anti-affinity": (
        [deployment("web", on={"a": 1, "b": 1}, affinity=apart("web"))],
        (
            "NoFit",
            "preferred",
            template(deployment("web", on={"a": 1, "b": 1}, affinity=apart("web", weight=9))),
        ),
    ),
    "a spread constraint": (
        [
            deployment(
                "web", on={"a": 1, "b": 1}, topologySpreadConstraints=spread("web", hard=True), **RECREATE
            )
        ],
        (
            "NoFit",
            "ScheduleAnyway",
            template(
                deployment("web", on={"a": 1, "b": 1}, topologySpreadConstraints=spread("web"), **RECREATE)
            ),
        ),
    ),
    "nodeName": (
        [deployment("web", nodeName="a", own={"replicas": 2})],
        ("WouldReturn", "Remove nodeName", template(deployment("web", on={"a": 2}))),
    ),
    "an only replica": (
        [deployment("app", on={"a": 1}, **RECREATE)],
        ("Downtime", "Add a replica", kubectl("scale deployment/app --replicas=2")),
    ),
    "an emptyDir": (
        [deployment("app", on={"a": 1}, **mounting(work="/srv/work"))],
        (
            "LocalStorage",
            "disposable-volumes annotation",
            lambda c: c.patch(
                kinds.DEPLOYMENT.path("default", "app"), {"metadata": annotated(disposable_volumes="work")}
            ),
        ),
    ),
    "a bare pod": ([pod("bare", on="a")], ("BarePod", "delete it", kubectl("delete pod bare"))),
}


@pytest.mark.parametrize("case", CASES)
def test_a_problem_goes_with_its_remedy(cluster, case):
    objects, expected = CASES[case]
    budgets = [each for each in objects if each["kind"] == "PodDisruptionBudget"]
    cluster.arrange(node("a", zone="z1"), node("b", zone="z2"), *(e for e in objects if e not in budgets))
    cluster.add(*budgets)  # Of two, the disruption controller would tell only one of a pod's start.
    cluster.await_settled()
    assert_cured(cluster, *expected)


def test_replicas_that_all_crash_under_a_budget_go_with_always_allow(cluster):
    cluster.arrange(node("a"), node("b"), deployment("web", on={"a": 2}), budget("web", minAvailable=1))
    for each in cluster.pods():
        cluster.set_unready(each)
    cluster.wait(lambda: ask_to_evict(cluster, cluster.pods()[0], dryRun="All")[0] == 429, "the budget")
    assert_cured(cluster, "DisruptionBudget", "AlwaysAllow")
    assert drain(cluster, "a")["result"] == "Completed"


def test_a_budget_that_cannot_be_computed_blocks_for_certain_until_its_selector_is_narrowed(cluster):
    cluster.arrange(node("a"), node("b"), deployment("web", on={"a": 4}), budget("web", maxUnavailable=1))
    cluster.add(job("migrate", labels={"app": "web"}, own={"parallelism": 1}, nodeName="b"))
    path = kinds.BUDGET.path("default", "web")
    cluster.wait(lambda: "SyncFailed" in str(cluster.api.get(path)["status"]), "the budget to fail")
    assert {(each["certain"], "cannot be computed" in each["message"]) for each in problems(cluster)} == {
        (True, True)
    }
    assert cluster.plan()["moves"] == []
    narrow = {"matchExpressions": [{"key": "job-name", "operator": "DoesNotExist"}]}
    assert_cured(
        cluster, "DisruptionBudget", "Narrow", lambda _: cluster.patch(path, {"spec": {"selector": narrow}})
    )


def test_the_pods_of_an_unreachable_node_stay_terminating_until_it_is_out_of_service(cluster):
    db = deployment("db", on={"a": 1, "b": 1}, kind="StatefulSet")
    cluster.arrange(node("a"), node("b"), db, deployment("web", on={"a": 1}))
    cluster.cut_off("a")
    plan = cluster.ask("drain", "a", "--dry-run", "--check", code=3)
    assert [each["workload"]["name"] for each in plan["moves"]] == ["web"]
    assert len(drain(cluster, "a", "--timeout=3s", code=1)["remaining"]) == len(plan["problems"]) == 2
    skipping = cluster.ask("drain", "a", "--dry-run", "--skip-wait-for-delete-timeout=60")
    assert [each["pod"] for each in skipping["problems"]] == ["db-0"]
    assert_cured(cluster, "NodeUnreachable", "out-of-service")
