"""Runs the command line as a user would."""

import json
import subprocess
import sys
from pathlib import Path

from kube_rebalancer.sandbox.processes import isolated_environment
from tests.support.forking import run_forked

ROOT = Path(__file__).parents[2]
COMMAND = [sys.executable, "-m", "kube_rebalancer"]


def run(*command, code=0, stdin=b"", env=None, **options):
    done = subprocess.run(
        [str(word) for word in command],
        input=_as_bytes(stdin),
        capture_output=True,
        env={**isolated_environment(), **(env or {})},
        **options,
    )
    return _checked(done, code)


def cli(*arguments, code=0, stdin=b"", env=None, cwd=None):
    """It forks, unless there is an environment: some of that is read only by a new interpreter."""
    if env:
        return run(*COMMAND, *arguments, code=code, stdin=stdin, env=env, cwd=cwd)
    words = [str(word) for word in arguments]
    return _checked(run_forked(words, _as_bytes(stdin), isolated_environment(), cwd), code)


def _as_bytes(text):
    return text.encode() if isinstance(text, str) else text


def _checked(done, code):
    done.stdout, done.stderr = done.stdout.decode(), done.stderr.decode()
    assert "Traceback" not in done.stderr, done.stderr
    assert code is None or done.returncode == code, f"{done.stdout[-3000:]}\n{done.stderr[-3000:]}"
    return done


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "-o", "json", **options).stdout)


def error_line(done):
    """The one line of error, after checking that there is just one and no result."""
    errors = [line for line in done.stderr.splitlines() if line.startswith("error: ")]
    assert errors == done.stderr.splitlines()[-1:] != []
    assert done.stdout == ""
    return errors[0]


def moved_apps(result):
    return sorted(move["workload"]["name"] for move in result["moves"])


def outcomes(result):
    return [move["outcome"] for move in result["moves"]]


def staying(plan, prefix):
    """The entries of the staying pods whose names begin so."""
    found = [each for each in plan["skipped"] if each["pod"].startswith(prefix)]
    assert found, f"no pod {prefix}* stays"
    return found


def reasons(plan, prefix):
    return {each["reason"] for each in staying(plan, prefix)}
