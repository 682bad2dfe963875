"""Sets descheduler up fairly: it checks that a pod fits elsewhere, and aims for the same 10 points."""

import json
from pathlib import Path

from kube_rebalancer.cluster.client.api import Json
from kube_rebalancer.sandbox.control_plane import Sandbox
from kube_rebalancer.sandbox.processes import LOOPBACK, free_ports

_FIVE_POINTS = {"cpu": 5, "memory": 5}
_UTILISATION = {"useDeviationThresholds": True, "thresholds": _FIVE_POINTS, "targetThresholds": _FIVE_POINTS}


def _profile(*, local_storage: bool) -> Json:
    lifted = {"podProtections": {"defaultDisabled": ["PodsWithLocalStorage"]}} if local_storage else {}
    return {
        "name": "fair",
        "pluginConfig": [
            {"name": "DefaultEvictor", "args": {"nodeFit": True, **lifted}},
            {"name": "RemoveDuplicates"},
            {"name": "LowNodeUtilization", "args": _UTILISATION},
        ],
        "plugins": {"balance": {"enabled": ["RemoveDuplicates", "LowNodeUtilization"]}},
    }


def _packing_profile(below: int) -> Json:
    return {
        "name": "pack",
        "pluginConfig": [
            {"name": "DefaultEvictor", "args": {"nodeFit": True}},
            {"name": "HighNodeUtilization", "args": {"thresholds": {"cpu": below, "memory": below}}},
        ],
        "plugins": {"balance": {"enabled": ["HighNodeUtilization"]}},
    }


def one_pass(
    binary: Path,
    sandbox: Sandbox,
    *,
    local_storage: bool = False,
    pack_below: int = 0,
    policy: Json | None = None,
) -> list[str]:
    """With `local_storage` it evicts pods that have some, as its Helm chart lets it."""
    path = sandbox.folder / "descheduler.json"
    profiles = [_packing_profile(pack_below) if pack_below else _profile(local_storage=local_storage)]
    usual = {"apiVersion": "descheduler/v1alpha2", "kind": "DeschedulerPolicy", "profiles": profiles}
    path.write_text(json.dumps(policy or usual))
    return [
        str(binary),
        f"--kubeconfig={sandbox.kubeconfig}",
        f"--policy-config-file={path}",
        "--client-connection-qps=2000",
        "--client-connection-burst=2000",
        f"--bind-address={LOOPBACK}",
        f"--secure-port={free_ports(1)[0]}",
        "--v=1",
    ]
