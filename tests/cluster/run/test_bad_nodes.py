"""Pods do not start on the returned node, or one of them is slow to."""

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node, piled, policy, singles
from tests.support.charts import enable_direct_steering
from tests.support.commands import outcomes, reasons
from tests.support.webhooks import enable_steering
from tests.support.witness import Witness

IMPATIENT = {"readyTimeout": "2s", "cooldown": "0s"}


def restart_and_await_its_run(cluster):
    """It runs at once, and knows only what the cluster remembers."""
    cluster.sandbox.processes.stop("operator")
    cluster.expire_lease()
    runs = len(cluster.status().get("history", []))
    cluster.operate()
    return cluster.await_run(runs + 1)


@pytest.mark.parametrize(("strategy", "tried"), [("ScaleCycle", 1), ("Surge", 3)])
def test_a_node_on_which_nothing_starts_is_given_up_even_across_a_restart(cluster, strategy, tried):
    cluster.arrange(*piled(apps=8, cpu="200m"))
    cluster.kubelet.hold_on("b")
    with Witness(cluster.sandbox) as witness:
        cluster.operate()
        cluster.add(policy(strategy=strategy, limits=IMPATIENT))
        run = cluster.await_run()
        assert restart_and_await_its_run(cluster)["moves"] == []
    assert outcomes(run) == ["NotReady"] * tried
    assert len(witness.arrived) == tried
    assert len(witness.dipped) == len(run.get("unready", [])) == (strategy != "Surge")
    assert run["result"] == ("TooManyFailures" if strategy == "Surge" else "Incomplete")
    assert run["imbalance"]["after"] == pytest.approx(witness.imbalance())
    assert "DestinationFailed" in reasons(cluster.status()["plan"], "app")
    assert cluster.cooldowns()["/Node/b"]["failures"] == 1


def test_an_operator_killed_before_it_could_note_the_failure_sends_no_more_either(cluster):
    cluster.arrange(*piled(apps=8, cpu="200m"))
    cluster.kubelet.hold_on("b")
    with Witness(cluster.sandbox) as witness:
        cluster.operate()
        cluster.add(policy(strategy="Evict"))
        cluster.wait(lambda: cluster.layout()["b"], "a replacement")
        assert restart_and_await_its_run(cluster)["moves"] == []
    assert len(witness.dipped) == 1


@pytest.mark.parametrize("method", ["webhook", "direct"])
def test_a_good_node_is_filled_beside_a_bad_one(cluster, tmp_path, method):
    cluster.arrange(*map(node, "abc"), *singles(9))
    cluster.kubelet.hold_on("b")
    cluster.operate(
        *(enable_steering(cluster, tmp_path) if method == "webhook" else [enable_direct_steering(cluster)])
    )
    with Witness(cluster.sandbox) as witness:
        cluster.add(policy(limits={"readyTimeout": "4s"}))
        cluster.await_run()
        cluster.await_settled()
    assert 1 <= sum(where == "b" for _, where in witness.arrived) <= 3
    assert cluster.layout()["c"] >= 3
    assert witness.dipped == []
    assert [key for key in cluster.cooldowns() if key.startswith("/Node")] == ["/Node/b"]


def test_a_slow_replacement_is_named_with_its_reason_while_other_moves_go_on(cluster):
    others = [deployment(f"quick{number}", "200m", on={"a": 2}) for number in range(2)]
    cluster.arrange(node("a"), node("b"), deployment("slow", "500m", on={"a": 4}), *others)
    cluster.kubelet.hold(lambda labels: labels["app"] == "slow")
    originals = cluster.pod_names("slow")
    process = cluster.start_apply()
    cluster.await_surge("slow")
    (stuck,) = cluster.pod_names("slow") - originals
    waiting = {"waiting": {"reason": "ImagePullBackOff", "message": "no such tag"}}
    status = {
        "name": "app",
        "image": "app",
        "imageID": "",
        "ready": False,
        "restartCount": 0,
        "state": waiting,
    }
    cluster.set_status(kinds.POD, stuck, {"containerStatuses": [status]})
    cluster.await_words(
        f"{stuck} on b is not Ready yet: container app is waiting: ImagePullBackOff: no such tag"
    )
    cluster.wait(
        lambda: all(cluster.layout(each["metadata"]["name"]) == {"a": 1, "b": 1} for each in others),
        "the others",
    )
    cluster.kubelet.release()
    run = cluster.finish_apply(process)
    assert (run["result"], outcomes(run)) == ("Completed", ["Moved"] * 4)
