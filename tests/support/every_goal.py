"""Gives every goal something to do in a cluster, and a policy that has them all on."""

import random
from datetime import timedelta

from tests.support.builders import merged, pod, taint
from tests.support.offline import NOW
from tests.support.usage import pod_metrics, pods_among

ALL_ON = {
    "makeRoom": True,
    "evacuate": {"when": ["Taint", "Cordon", "Eviction"]},
    "recycle": {"maxPodAge": "720h", "maxRestarts": 5},
}
MODES = {"usage": {"load": "Both"}, "pack": {"mode": "Pack"}}
UNSCHEDULABLE = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def with_work_for_all(objects, seed, *, share=0.1, pending=("2", "3"), **pending_spec):
    """This share of the pods is old, and as many restart. A node is tainted, and some pods are Pending."""
    rng = random.Random(seed)
    tainted = rng.choice([each for each in objects if each["kind"] == "Node"])

    def changed(item):
        if item is tainted:
            return merged(item, {"spec": {"taints": [*item["spec"]["taints"], taint("reserved")]}})
        if item["kind"] != "Pod":
            return item
        born = NOW - timedelta(days=40 if rng.random() < share else 1)
        restarts = [{"name": "app", "restartCount": 9}] if rng.random() < share else []
        aged = {
            "metadata": {"creationTimestamp": born.isoformat()},
            "status": {"containerStatuses": restarts},
        }
        return merged(item, aged)

    objects = list(map(changed, objects))
    usage = [pod_metrics(each, f"{rng.choice([20, 100, 300, 900])}m") for each in pods_among(objects)]
    status = {"phase": "Pending", "conditions": [UNSCHEDULABLE]}
    waiting = [
        {**pod(f"needy{number}", cpu, **pending_spec), "status": status} for number, cpu in enumerate(pending)
    ]
    return [*objects, *usage, *waiting]
