"""The size that a replacement will have, where the running pod's differs from its template's."""

import pytest

from kube_rebalancer.planning.protections.owners import find_workload
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.replacement import Admission
from tests.support.builders import container, deployment, node
from tests.support.offline import changed, expand, snapshot_of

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
