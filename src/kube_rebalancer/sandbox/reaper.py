"""Ends the sandbox's processes and removes its folder when the owner goes, however it goes.

Run as a script. It reads `+PID` and `-PID` lines, and acts when its input closes, which even SIGKILL
of the owner brings about.
"""

import os
import shutil
import signal
import sys
from contextlib import suppress

if __name__ == "__main__":
    running: set[int] = set()
    for line in sys.stdin:
        (running.add if line[0] == "+" else running.discard)(int(line[1:]))
    for pid in running:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
    for _ in range(3):  # A dying process may still add a file.
        shutil.rmtree(sys.argv[1], ignore_errors=True)
