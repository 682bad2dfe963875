"""The size that a replacement will have, where the running pod's differs from its template's."""

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.planning.protections.owners import find_workload
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.replacement import Admission
from tests.support.builders import container, deployment, node, resource
from tests.support.commands import reasons
from tests.support.offline import changed, expand, plan_of, snapshot_of

ENI = "vpc.amazonaws.com/pod-eni"
RESIZED = {"generation": 2, "managedFields": [{"manager": "kubectl", "subresource": "resize"}]}
EDITED = {"generation": 2, "managedFields": [{"manager": "kubelet", "subresource": "status"}]}


def replacement_in(objects):
    snapshot = snapshot_of(objects)
    pod = snapshot.pods["default", "web-0"]
    return Ledger(snapshot).shape(Admission(snapshot).replacement(pod, find_workload(snapshot, pod)))


@pytest.mark.parametrize(
    ("metadata", "running", "cpu"),
    [(EDITED, "2", 2000), (EDITED, "100m", 500), (RESIZED, "2", 500), (RESIZED, "100m", 500)],
)
def test_only_a_proven_resize_sheds_a_larger_size_and_never_another_resource(metadata, running, cpu):
    grown = container(running, resources={"requests": {ENI: "1"}})
    objects = expand([node("a"), deployment("web", "500m", on={"a": 1})])
    objects = changed(objects, "Pod", "web-0", metadata=metadata, spec={"containers": [grown]})
    assert replacement_in(objects).requests == {"cpu": cpu, ENI: 1, "pods": 1}


@pytest.mark.parametrize(
    ("metadata", "running", "cpu"), [(EDITED, "2", 2000), (EDITED, "100m", 500), (RESIZED, "2", 500)]
)
def test_pod_level_requests_follow_the_same_rule(metadata, running, cpu):
    web = deployment("web", None, on={"a": 1}, resources={"requests": {"cpu": "500m"}})
    sized = {"resources": {"requests": {"cpu": running}}}
    objects = changed(expand([node("a"), web]), "Pod", "web-0", metadata=metadata, spec=sized)
    assert replacement_in(objects).requests["cpu"] == cpu


def boost(**cpu):
    return {"startupBoost": {"cpu": cpu}}


def for_containers(**policy):
    return {"resourcePolicy": {"containerPolicies": [{"containerName": "*", **policy}]}}


def vpa(mode="Off", **spec):
    spec = {"targetRef": {"kind": "Deployment", "name": "web"}, "updatePolicy": {"updateMode": mode}, **spec}
    status = {
        "recommendation": {"containerRecommendations": [{"containerName": "app", "target": {"cpu": "700m"}}]}
    }
    return resource(kinds.VPA.api_version, kinds.VPA.name, "web", "default", spec=spec, status=status)


@pytest.mark.parametrize(
    ("autoscaler", "starting", "settled"),
    [
        (vpa(**boost(factor=3)), 1500, 500),
        (vpa("Initial", **boost(type="Factor", factor=3)), 2100, 700),
        (vpa(**boost(type="Quantity", quantity="2")), 2500, 500),
        (vpa(**for_containers(**boost(factor=2))), 1000, 500),
        (vpa(**boost(factor=3), **for_containers(**boost(factor=1))), 500, 500),
        (vpa(**boost(factor=3), **for_containers(mode="Off")), 500, 500),
        (vpa(**boost(factor=3), **for_containers(controlledValues="RequestsOnly")), 999, 500),
    ],
)
def test_a_startup_boost_raises_what_the_scheduler_counts_and_not_the_load(autoscaler, starting, settled):
    web = deployment("web", on={"a": 1}, containers=[container("500m", resources={"limits": {"cpu": "1"}})])
    shape = replacement_in(expand([node("a"), web, autoscaler]))
    assert (shape.held["cpu"], shape.scored_incoming[0], shape.requests["cpu"]) == (
        starting,
        starting,
        settled,
    )


def test_a_pod_that_is_still_boosted_is_not_boosted_twice():
    objects = expand([node("a"), deployment("web", on={"a": 1}), vpa(**boost(factor=3))])
    shape = replacement_in(changed(objects, "Pod", "web-0", spec={"containers": [container("1500m")]}))
    assert (shape.held["cpu"], shape.requests["cpu"]) == (1500, 500)


@pytest.mark.parametrize("steering", [False, True])
@pytest.mark.parametrize(("factor", "moves"), [(2, 3), (4, 2), (8, 1), (9, 0)])
def test_boosted_pods_must_fit_together_at_their_full_size_and_are_balanced_at_the_settled(
    factor, moves, steering
):
    objects = [node("a"), node("b"), deployment("web", "500m", on={"a": 6}), vpa(**boost(factor=factor))]
    plan = plan_of(expand(objects), steering)
    assert [move["to"] for move in plan["moves"]] == ["b"] * moves
    assert plan["imbalance"]["after"] == 75 - 25 * moves


def test_a_quota_must_have_room_for_the_boost():
    status = {"hard": {"requests.cpu": "4"}, "used": {"requests.cpu": "3"}}
    quota = resource("v1", "ResourceQuota", "cpu", "default", status=status)
    objects = [node("a"), node("b"), deployment("web", "500m", on={"a": 6}), quota]
    assert plan_of(expand([*objects, vpa(**boost(factor=2))]))["moves"]
    assert reasons(plan_of(expand([*objects, vpa(**boost(factor=4))])), "web") == {"Quota"}
