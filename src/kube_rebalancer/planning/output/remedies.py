"""Remedies that can be pasted into a shell."""

import json
import shlex

from kube_rebalancer.model.base import Json
from kube_rebalancer.workloads.workload import Stray, Workload


def patch_command(kind: str, key: tuple[str, str], patch: Json) -> str:
    return shlex.join(["kubectl", "patch", kind, key[1], "-n", key[0], "-p", json.dumps(patch)])


def patch_template(workload: Workload, field: str, items: list[Json]) -> str:
    """For a list in the pod's spec."""
    # For a custom kind, kubectl would replace the whole list.
    if isinstance(workload, Stray) or workload.api.custom:
        return f"Add this to its pod's {field}: {json.dumps(items)}"
    patch = {"spec": {"template": {"spec": {field: items}}}}
    return patch_command(workload.kind.lower(), workload.object.key, patch)


def is_command(remedy: str) -> bool:
    return remedy.startswith("kubectl ")
