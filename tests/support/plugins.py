"""An exec credential plugin that answers what the test tells it to, when the test lets it."""

import fcntl
import json
from contextlib import contextmanager
from datetime import timedelta

from kube_rebalancer.sandbox.processes import poll_until

VERSION = "client.authentication.k8s.io/v1"
_SCRIPT = """#!/bin/sh
cd "$(dirname "$0")"
printf '%s\\n' "$KUBERNETES_EXEC_INFO" >> runs
flock gate true
. ./behaviour
"""


class FakePlugin:
    def __init__(self, folder, clock):
        self._folder, self._clock = folder, clock
        (folder / "get-token").write_text(_SCRIPT)
        (folder / "get-token").chmod(0o700)
        (folder / "runs").touch()

    def user(self, **fields):
        """For a kubeconfig in the same folder."""
        return {"exec": {"apiVersion": VERSION, "command": "./get-token", **fields}}

    def does(self, shell):
        (self._folder / "next").write_text(shell)
        (self._folder / "next").replace(self._folder / "behaviour")

    def gives(self, token="", *, seconds=None, **status):
        if seconds is not None:
            status["expirationTimestamp"] = (self._clock.now() + timedelta(seconds=seconds)).isoformat()
        answer = {"apiVersion": VERSION, "kind": "ExecCredential", "status": {"token": token, **status}}
        self.does(f"cat <<'END'\n{json.dumps(answer)}\nEND\n")

    @property
    def runs(self):
        """What it was told, each time that it was started."""
        return [json.loads(line) for line in (self._folder / "runs").read_text().splitlines()]

    def await_run(self, number):
        assert poll_until(lambda: len(self.runs) >= number, 60)

    @contextmanager
    def held(self):
        """Meanwhile it starts, but does not answer. Yields a call that lets it go sooner."""
        with (self._folder / "gate").open("w") as gate:
            fcntl.flock(gate, fcntl.LOCK_EX)
            yield lambda: fcntl.flock(gate, fcntl.LOCK_UN)
