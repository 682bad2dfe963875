"""What Kubernetes has gained since the newest version that the sandbox can run."""

import pytest

from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.scores import plugin_scores
from tests.support.builders import container, deployment, node, piled, pod, taint
from tests.support.commands import cli, cli_json, moved_apps, staying
from tests.support.incoming import fitting, incoming
from tests.support.offline import as_list, changed, expand, plan_of

GPU = "nvidia.com/gpu"
MIB = 2**20


def why_staying(plan, prefix="app"):
    return {(each["reason"], each["message"]) for each in staying(plan, prefix)}


def saved(objects):
    return cli("snapshot", "-f", "-", stdin=as_list(objects)).stdout


@pytest.mark.parametrize(
    "field",
    [{"schedulingGroup": {"podGroupName": "gang"}}, {"workloadRef": {"name": "w", "podGroup": "gang"}}],
)
def test_a_member_of_a_pod_group_stays(field):
    plan = plan_of(expand(piled(**field)))
    assert why_staying(plan) == {("Unpredictable", "it is scheduled together with its pod group")}
    assert plan["moves"] == []


def test_a_pod_with_an_eviction_responder_stays_and_the_responder_is_named():
    plan = plan_of(expand(piled(evictionResponders=[{"name": "example.com/migrator", "priority": 10000}])))
    message = "its eviction responder example.com/migrator wants a say before it goes"
    assert (why_staying(plan), plan["moves"]) == ({("OptedOut", message)}, [])


def test_a_device_that_a_driver_serves_is_unpredictable_and_not_insufficient():
    trainer = deployment("gpu", on={"a": 1}, containers=[container("2", resources={"limits": {GPU: 1}})])
    status = {"extendedResourceClaimStatus": {"resourceClaimName": "gpu-0-x", "requestMappings": []}}
    objects = changed(expand([node("a"), node("b"), trainer]), "Pod", "gpu-0", status=status)
    message = "it got its devices through a resource claim, which only their driver can place"
    assert why_staying(plan_of(objects, allow=["Devices"]), "gpu") == {("Unpredictable", message)}
    (reread,) = staying(cli_json("plan", "-f", "-", stdin=saved(objects)), "gpu")
    assert message in [each["message"] for each in reread["blockers"]]


RESTART_ALL = container(name="init", restartPolicyRules=[{"action": "RestartAllContainers"}])
BOUND = container("500m", volumeMounts=[{"name": "keys", "mountPath": "/k", "bindMountOptions": ["noexec"]}])
NEEDS = {
    "RestartAllContainersOnContainerExits": {"initContainers": [RESTART_ALL]},
    "UserNamespacesHostNetworkSupport": {"hostNetwork": True, "hostUsers": False},
    "VolumeBindMountOptions": {"containers": [BOUND], "volumes": [{"name": "keys", "secret": {}}]},
}


@pytest.mark.parametrize("feature", NEEDS)
def test_a_pod_goes_only_to_a_node_that_declares_the_features_it_needs(feature):
    nodes = [node(name, status={"declaredFeatures": [feature]}) for name in "ac"]
    nodes.append(node("b", status={"declaredFeatures": ["Another"]}))
    plan = plan_of(expand([*nodes, deployment("web", on={"a": 6}, **NEEDS[feature])]))
    assert {move["to"] for move in plan["moves"]} == {"c"}
    assert filters.summary(*incoming([*nodes, pod("new", **NEEDS[feature])])) == (
        "2/3 nodes are available: 1 node(s) didn't match Pod's required features."
    )


def test_a_pod_that_comes_close_to_needing_a_feature_fits_anywhere():
    restarting = container(restartPolicyRules=[{"action": "Restart"}])
    assert fitting([node("a"), pod("new", hostUsers=False, containers=[restarting])]) == ["a"]


@pytest.mark.parametrize(
    ("operator", "value", "tolerated"),
    [("Gt", "900", ["1000"]), ("Lt", "900", ["-5", "0", "95"]), ("Gt", "0900", []), ("Ge", "900", [])],
)
def test_a_toleration_compares_plain_integers(operator, value, tolerated):
    values = ["-5", "0", "95", "900", "1000", "+1000", "01000", "9" * 19, "high", ""]
    nodes = [node(f"n{each}", taints=[taint("sla", value=each)]) for each in values]
    new = pod("new", tolerations=[{"key": "sla", "operator": operator, "value": value}])
    assert fitting([*nodes, new]) == [f"n{each}" for each in tolerated]


@pytest.mark.parametrize(("version", "score"), [("v1.35.0", 0), ("v1.36.0", 100), ("v1.37.0", 49)])
def test_an_image_volume_draws_its_pod_as_each_version_scores_it(version, score):
    images = [{"names": ["example.invalid/model:latest"], "sizeBytes": 2000 * MIB}]
    new = pod("new", volumes=[{"name": "model", "image": {"reference": "example.invalid/model"}}])
    ledger, shape = incoming([node("a"), node("b", status={"images": images}), new], version)
    assert plugin_scores(ledger, shape, ledger.table.all)["ImageLocality"].tolist() == [0, score]


def test_an_image_volume_does_not_pin_its_pod():
    volumes = [{"name": "model", "image": {"reference": "example.invalid/model:1"}}]
    assert moved_apps(plan_of(expand(piled(volumes=volumes)))) == ["app0", "app1"]
