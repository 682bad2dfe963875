"""Clusters that exist only as objects, for testing what does no I/O."""

import json
from collections import Counter
from datetime import UTC, datetime

from kube_rebalancer.cluster.saved import load_saved
from kube_rebalancer.model.policy import parse_policy
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from tests.support.builders import policy, resource

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def _controlled_by(kind, name):
    return [
        {"apiVersion": "apps/v1", "kind": kind, "name": name, "uid": f"{kind}-{name}", "controller": True}
    ]


def expand(objects):
    """Adds what the controllers would: each Deployment's status, its ReplicaSet, and its Ready pods."""
    expanded = []
    for item in objects:
        if item["kind"] != "Deployment":
            expanded.append(item)
            continue
        name, namespace, spec = item["metadata"]["name"], item["metadata"]["namespace"], item["spec"]
        status = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), spec["replicas"])
        expanded.append({**{key: value for key, value in item.items() if key != "on"}, "status": status})
        owned = {"ownerReferences": _controlled_by("Deployment", name)}
        expanded.append(
            resource("apps/v1", "ReplicaSet", name, namespace, metadata=owned, spec=spec, status=status)
        )
        metadata = {**spec["template"]["metadata"], "ownerReferences": _controlled_by("ReplicaSet", name)}
        running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
        for number, node in enumerate(Counter(item["on"]).elements()):
            placed = {**spec["template"]["spec"], "nodeName": node}
            expanded.append(
                resource(
                    "v1", "Pod", f"{name}-{number}", namespace, metadata=metadata, spec=placed, status=running
                )
            )
    return expanded


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "items": objects, "kind": "List"}).encode()


def snapshot_of(objects):
    return load_saved([("objects", as_list(objects))]).view.snapshot


def plan_of(objects, steering=False, **spec):
    situation = Situation(now=NOW, steering=steering)
    return make_plan(snapshot_of(objects), parse_policy(policy(**spec)).spec, situation).to_builtins()
