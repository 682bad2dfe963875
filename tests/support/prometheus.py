"""A real Prometheus on loopback, with a history that the test chooses."""

import contextlib
import subprocess
import sys
import time
from pathlib import Path

import urllib3

from kube_rebalancer.sandbox.processes import LOOPBACK, free_ports

PROGRAMS = Path(sys.executable).parent  # `make test` puts them there.
_STEP_SECONDS = 30


def history(pods, minutes=70):
    """As cAdvisor reports it. `pods` maps label sets to functions: of minutes ago, the cores used or None."""
    now, cpu, memory = int(time.time()), [], []
    for labels, cores in pods.items():
        # The series with no container is the pod's own cgroup, and would count everything twice.
        for series in (f'{{{labels},container="{name}"}}' for name in ("app", "")):
            seconds = 0
            for ago in range(60 * minutes, -1, -_STEP_SECONDS):
                if (used := cores(ago / 60)) is not None:
                    seconds += used * _STEP_SECONDS
                    cpu.append(f"container_cpu_usage_seconds_total{series} {seconds} {now - ago}")
                    memory.append(f"container_memory_working_set_bytes{series} {2**20} {now - ago}")
    return "\n".join([*cpu, *memory, "# EOF\n"])


@contextlib.contextmanager
def prometheus(cluster, folder, samples):
    """Yields its address."""
    (folder / "history").write_text(samples)
    (folder / "prometheus.yml").write_text("{}")
    load = [PROGRAMS / "promtool", "tsdb", "create-blocks-from", "openmetrics", "history", "data"]
    subprocess.run(load, cwd=folder, check=True, capture_output=True)
    address = f"{LOOPBACK}:{free_ports(1)[0]}"
    flags = ["--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"]

    def is_ready():
        with contextlib.suppress(urllib3.exceptions.HTTPError):
            return urllib3.request("GET", f"http://{address}/-/ready", retries=False).status == 200

    with subprocess.Popen([PROGRAMS / "prometheus", *flags], cwd=folder, stderr=subprocess.DEVNULL) as server:
        try:
            cluster.wait(is_ready, "Prometheus")
            yield f"http://{address}"
        finally:
            server.kill()
