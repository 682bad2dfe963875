"""Runs the user's command for one node. The name goes by a variable, and through no shell."""

import os
import signal
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress

_LONGEST_LINE = 4096
_SECONDS_TO_END = 10
# Something that it has left running may keep its output open.
_SECONDS_FOR_LAST_WORDS = 1


class NodeCommand:
    def __init__(self, words: Sequence[str], node: str, say: Callable[[str], None]) -> None:
        """In a session of its own, so that a Ctrl-C does not cut an upgrade short."""
        self._process = subprocess.Popen(
            words,
            env={**os.environ, "NODE": node},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            errors="replace",
            start_new_session=True,
        )
        self._reader = threading.Thread(target=self._relay, args=(say,), name="command", daemon=True)
        self._reader.start()

    def exit_code(self) -> int | None:
        """None while it runs."""
        if (code := self._process.poll()) is not None:
            self._reader.join(_SECONDS_FOR_LAST_WORDS)
        return code

    def stop(self) -> None:
        for sign in (signal.SIGTERM, signal.SIGKILL):
            with suppress(ProcessLookupError, subprocess.TimeoutExpired):
                os.killpg(self._process.pid, sign)
                self._process.wait(_SECONDS_TO_END)
                return

    def _relay(self, say: Callable[[str], None]) -> None:
        assert self._process.stdout
        with self._process.stdout as output:
            while line := output.readline(_LONGEST_LINE):
                say(line.rstrip("\n"))
