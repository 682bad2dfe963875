"""The demo, and the sandbox's promise to leave nothing behind."""

import os
import re
import signal
import subprocess
from contextlib import suppress
from pathlib import Path

import pytest

from kube_rebalancer.sandbox.processes import isolated_environment, poll_until
from tests.support.commands import COMMAND, ROOT, cli

pytestmark = pytest.mark.early


def processes_using(folder):
    commands = []
    for path in Path("/proc").glob("[0-9]*/cmdline"):
        with suppress(OSError):
            commands.append(path.read_bytes())
    return [command for command in commands if bytes(folder) in command]


def test_the_demo_is_a_patch_night_that_ends_within_the_tolerance(tmp_path):
    shown = cli("demo", env={"TMPDIR": str(tmp_path)}).stdout
    landmarks = [
        "4 nodes would go in 4 waves",
        "Wave 1 of 4",
        "by Surge: Moved",
        "Wave 4 of 4",
        "SECONDS SHORT",
        "Completed",
        "Balanced:",
    ]
    assert sorted(landmarks, key=shown.index) == landmarks
    assert shown.count("] rebooting") == 4
    assert re.findall(r"(?m)^(shop/\w+) +\d+ +[\d.]+ +([\d.]+)$", shown) == [("shop/db", "0")]
    assert processes_using(tmp_path) == list(tmp_path.iterdir()) == []


def test_the_tutorials_commands_maintain_and_drain_the_practice_cluster(tmp_path):
    tutorial = (ROOT / "docs" / "first-run.md").read_text()
    _, *steps = re.findall(r"(?ms)^```sh\n(.*?)^```", tutorial)
    # With no terminal, nobody could answer.
    script = re.sub(r"(?m)^(kube-rebalancer (apply$|drain \S+$|maintain))", r"\1 --yes", "".join(steps))
    environment = {**isolated_environment(), "TMPDIR": str(tmp_path)}
    command = [*COMMAND, "demo", "--practice"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, env=environment, text=True) as practice:
        try:
            export = next(line for line in practice.stdout if line.startswith("export"))
            done = subprocess.run(
                ["sh", "-ec", export + script], env=environment, capture_output=True, text=True, check=False
            )
        finally:
            practice.send_signal(signal.SIGINT)
    assert (done.returncode, practice.returncode) == (0, 0), done.stderr
    night, _, by_hand = " ".join(done.stdout.split()).partition("every node has been maintained")
    assert "4 nodes would go in 4 waves" in night
    draining, _, rebalancing = by_hand.partition("node/worker-3 uncordoned")
    assert (
        "every pod that was to go has gone" in " ".join(draining.split()),
        "Completed" in rebalancing,
    ) == (True, True)
    assert processes_using(tmp_path) == list(tmp_path.iterdir()) == []


@pytest.mark.parametrize("sign", [signal.SIGINT, signal.SIGKILL], ids=["ctrl-c", "kill"])
def test_an_interrupted_demo_leaves_no_process_and_no_file(tmp_path, sign):
    environment = {**isolated_environment(), "TMPDIR": str(tmp_path)}
    with subprocess.Popen(
        [*COMMAND, "demo"],
        stdout=subprocess.PIPE,
        stderr=subprocess.PIPE,
        env=environment,
        start_new_session=True,
    ) as demo:
        assert any(b"Patch night" in line for line in demo.stdout)
        assert len(processes_using(tmp_path)) >= 4
        os.killpg(demo.pid, sign)
        assert b"Traceback" not in demo.communicate()[1]
    assert poll_until(lambda: not processes_using(tmp_path) and not list(tmp_path.iterdir()), 30)
