"""What a policy's status tells at a glance."""

import json

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node, piled, policy

POLICY = kinds.POLICY.path(name="test")
DRY_RUN = {"dry-run": "true"}


def test_verdict_and_advice_show_in_columns_and_conditions_and_the_patch_does_what_it_says(cluster):
    volume = {"volumes": [{"name": "host", "hostPath": {"path": "/srv"}}]}
    critical = {"priorityClassName": "system-cluster-critical"}
    cluster.arrange(
        *piled(apps=1, cpu="1", **critical), deployment("twice", "10m", on={"a": 1}, **critical, **volume)
    )
    cluster.operate()
    cluster.add(policy(annotations=DRY_RUN))
    advised = cluster.await_condition("Advised", "ChangeWouldHelp")
    plan = cluster.status()["plan"]
    best, left = plan["advice"][0], plan["imbalance"]["after"]
    assert best["patch"] == {"spec": {"allow": ["SystemCritical"]}}
    promise = f"Allow SystemCritical: down from {left:g} to {best['imbalance']:g} points, with 1 move. "
    assert advised["message"].startswith(promise)
    assert best["risk"] in advised["message"]
    # Blockers are listed only where they add to the reason.
    assert [len(each.get("blockers", ())) for each in plan["skipped"]] == [0, 0, 2]

    heading, row = cluster.kubectl("get", "rbp", "-o", "wide").stdout.splitlines()
    released = "NAME READY IMBALANCE BALANCE PROGRESS PLANNED MOVED LAST RUN AGE"
    assert " ".join(heading.split()) == f"{released} AFTER ADVICE CONFIRMED PLAN VERDICT"
    assert row[heading.index("ADVICE") :].startswith("Allow SystemCritical ")
    assert row[heading.index("VERDICT") :] == cluster.condition("Balanced")["message"]

    cluster.kubectl("patch", "rbp", "test", "--type=merge", "-p", json.dumps(best["patch"]))
    assert cluster.await_condition("Advised", "NoAdvice")["status"] == "False"
    plan = cluster.status()["plan"]
    assert (plan["imbalance"]["after"], plan["moveCount"]) == (best["imbalance"], best["moveCount"])
    assert "SystemCritical" not in cluster.kubectl("get", "rbp").stdout


def test_a_status_of_the_released_form_is_carried_on(cluster):
    cluster.arrange(node("a"), node("b"))
    cluster.add(policy())
    then = "2025-01-01T00:00:00Z"
    brief = {
        "startTime": then,
        "endTime": then,
        "trigger": "NodeReturned",
        "result": "MoveLimit",
        "imbalance": {"before": 50, "after": 25},
        "counts": {"moved": 1, "failed": 0, "abandoned": 0, "mispredicted": 0},
    }
    ready = {"type": "Ready", "status": "True", "reason": "Valid", "message": "", "lastTransitionTime": then}
    stored = {
        "observedGeneration": 1,
        "conditions": [ready],
        "dueSince": then,
        "imbalance": 25,
        "plan": {"kind": "Plan", "state": "Fixable", "moveCount": 1, "skipped": []},
        "lastRun": {**brief, "kind": "RunResult", "message": "", "moves": []},
        "history": [brief],
    }
    cluster.patch(f"{POLICY}/status", {"status": stored})
    cluster.operate()
    assert cluster.await_run(2)["trigger"] == "LeaseAcquired"
    assert cluster.status()["history"][1] == brief
    assert cluster.condition("Ready")["lastTransitionTime"] == then


def test_a_slow_replacement_is_named_in_the_condition_and_the_log_while_other_moves_go_on(cluster):
    cluster.arrange(*piled())
    originals = cluster.pod_names("app0")
    cluster.kubelet.hold(lambda labels: labels["app"] == "app0")
    cluster.operate()
    cluster.add(policy())
    (slow,) = cluster.until(lambda: cluster.pod_names("app0") - originals, "the replacement")
    cluster.wait(lambda: slow in cluster.condition("Progressing")["message"], "the pod to be named")
    assert any(slow in line and "Policy test" in line for line in cluster.log().splitlines())
    assert cluster.layout("app1") == {"a": 1, "b": 1}
    assert cluster.condition("Ready")["status"] == "True"

    cluster.kubelet.release()
    run = cluster.await_run()
    assert (run["result"], run["state"], run["measured"]) == ("Completed", "WithinTolerance", True)
    assert slow not in cluster.condition("Progressing")["message"]
