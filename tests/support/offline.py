"""Clusters that exist only as objects, for testing what does no I/O."""

import io
import json
from collections import Counter
from datetime import UTC, datetime

from kube_rebalancer.cli.commands.drain import forecast
from kube_rebalancer.cli.inputs import Inputs
from kube_rebalancer.clock import Clock
from kube_rebalancer.files.file_text import cluster_limit, policy_limit, text_in
from kube_rebalancer.files.saved import policy_in, saved_in
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.model.snapshot import View
from kube_rebalancer.planning.drain.request import DrainRequest
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from tests.support.builders import merged, policy, resource

NOW = datetime(2030, 1, 1, tzinfo=UTC)


def _controlled_by(kind, name, namespace):
    uid = f"{kind}-{name}" if namespace == "default" else f"{kind}-{namespace}-{name}"
    group = "batch" if kind == "Job" else "apps"
    return [{"apiVersion": f"{group}/v1", "kind": kind, "name": name, "uid": uid, "controller": True}]


def expand(objects):
    """Adds what the controllers would: each workload's status, a Deployment's ReplicaSet, and Ready pods."""
    objects, expanded = list(objects), []
    for item in objects:
        if item["kind"] == "DaemonSet":
            nodes = [each["metadata"]["name"] for each in objects if each["kind"] == "Node"]
            expanded += [item, *_pods(item, "DaemonSet", nodes)]
        elif "on" in item:
            expanded += _running(item)
        else:
            expanded.append(item)
    return expanded


def _running(workload):
    name, namespace, spec = workload["metadata"]["name"], workload["metadata"]["namespace"], workload["spec"]
    status = dict.fromkeys(("replicas", "updatedReplicas", "availableReplicas"), spec.get("replicas", 0))
    yield {**{key: value for key, value in workload.items() if key != "on"}, "status": status}
    owner = workload["kind"]
    if owner == "Deployment":
        owner, owned = "ReplicaSet", {"ownerReferences": _controlled_by("Deployment", name, namespace)}
        yield resource("apps/v1", owner, name, namespace, metadata=owned, spec=spec, status=status)
    yield from _pods(workload, owner, Counter(workload["on"]).elements())


def _pods(workload, owner, nodes):
    name, namespace, spec = workload["metadata"]["name"], workload["metadata"]["namespace"], workload["spec"]
    metadata = {**spec["template"]["metadata"], "ownerReferences": _controlled_by(owner, name, namespace)}
    running = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for number, node in enumerate(nodes):
        pod, placed = f"{name}-{number}", {**spec["template"]["spec"], "nodeName": node}
        for claim in (each["metadata"]["name"] for each in spec.get("volumeClaimTemplates", [])):
            claimed = {"name": claim, "persistentVolumeClaim": {"claimName": f"{claim}-{pod}"}}
            placed["volumes"] = [*placed.get("volumes", []), claimed]
        yield resource("v1", "Pod", pod, namespace, metadata=metadata, spec=placed, status=running)


def bound(volume_and_claim):
    return [each | {"status": {"phase": "Bound"}} for each in volume_and_claim]


def changed(objects, kind, name, **fields):
    """A copy of the list, with these fields merged into one object."""
    (found,) = (each for each in objects if (each["kind"], each["metadata"]["name"]) == (kind, name))
    return [merged(each, fields) if each is found else each for each in objects]


def as_list(objects):
    return json.dumps({"apiVersion": "v1", "items": objects, "kind": "List"}).encode()


def load_saved(files, clock):
    texts = (
        (name, text_in(io.BufferedReader(io.BytesIO(data)), name, cluster_limit)) for name, data in files
    )
    return saved_in(texts, clock)


def load_policy(data, name):
    return policy_in(text_in(io.BufferedReader(io.BytesIO(data)), name, policy_limit), name)


def snapshot_of(objects):
    return load_saved([("objects", as_list(objects))], Clock()).view.snapshot


def plan_of(objects, steering=False, *, situation=None, advise=True, **spec):
    """`situation` holds further fields of a Situation."""
    at = Situation(now=NOW, steering=steering, **(situation or {}))
    return make_plan(snapshot_of(objects), parse_policy(policy(**spec)).spec, at, advise=advise).to_builtins()


def forecast_of(objects, nodes, steering=False, **spec):
    view = View(snapshot=snapshot_of(objects), taken_at=NOW)
    inputs = Inputs(view=view, policy=parse_policy(policy(**spec)), policy_title="")
    return forecast(
        inputs, DrainRequest(node_names=nodes, node_selector=None), steering=steering
    ).to_builtins()
