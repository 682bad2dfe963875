"""Child processes that cannot outlive their owner."""

import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

import tenacity

LOOPBACK = "127.0.0.1"


class Processes:
    def __init__(self) -> None:
        self.folder = Path(tempfile.mkdtemp(prefix="kube-rebalancer-"))
        self._running: dict[str, subprocess.Popen[bytes]] = {}
        reaper = [sys.executable, "-I", str(Path(__file__).with_name("reaper.py")), str(self.folder)]
        self._reaper = subprocess.Popen(reaper, stdin=subprocess.PIPE, start_new_session=True)

    def start(
        self, name: str, command: Sequence[str | Path], environment: Mapping[str, str] | None = None
    ) -> subprocess.Popen[bytes]:
        self.stop(name)
        with self.log_of(name).open("wb") as log:
            # A session of its own keeps Ctrl-C from ending the control plane under the others' feet.
            process = subprocess.Popen(
                command,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                env={**isolated_environment(), **(environment or {})},
                start_new_session=True,
            )
        return self.adopt(name, process)

    def adopt(self, name: str, process: subprocess.Popen[bytes]) -> subprocess.Popen[bytes]:
        self._running[name] = process
        self._tell_reaper(f"+{process.pid}")
        return process

    def stop(self, name: str) -> None:
        if process := self._running.pop(name, None):
            process.kill()
            process.wait()
            self._tell_reaper(f"-{process.pid}")

    def log_of(self, name: str) -> Path:
        return self.folder / f"{name}.log"

    def last_words(self, name: str) -> str | None:
        """The end of a process's log, if it has exited."""
        if self._running[name].poll() is None:
            return None
        return " ".join(self.log_of(name).read_text(errors="replace").splitlines()[-2:]) or "no output"

    def close(self) -> None:
        for name in reversed(list(self._running)):
            self.stop(name)
        self._reaper.communicate()

    def _tell_reaper(self, line: str) -> None:
        if self._reaper.stdin:
            self._reaper.stdin.write(f"{line}\n".encode())
            self._reaper.stdin.flush()


def isolated_environment() -> dict[str, str]:
    """Ours, less anything that could lead a child to another cluster or through a proxy."""
    kept = {key: value for key, value in os.environ.items() if not key.startswith(("KUBERNETES_", "ETCD_"))}
    return {**kept, "KUBECONFIG": os.devnull, "NO_PROXY": LOOPBACK, "no_proxy": LOOPBACK}


def free_ports(count: int) -> list[int]:
    return [_reserve_port() for _ in range(count)]


def _reserve_port() -> int:
    """Leaves a port in TIME_WAIT: a server can still ask for it, but nobody else is given it meanwhile."""
    with socket.create_server((LOOPBACK, 0)) as server, socket.create_connection(server.getsockname()):
        server.accept()[0].close()
        return int(server.getsockname()[1])


def poll_until(condition: Callable[[], bool], seconds: float) -> bool:
    """Each look costs the control plane some work, so the pause grows with the time already waited."""
    return tenacity.Retrying(
        retry=tenacity.retry_if_result(lambda met: not met),
        wait=lambda state: min(0.04 + (state.seconds_since_start or 0) / 6, 0.5),
        stop=tenacity.stop_after_delay(seconds),
        retry_error_callback=lambda _: False,
    )(condition)
