"""A program that pretends to reboot the sandbox's node $NODE."""

import shlex
from pathlib import Path

from kube_rebalancer.sandbox.control_plane import Sandbox

REBOOT = "reboot-node"
# As `ssh $NODE reboot` does, it returns before the node is back.
_SCRIPT = """#!/bin/sh
set -e
report() {
  %(kubectl)s patch node "$NODE" --subresource=status >/dev/null \\
    -p '{"status":{"conditions":[{"type":"Ready","status":"'"$1"'"}],"nodeInfo":{'"$2"'}}}'
}
report False
echo "rebooting"
(sleep %(seconds)s; report True '"bootID":"'"$(cat /proc/sys/kernel/random/uuid)"'"') >/dev/null 2>&1 &
"""


def write_reboot_program(sandbox: Sandbox, seconds: float = 1) -> Path:
    flags = f"--kubeconfig={sandbox.kubeconfig}", f"--cache-dir={sandbox.folder / 'kubectl'}"
    path = sandbox.folder / "bin" / REBOOT
    path.parent.mkdir(exist_ok=True)
    path.write_text(
        _SCRIPT % {"kubectl": shlex.join([str(sandbox.programs / "kubectl"), *flags]), "seconds": seconds}
    )
    path.chmod(0o755)
    return path
