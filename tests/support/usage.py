"""Usage as `kubectl get podmetrics` gives it."""

from tests.support.builders import resource
from tests.support.offline import NOW


def pod_metrics(pod, cpu, memory="10Mi", at=NOW):
    containers = [
        {"name": each["name"], "usage": {"cpu": "0", "memory": "0"}} for each in pod["spec"]["containers"]
    ]
    containers[0]["usage"] = {"cpu": cpu, "memory": memory}
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    fields = {"timestamp": at.isoformat(), "containers": containers}
    return resource("metrics.k8s.io/v1beta1", "PodMetrics", name, namespace, **fields)


def pods_among(objects):
    return [each for each in objects if each["kind"] == "Pod"]
