"""The patch of a piece of advice, as text to paste."""

import json
import math

from kube_rebalancer.planning.output.plan import Advice

PATCH_COMMAND = "kubectl patch rbp NAME --type=merge -p"
STEERING_HINT = "Add --steering to `plan` and `apply`, or set the chart's steering.enabled."


def changes_policy(advice: Advice) -> bool:
    """Steering alone does not."""
    return any(advice.patch.values())


def quoted_patch(advice: Advice, width: float = math.inf) -> list[str]:
    """JSON as one word for a shell, in lines of this width. It breaks only where JSON allows a space."""
    text = json.dumps(advice.patch, indent=0, separators=(",", ":")).replace("'", r"\u0027")
    lines = [""]
    for token in f"'{text}'".splitlines():
        if lines[-1] and len(lines[-1]) + len(token) > width:
            lines.append("")
        lines[-1] += token
    return lines
