"""The plans for a large cluster, which a child process makes."""

import sys
from types import SimpleNamespace

import pytest

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.moves.steering.webhook_surge import WebhookSteering
from kube_rebalancer.operator.planner_process import plan_apart
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.run.live_plan import PlanRequest, plan_afresh
from tests.support.builders import deployment, node, piled, policy, resource
from tests.support.commands import outcomes

MANY_NODES = SimpleNamespace(nodes=lambda _: range(50))


def request_for(**spec):
    situation = Situation(now=Clock().now(), steering=True)
    return PlanRequest(parse_policy(policy(**spec)).spec, situation, WebhookSteering(Clock()))


def test_it_is_the_plan_that_this_process_would_make_and_a_refusal_keeps_its_words(cluster):
    cluster.arrange(*piled(), deployment("db", "2", on={"a": 1}, kind="StatefulSet"))
    api = connect(Clock(), str(cluster.operator_kubeconfig()))
    request = request_for(
        trigger={"windows": [{"start": "01:00", "end": "02:00", "timeZone": "Europe/Paris"}]}
    )
    plan = plan_apart(MANY_NODES, api, request).plan
    assert plan.moves
    assert plan.skipped
    assert plan == plan_afresh(api, request).plan

    cluster.add(resource("v1", "ServiceAccount", "nobody", "default"))
    cluster.sandbox.write_kubeconfig("operator", cluster.sandbox.service_account_token("default", "nobody"))
    with pytest.raises(RebalancerError, match=r"not permitted: .* cannot list"):
        plan_apart(MANY_NODES, api, request)


def test_the_operator_previews_and_measures_a_large_cluster_in_a_child(cluster):
    others = [node(f"other-{number}", labels={"pool": "other"}) for number in range(48)]
    cluster.arrange(*piled(apps=1, cpu="1", nodeSelector={"pool": "main"}), *others)
    for name in "ab":
        cluster.kubectl("label", "node", name, "pool=main")
    cluster.operate()
    cluster.add(policy(annotations={"dry-run": "true"}, balance={"poolBy": ["pool"]}))
    cluster.await_condition("Balanced", "Fixable")
    cluster.annotate({"approve": cluster.status()["plan"]["id"]})
    run = cluster.await_run()
    assert (outcomes(run), run["imbalance"]["after"]) == (["Moved"], 0)


@pytest.mark.parametrize(("script", "words"), [("kill -9 $$", "want of memory"), ("exit 1", "failed")])
def test_a_child_that_dies_is_an_error_and_no_plan(tmp_path, monkeypatch, world_of, script, words):
    python = tmp_path / "python"
    python.write_text(f"#!/bin/sh\n{script}\n")
    python.chmod(0o755)
    monkeypatch.setattr(sys, "executable", str(python))
    with pytest.raises(RebalancerError, match=words):
        plan_apart(MANY_NODES, world_of().api, request_for())
