"""Runs the command line in a process of its own, forked from one that has already done the imports.

Importing is most of what a short command costs, and the tests run hundreds. Arguments, pipes, signals
and the exit code are real. The interpreter's own settings, such as its hash seed, are the fork server's.
"""

import multiprocessing
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from multiprocessing.connection import Connection
from subprocess import CompletedProcess, TimeoutExpired

_CONTEXT = multiprocessing.get_context("forkserver")
_CONTEXT.set_forkserver_preload([__name__, "tests.support.preloaded"])


class Forked:
    """As much of a Popen as the tests use."""

    def __init__(self, arguments, streams, environment, cwd=None):
        self.args = arguments
        self._process = _CONTEXT.Process(
            target=_become_the_command, args=(arguments, streams, environment, cwd)
        )
        self._process.start()
        self.pid, self.kill, self.terminate = self._process.pid, self._process.kill, self._process.terminate
        for stream in streams:
            stream.close()

    @property
    def returncode(self):
        return self._process.exitcode

    def poll(self):
        return self.returncode

    def send_signal(self, number):
        os.kill(self.pid, number)

    def wait(self, timeout=None):
        self._process.join(timeout)
        if self.returncode is None:
            raise TimeoutExpired(self.args, timeout)
        return self.returncode


def start_forked(arguments, log, environment):
    # Only a Connection takes its descriptor along to the new process.
    with log.open("wb") as out:
        descriptors = os.open(os.devnull, os.O_RDONLY), os.dup(out.fileno()), os.dup(out.fileno())
    return Forked(arguments, list(map(Connection, descriptors)), environment)


def run_forked(arguments, stdin, environment, cwd=None):
    (their_in, our_in), (our_out, their_out), (our_err, their_err) = (
        _CONTEXT.Pipe(duplex=False) for _ in range(3)
    )
    process = Forked(arguments, (their_in, their_out, their_err), environment, cwd)
    with ThreadPoolExecutor(3) as pool:
        try:
            pool.submit(_write, our_in, stdin)
            out, err = pool.map(_read, (our_out, our_err))
            return CompletedProcess(arguments, process.wait(), out, err)
        finally:
            process.kill()  # If the test has timed out.


def _write(end, data):
    with end, suppress(BrokenPipeError), open(end.fileno(), "wb", closefd=False) as pipe:
        pipe.write(data)


def _read(end):
    with end, open(end.fileno(), "rb", closefd=False) as pipe:
        return pipe.read()


def _become_the_command(arguments, ends, environment, cwd):
    from kube_rebalancer.cli.main import main

    for number, end in enumerate(ends):
        os.dup2(end.fileno(), number)
        end.close()
    sys.stdin = os.fdopen(0, "r")
    sys.stdout = os.fdopen(1, "w")
    sys.stderr = os.fdopen(2, "w", buffering=1, errors="backslashreplace")
    os.environ.clear()
    # Unless it finds an allocator chosen, the operator starts a new interpreter to choose one.
    os.environ.update(environment, PYTHONMALLOC="default")
    os.chdir(cwd or ".")
    sys.argv = ["kube-rebalancer", *arguments]
    main()
