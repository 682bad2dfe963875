"""Which of the model-labelled emptyDir volumes of public charts the default frees, and advice lists."""

import json
from collections import Counter
from pathlib import Path

import msgspec

from kube_rebalancer.cluster.client.api import Json
from kube_rebalancer.model.kube.podspec import PodSpec
from kube_rebalancer.planning.protections.disposable_empty_dirs import is_cleared_anyway, is_gateways_own
from kube_rebalancer.planning.protections.scratch_guess import Content, content_of

VOLUMES = Path(__file__).parent / "volumes"


def measure() -> Json:
    return {name: _counts(entries(name)) for name in ("tuning", "held-out")}


def entries(name: str) -> list[Json]:
    return [json.loads(line) for line in (VOLUMES / f"{name}.jsonl").read_text().splitlines()]


def pod_spec(entry: Json) -> Json:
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
    return spec


def is_freed(entry: Json) -> bool:
    spec = msgspec.convert(pod_spec(entry), PodSpec)
    return is_cleared_anyway(entry["volume"], spec) or is_gateways_own(entry["volume"], spec)


def guess(entry: Json) -> Content:
    several = entry["kind"] == "Deployment" and (entry["replicas"] or 1) > 1
    spec = msgspec.convert(pod_spec(entry), PodSpec)
    return content_of(entry["volume"], spec, interchangeable=several).content


def _counts(volumes: list[Json]) -> Json:
    kept = [each for each in volumes if not is_freed(each)]
    return {
        "all": dict(Counter(each["label"] for each in volumes)),
        "freed": dict(Counter(each["label"] for each in volumes if is_freed(each))),
        "advised as scratch": dict(Counter(each["label"] for each in kept if guess(each) == Content.SCRATCH)),
    }
