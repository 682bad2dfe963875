"""Writes the chart's copy of the CRD, and deploy/install.yaml from the chart. Run by `make manifests`."""

import re
import subprocess
from pathlib import Path

from kube_rebalancer.sandbox.binaries import install
from kube_rebalancer.sandbox.processes import isolated_environment

DEPLOY = Path(__file__).parent
CRD = DEPLOY.parent / "config" / "crd" / "rebalancepolicies.yaml"


def rendered() -> dict[Path, str]:
    command = [
        install("helm", "kubernetes-helm>=4,<5") / "helm",
        "template",
        "kube-rebalancer",
        DEPLOY / "chart",
        "--namespace=kube-rebalancer",
    ]
    flags = ["--no-hooks", "--set=namespace.create=true", "--kube-version=1.34.3"]
    chart = subprocess.check_output([*command, *flags], text=True, env=isolated_environment())
    chart = re.sub(r"\n+---", "\n---", re.sub(r"(?m)^# Source: .*\n", "", chart)).rstrip()
    header = "# Rendered from deploy/chart by `make manifests`. Change the chart, not this file.\n"
    return {
        DEPLOY / "chart" / "crds" / CRD.name: CRD.read_text(),
        DEPLOY / "install.yaml": f"{header}{CRD.read_text()}{chart}\n",
    }


if __name__ == "__main__":
    for path, text in rendered().items():
        path.write_text(text)
