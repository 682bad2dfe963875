"""Surges beside the real HorizontalPodAutoscaler controller."""

import pytest

from kube_rebalancer.model.kube import kinds
from tests.support.builders import deployment, node, pod, resource
from tests.support.commands import outcomes, staying
from tests.support.metrics_api import MetricsApi
from tests.support.witness import Witness

# Percent of the request, against a target of 80. Five pods at 68 need 4.25 replicas, and at 60 need 3.75.
USED = {"tight": 68, "roomy": 60}


@pytest.fixture
def measured(bare_cluster):
    """Runs the HPA controller. The list gains the name of each pod whenever it is measured."""
    names = []

    def usage(item, _):
        names.append(item["metadata"]["name"])
        return {"memory": f"{USED[item['metadata']['labels']['app']]}Mi"}

    with MetricsApi(bare_cluster, container_usage=usage):
        bare_cluster.sandbox.start_controllers(
            ["horizontalpodautoscaling"], ["--horizontal-pod-autoscaler-sync-period=200ms"]
        )
        yield names
        bare_cluster.sandbox.processes.stop("kube-controller-manager")


def on_memory(app):
    target = {"type": "Utilization", "averageUtilization": 80}
    spec = {
        "scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": app},
        "minReplicas": 4,
        "maxReplicas": 10,
        "metrics": [{"type": "Resource", "resource": {"name": "memory", "target": target}}],
    }
    return resource(kinds.HPA.api_version, kinds.HPA.name, app, "default", spec=spec)


def readings(cluster):
    return {
        hpa["metadata"]["name"]: metric["resource"]["current"]["averageUtilization"]
        for hpa in cluster.api.items(kinds.HPA.path())
        for metric in hpa["status"].get("currentMetrics") or ()
        if "resource" in metric
    }


def test_only_a_workload_whose_autoscaler_an_extra_pod_would_not_tip_is_surged(bare_cluster, measured):
    cluster = bare_cluster
    workloads = [deployment(app, "500m", "100Mi", on={"a": 3, "b": 1}) for app in USED]
    cluster.arrange(node("a"), node("b"), *workloads)
    cluster.add(*map(on_memory, USED))
    cluster.wait(lambda: readings(cluster) == USED, "the readings")

    assert {
        (each["reason"], each["message"]) for each in staying(cluster.plan(strategy="Surge"), "tight")
    } == {("CannotSurge", "an extra pod would make HorizontalPodAutoscaler tight add a replica")}

    with Witness(cluster.sandbox) as witness:
        run = cluster.apply(limits={"minOverlap": "2s"})
    assert outcomes(run) == ["Moved", "Moved"]
    strategies = {move["workload"]["name"]: move["strategy"] for move in run["moves"]}
    assert strategies == {"tight": "Evict", "roomy": "Surge"}
    assert (witness.most["tight"], witness.most["roomy"], witness.written) == (4, 5, [])
    cluster.assert_whole({"tight": 4, "roomy": 4})

    # To the HPA, the old pod of a Surge is just this: one more pod with the Deployment's labels.
    cluster.add(
        *(pod(f"extra-{app}", "500m", "100Mi", on="a", metadata={"labels": {"app": app}}) for app in USED)
    )
    cluster.wait(lambda: cluster.replicas()["tight"] > 4, "the extra pod to tip the HPA")
    # One sync ends before the next begins, and the first may not have known of the pod yet.
    cluster.wait(lambda: measured.count("extra-roomy") > 3, "the HPA to weigh the other extra pod")
    assert cluster.replicas()["roomy"] == 4
