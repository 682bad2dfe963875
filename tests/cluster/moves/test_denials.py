"""A Surge that admission would refuse is not started, and the message says who refuses."""

import pytest

from kube_rebalancer.cluster.client.api import MERGE_PATCH
from kube_rebalancer.model.kube import kinds
from tests.support.builders import piled, policy, resource
from tests.support.commands import outcomes
from tests.support.webhooks import mutating

ADMISSION = "admissionregistration.k8s.io/v1"
NEW_VARIABLE = [{"op": "add", "path": "/spec/containers/0/env", "value": [{"name": "A", "value": "hush"}]}]
NEW_IMAGE = [{"op": "replace", "path": "/spec/containers/0/image", "value": "example.invalid/mirrored"}]


def refusal_of_a_patch(cluster):
    path = kinds.POD.path("default", min(cluster.pod_names()))
    return cluster.refusal("PATCH", path, {"metadata": {"annotations": {"a": "b"}}}, MERGE_PATCH)


def refused_surge(cluster, *, by_operator=False):
    before = cluster.pods()
    if by_operator:
        cluster.operate()
        cluster.add(policy(strategy="Surge"))
    (move,) = (cluster.await_run() if by_operator else cluster.apply(code=1, strategy="Surge"))["moves"]
    assert move["outcome"] == "NotPermitted"
    assert cluster.pods() == before
    assert "RBAC" not in move["message"]
    return move["message"]


@pytest.mark.parametrize("code", [400, 403])
def test_a_webhook_that_denies_the_handover_is_named(cluster, tmp_path, code):
    cluster.arrange(*piled(apps=1, cpu="1"))
    with mutating(cluster, tmp_path, lambda _: [], "UPDATE", {"code": code, "message": "owners are fixed"}):
        message = refused_surge(cluster)
    assert "the admission webhook mutate.example.com denies" in message
    assert "owners are fixed" in message


def test_an_admission_policy_that_denies_the_handover_is_named(cluster):
    cluster.arrange(*piled(apps=1, cpu="1"))
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["pods"], "operations": ["UPDATE"]}
    frozen = {
        "matchConstraints": {"resourceRules": [rule]},
        "validations": [{"expression": "false", "message": "pods are frozen"}],
    }
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}
    _, bound = cluster.add(
        resource(ADMISSION, "ValidatingAdmissionPolicy", "frozen", spec=frozen),
        resource(ADMISSION, "ValidatingAdmissionPolicyBinding", "frozen", spec=binding),
    )
    cluster.wait(lambda: refusal_of_a_patch(cluster), "the policy to be in force")
    message = refused_surge(cluster)
    # The server is slow to forget a policy, and the next test may share it.
    cluster.api.write("DELETE", cluster.path_of(bound), {})
    cluster.wait(lambda: not refusal_of_a_patch(cluster), "the policy to be lifted")
    assert "the admission policy frozen denies" in message
    assert "pods are frozen" in message


def test_a_pod_whose_spec_a_webhook_alters_on_update_can_be_moved_only_by_evict(cluster, tmp_path):
    cluster.arrange(*piled(apps=1, cpu="1"))
    with mutating(cluster, tmp_path, lambda _: NEW_VARIABLE, "UPDATE"):
        assert "failed with 422" in refusal_of_a_patch(cluster)
        message = refused_surge(cluster)
        assert outcomes(cluster.apply("--ignore-cooldowns", strategy="Evict")) == ["Moved"]
    assert "alters this pod's spec on every update, so only Evict can move it" in message
    assert "hush" not in message


@pytest.mark.parametrize("by_operator", [False, True], ids=["apply", "operator"])
def test_no_surge_gives_a_webhook_the_occasion_to_change_a_serving_pods_image(cluster, tmp_path, by_operator):
    cluster.arrange(*piled(apps=1, cpu="1"))
    with mutating(cluster, tmp_path, lambda _: NEW_IMAGE, "UPDATE"):
        assert refusal_of_a_patch(cluster) is None
        assert "only Evict can move it" in refused_surge(cluster, by_operator=by_operator)
