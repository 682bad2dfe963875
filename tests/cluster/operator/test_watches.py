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


def test_kopf_lists_the_policies_anew_if_its_list_expires_half_way(cluster):
    first_page = Answer(200, {"metadata": {"resourceVersion": "1", "continue": "old"}, "items": []})
    answers = [first_page, 410]

    def expire(request):
        is_kopfs = f"/{kinds.POLICY.plural}?" in request.path and "limit=100" in request.path
        return answers.pop(0) if is_kopfs and answers else None

    def is_watching():
        return any(
            f"/{kinds.POLICY.plural}?" in each.path and "watch=true" in each.path for each in proxy.requests
        )

    with Proxy(cluster.sandbox, before=expire) as proxy:
        operator = cluster.operate(server=proxy.url)
        cluster.wait(lambda: operator.poll() is not None or is_watching(), "the watch on policies")
        assert operator.poll() is None
    assert sum("continue=old" in each.path for each in proxy.requests) == 1
