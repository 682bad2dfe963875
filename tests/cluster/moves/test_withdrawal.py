"""Withdrawal under the real Eviction API and the chart's admission policy, and the warnings' remedies."""

import pytest

from kube_rebalancer.cluster.client.api import MERGE_PATCH
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.withdrawal import is_withdrawn
from tests.support.builders import budget, deployment, node, piled, policy, service
from tests.support.charts import operator_api
from tests.support.commands import outcomes
from tests.support.witness import Witness

ON = {"limits": {"withdrawal": "1s"}}


def test_the_operator_withdraws_with_the_charts_permissions_and_within_a_budget(cluster):
    cluster.arrange(*piled(apps=1, cpu="1"), service("app0"), budget("app0", maxUnavailable=1))
    cluster.operate()
    with Witness(cluster.sandbox) as witness:
        cluster.add(policy(limits={"withdrawal": "2s"}))
        cluster.wait(lambda: any(map(is_withdrawn, cluster.pods())), "the withdrawal")
        assert outcomes(cluster.await_run()) == ["Moved"]
    assert witness.dipped == []


def test_the_admission_policy_allows_a_withdrawal_and_its_end_and_no_other_change_of_conditions(cluster):
    cluster.arrange(node("a"), deployment("web", on={"a": 1}))
    api, (pod,) = operator_api(cluster), cluster.pods()
    path = f"{cluster.path_of(pod | {'apiVersion': 'v1', 'kind': 'Pod'})}/status"
    others = [each for each in pod["status"]["conditions"] if each["type"] != "Ready"]

    def ready(status, reason="", rest=others):
        return {"status": {"conditions": [*rest, {"type": "Ready", "status": status, "reason": reason}]}}

    def assert_refused(patch, words="only withdraw a Ready pod"):
        with pytest.raises(RebalancerError, match=words):
            api.write("PATCH", path, patch, MERGE_PATCH)

    assert_refused(ready("False", "Other"))
    assert_refused(ready("False", "Withdrawn", others[1:]))
    assert_refused({"status": {"nominatedNodeName": "a"}}, "only with steering")
    api.write("PATCH", path, ready("False", "Withdrawn"), MERGE_PATCH)
    api.write("PATCH", path, ready("True"), MERGE_PATCH)
    cluster.patch(path, ready("False", "ContainersNotReady"))
    assert_refused(ready("True"))
    assert_refused(ready("False", "Withdrawn"))


def test_each_warning_goes_once_its_remedy_is_pasted(cluster):
    public = service("web", type="LoadBalancer", internalTrafficPolicy="Local")
    cluster.arrange(node("a"), deployment("web", on={"a": 1}), public)
    warnings = cluster.add(node("b")) and cluster.ask("drain", "a", "--dry-run")["warnings"]
    assert [each["reason"] for each in warnings] == ["LocalTraffic", "NoPreStop", "NoReadinessProbe"]
    for each in warnings:
        cluster.paste(each["remedy"])
    cluster.wait(
        lambda: cluster.api.get(kinds.DEPLOYMENT.path("default", "web"))["status"]["observedGeneration"] == 3,
        "the rollout",
    )
    cluster.await_settled()
    forecast = cluster.ask("drain", *cluster.layout(), "--dry-run")
    assert (len(forecast["moves"]), "warnings" in forecast) == (1, False)
