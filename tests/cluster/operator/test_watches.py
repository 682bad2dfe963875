"""The operator's two watches: kopf's on policies, and our own on nodes."""

from kube_rebalancer.model.kube import kinds
from tests.support.builders import node, piled, policy
from tests.support.commands import outcomes
from tests.support.proxy import Proxy
from tests.support.stubs import Answer


def answering_watches(plural, status):
    return lambda request: status if f"/{plural}?" in request.path and "watch=true" in request.path else None


def test_a_refused_watch_on_policies_is_said_and_ends_with_the_refusal(cluster):
    cluster.arrange(node("a"))
    with Proxy(cluster.sandbox) as proxy:
        cluster.operate(server=proxy.url)
        cluster.add(policy())
        cluster.await_run()
        proxy.before = answering_watches(kinds.POLICY.plural, 403)
        proxy.cut_watches()
        message = cluster.await_condition("Ready", "NoAccess")["message"]
        assert "cannot watch rebalancepolicies: not permitted" in message
        proxy.before = lambda request: None
        cluster.await_condition("Ready", "Valid")


def test_a_cordoned_node_that_is_deleted_during_a_gap_in_the_watch_holds_no_run_back(cluster):
    cluster.arrange(*piled(apps=1, cpu="1"))
    (cordoned,) = cluster.add(node("c", spec={"unschedulable": True}))
    with Proxy(cluster.sandbox) as proxy:
        cluster.operate(server=proxy.url)
        cluster.add(policy(trigger={"maxWait": "2h"}))
        assert "c is cordoned" in cluster.await_condition("Progressing", "Maintenance")["message"]
        proxy.before = answering_watches("nodes", 410)
        proxy.cut_watches()
        cluster.await_condition("Ready", "NoAccess")
        cluster.api.write("DELETE", cluster.path_of(cordoned), {})
        proxy.before = lambda request: None
        assert outcomes(cluster.await_run(seconds=25)) == ["Moved"]


def test_a_policy_that_is_deleted_during_a_gap_in_the_watch_is_forgotten(cluster):
    cluster.arrange(node("a"))
    with Proxy(cluster.sandbox) as proxy:
        cluster.operate(server=proxy.url)
        older, _ = cluster.add(policy("a-older"), policy())
        cluster.await_condition("Ready", "Overlapping")
        proxy.before = answering_watches(kinds.POLICY.plural, 403)
        proxy.cut_watches()
        cluster.await_condition("Ready", "NoAccess")
        cluster.api.write("DELETE", cluster.path_of(older), {})
        expired = {"type": "ERROR", "object": {"kind": "Status", "code": 410}}
        answers = [Answer(200, expired)]
        refuse = answering_watches(kinds.POLICY.plural, True)
        proxy.before = lambda request: answers.pop() if answers and refuse(request) else None
        cluster.await_condition("Ready", "Valid")
        assert "a-older" not in cluster.endpoint("/metrics")
