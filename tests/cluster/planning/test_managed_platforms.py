"""The marks by which EKS, AKS and OpenShift go. No real one of them is used."""

from kube_rebalancer.model.kube import kinds
from tests.support.builders import node, piled, policy, taint
from tests.support.charts import by_name, render
from tests.support.commands import outcomes


def test_a_fargate_node_is_never_balanced(cluster):
    label = "eks.amazonaws.com/compute-type"
    full, _, *workloads = piled()
    cluster.arrange(full, node("b", labels={label: "fargate"}), *workloads)
    assert cluster.plan()["moves"] == []
    cluster.patch(kinds.NODE.path(name="b"), {"metadata": {"labels": {label: "ec2"}}})
    assert [move["to"] for move in cluster.plan()["moves"]] == ["b", "b"]


def test_a_run_waits_until_openshift_has_updated_the_last_node_of_the_pool(cluster):
    cluster.arrange(*piled(replicas=3), node("c", taints=[taint("UpdateInProgress", "PreferNoSchedule")]))
    cluster.operate()
    cluster.add(policy())
    waiting = cluster.await_condition("Progressing", "Maintenance")
    assert "OpenShift" in waiting["message"]
    assert cluster.layout() == {"a": 6}
    cluster.patch(kinds.NODE.path(name="c"), {"spec": {"taints": None}})
    assert outcomes(cluster.await_run()) == ["Moved"] * 4


def test_both_webhooks_tell_aks_to_leave_their_selectors_alone():
    objects = by_name(render("steering.enabled=true", "guard.enabled=true").stdout)
    for kind in ("MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"):
        assert (
            objects[kind, "kube-rebalancer"]["metadata"]["annotations"]["admissions.enforcer/disabled"]
            == "true"
        )
