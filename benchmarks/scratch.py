"""How often the rule for emptyDir volumes is wrong, on model-labelled volumes of public charts."""

import json
from collections import Counter
from pathlib import Path

import msgspec

from kube_rebalancer.cluster.api import Json
from kube_rebalancer.model.podspec import PodSpec
from kube_rebalancer.planning.protections.scratch import Content, content_of

VOLUMES = Path(__file__).parent / "volumes"


def measure() -> Json:
    return {name: _errors(VOLUMES / f"{name}.jsonl") for name in ("tuning", "held-out")}


def judge(entry: Json) -> Content:
    containers: dict[tuple[str, str], list[Json]] = {}
    for mount in entry["mounts"]:
        containers.setdefault((mount["role"], mount["container"]), []).append(
            {**mount, "name": entry["volume"], "mountPath": mount["path"]}
        )
    claim = [{"name": "claimed", "persistentVolumeClaim": {"claimName": "claimed"}}] * entry["hasClaim"]
    spec: Json = {
        "containers": [],
        "initContainers": [],
        "volumes": [{"name": entry["volume"], "emptyDir": {}}, *claim],
    }
    for (role, name), mounts in containers.items():
        spec["containers" if role == "main" else "initContainers"].append(
            {"name": name, "volumeMounts": mounts, "restartPolicy": "Always" * (role == "sidecar")}
        )
    several = entry["kind"] == "Deployment" and (entry["replicas"] or 1) > 1
    return content_of(entry["volume"], msgspec.convert(spec, PodSpec), interchangeable=several).content


def _errors(path: Path) -> Json:
    entries = [json.loads(line) for line in path.read_text().splitlines()]
    labels = Counter(each["label"] for each in entries)
    freed = Counter(each["label"] for each in entries if judge(each) == Content.SCRATCH)
    return {
        **labels,
        "data taken for scratch": freed["data"],
        "scratch that pins its pod": labels["scratch"] - freed["scratch"],
    }
