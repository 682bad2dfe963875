"""Whether a pod that we create is a true replica."""

import pytest

from kube_rebalancer.moves.steering import own_pod
from tests.support.builders import OURS, container, merged, pod, spread

TEMPLATE = {"metadata": {"labels": {"app": "web", "role": "follower"}}}
MARKED = {
    "metadata": {"annotations": {OURS + "move": "v2.created"}},
    "spec": {"schedulingGates": [{"name": OURS + "steering"}]},
}


def admitted(token, cpu="1", **resources):
    name = f"kube-api-access-{token}"
    app = container(cpu, volumeMounts=[{"name": name, "mountPath": "/token"}], resources=resources)
    metadata = {**TEMPLATE["metadata"], "uid": token}
    return pod(token, containers=[app], volumes=[{"name": name, "projected": {}}], metadata=metadata)


OUR_POD, TWIN, SIBLING = (
    merged(admitted("aaaaa"), MARKED),
    merged(admitted("bbbbb"), MARKED),
    admitted("ccccc"),
)
SPEC_CHANGES = [
    ({"affinity": {"nodeAffinity": {}}}, "affinity"),
    ({"tolerations": [{"key": "spot"}]}, "tolerations"),
    ({"priorityClassName": "high"}, "priority class name"),
    ({"readinessGates": [{"conditionType": "registered"}]}, "readiness gates"),
    ({"volumes": []}, "volumes"),
    ({"fieldOfTheFuture": True}, "field of the future"),
]


def difference(ours=OUR_POD, twin=TWIN, siblings=(SIBLING,)):
    return own_pod.difference(ours, twin=twin, siblings=list(siblings), template=TEMPLATE)


@pytest.mark.parametrize(
    ("change", "what"),
    [
        *(({"spec": spec}, what) for spec, what in SPEC_CHANGES),
        ({"spec": admitted("bbbbb", "2")["spec"]}, "resources"),
        ({"spec": {"resources": {"limits": {"cpu": "2"}}}}, "resources"),
        ({"metadata": {"labels": {"sized": "yes"}}}, "labels"),
        ({"metadata": {"annotations": {"sized": "yes"}}}, "annotations"),
    ],
)
def test_any_difference_from_the_replica_sets_pod_is_named(change, what):
    assert difference(twin=merged(TWIN, change)).endswith(f"its ReplicaSet owns in its {what}")


@pytest.mark.parametrize(
    ("spec", "what"),
    [*SPEC_CHANGES, (admitted("ccccc", limits={"example.com/gpu": "1"})["spec"], "other resources")],
)
def test_a_difference_from_every_sibling_is_named(spec, what):
    other = merged(SIBLING, {"spec": spec})
    assert difference(siblings=[other]).endswith(f"its siblings in its {what}")
    assert difference(siblings=[other, SIBLING]) is None


def test_what_happens_to_a_running_pod_is_no_difference():
    metadata = {"labels": {"role": "leader", "zone": "z"}, "annotations": {"ip": "x"}, "finalizers": ["x/y"]}
    spec = {"nodeName": "a", "ephemeralContainers": [container()], "imagePullSecrets": [{"name": "old"}]}
    assert difference(siblings=[merged(admitted("ccccc", "2"), {"metadata": metadata, "spec": spec})]) is None


def test_a_sibling_from_before_label_keys_were_merged_into_selectors_is_alike():
    old = spread("web", matchLabelKeys=["role"])
    new = [merged(old[0], {"labelSelector": {"matchExpressions": [{"key": "role"}]}})]
    ours, twin, sibling = (
        merged(each, {"spec": {"topologySpreadConstraints": rules}})
        for each, rules in ((OUR_POD, new), (TWIN, new), (SIBLING, old))
    )
    assert difference(ours, twin, [sibling]) is None
