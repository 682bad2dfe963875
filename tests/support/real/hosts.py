"""Machines made of namespaces, which leave nothing on the real one."""

import ctypes
import os
import shlex
import shutil
import subprocess
from contextlib import contextmanager
from pathlib import Path

from kube_rebalancer.model.errors import RebalancerError
from tests.support.commands import run

HIERARCHIES = ("cpu", "cpuacct", "cpuset", "memory", "devices", "freezer", "blkio", "pids")
PATH = "/usr/sbin:/usr/bin:/sbin:/bin"
_PROGRAMS = ("containerd", "runc", "iptables", "conntrack", "ip", "gcc", "unshare", "nsenter")
_NEW_NETWORK = 0x40000000
_LIBC = ctypes.CDLL(None, use_errno=True)
# The inner shell is PID 1, and ends when its input closes. The kernel then ends all that it has started.
# The outer one is in no cgroup of ours, and so can remove them, even if we have been killed.
_LIFE = """
for each in "$@"; do mkdir "$each"; done
for file in cpuset.cpus cpuset.mems; do cat "$CPUSET/../$file" > "$CPUSET/$file"; done
sh -ec 'for each in "$@"; do echo $$ > "$each/cgroup.procs"; done; echo $$
  exec unshare --net --mount --pid --uts --ipc --cgroup --fork --kill-child --mount-proc bash' - "$@"
for try in $(seq 100); do
  for each in "$@"; do [ ! -d "$each" ] || find "$each" -depth -type d -delete || left=$try; done
  [ "$left" = "$try" ] || break
  sleep 0.2
done
"""


def require_support():
    lacks = []
    if os.geteuid():
        lacks.append("root")
    if missing := [each for each in HIERARCHIES if each not in _own_cgroups()]:
        lacks.append(f"cgroup v1 with a hierarchy each for {', '.join(missing)} (cgroup v2 is not supported)")
    if missing := [each for each in _PROGRAMS if not shutil.which(each, path=PATH)]:
        lacks.append(f"{', '.join(missing)}, which `make real-nodes` installs with apt")
    if lacks:
        raise RebalancerError(f"real nodes need {'; and '.join(lacks)}")


def _own_cgroups():
    return dict(line.split(":", 2)[1:] for line in Path("/proc/self/cgroup").read_text().splitlines())


@contextmanager
def in_network(path=None):
    """Takes the calling thread, and what it starts, into that network or a new one with no route out."""
    with Path("/proc/thread-self/ns/net").open() as before:
        if path:
            with path.open() as other:
                _check(_LIBC.setns(other.fileno(), 0))
        else:
            _check(_LIBC.unshare(_NEW_NETWORK))
        try:
            yield
        finally:
            _check(_LIBC.setns(before.fileno(), 0))


def _check(result):
    if result:
        raise RebalancerError(f"real nodes need namespaces: {os.strerror(ctypes.get_errno())}")


def shell(script, *prefix):
    return run(*prefix, "sh", "-ec", script, env={"PATH": PATH}).stdout


class Host:
    def __init__(self, name, folder):
        self.name, self.folder = name, folder / name
        self.folder.mkdir()
        # Below our own, so that whatever limits us also limits the cluster.
        own, leaf = _own_cgroups(), f"{folder.name}-{name}"
        self.cgroups = {each: Path(f"/sys/fs/cgroup/{each}{own[each]}") / leaf for each in HIERARCHIES}
        self._life = subprocess.Popen(
            ["sh", "-c", _LIFE, "-", *self.cgroups.values()],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.DEVNULL,
            text=True,
            env={"PATH": PATH, "CPUSET": self.cgroups["cpuset"]},
            start_new_session=True,
        )
        self._tell("echo up")
        self.pid, up = (self._life.stdout.readline().strip() for _ in range(2))
        if up != "up":
            self.close()
            raise RebalancerError("real nodes need new namespaces and cgroups, which this machine refuses")
        self.network = Path(f"/proc/{self.pid}/ns/net")

    def start(self, *command):
        """A daemon, whose log is in the host's folder."""
        log = self.folder / f"{Path(command[0]).name}.log"
        self._tell(f"{shlex.join(map(str, command))} </dev/null >>{shlex.quote(str(log))} 2>&1 &")

    def shell(self, script):
        spaces = (f"--{each}" for each in ("net", "mount", "uts", "ipc", "cgroup"))
        return shell(
            script, "nsenter", f"--target={self.pid}", *spaces, f"--pid=/proc/{self.pid}/ns/pid_for_children"
        )

    def close(self):
        self._life.communicate(timeout=120)

    def _tell(self, line):
        print(line, file=self._life.stdin, flush=True)
