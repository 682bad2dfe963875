"""Wall time and peak memory of a command."""

import statistics
import sys
from pathlib import Path
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import Json
from tests.support.commands import run

# A child's peak memory starts from its parent's, so a small process must stand between.
_LAUNCHER = """
import os, sys, time
started = time.monotonic()
_, status, usage = os.wait4(os.posix_spawn(sys.argv[1], sys.argv[1:], os.environ), 0)
print(time.monotonic() - started, usage.ru_maxrss / 1024, file=sys.stderr)
sys.exit(os.waitstatus_to_exitcode(status))
"""


class Reading(NamedTuple):
    seconds: float
    mebibytes: float
    output: str
    log: str


def metered(*command: str | Path, cwd: Path | None = None) -> Reading:
    done = run(sys.executable, "-S", "-c", _LAUNCHER, *command, cwd=cwd)
    seconds, mebibytes = map(float, done.stderr.splitlines()[-1].split())
    return Reading(seconds, mebibytes, done.stdout, done.stderr)


def typical(readings: list[Reading]) -> Json:
    return {
        "seconds": round(statistics.median(each.seconds for each in readings), 2),
        "MiB": round(max(each.mebibytes for each in readings)),
    }
