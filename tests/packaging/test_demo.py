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


def test_the_demo_shows_the_forecast_the_drain_the_moves_and_the_result_and_ends_with_advice(tmp_path):
    shown = cli("demo", env={"TMPDIR": str(tmp_path)}).stdout
    landmarks = [
        "Draining worker-3",
        "would have to leave worker-3",
        "every pod that was to go has gone",
        "Returning worker-3",
        "would take the imbalance",
        "The result",
        "What is left",
    ]
    assert sorted(landmarks, key=shown.index) == landmarks
    draining, _, rebalancing = shown.partition("Returning")
    assert all("by Surge: Moved" in part and "Completed" in part for part in (draining, rebalancing))
    assert not re.search(r"shop/(db|media)-\S+.* by (Surge|Evict)", rebalancing)
    assert not re.search(r"shop/media-\S+.* by (Surge|Evict)|lost its", draining)
    ending = shown.partition("What is left")[2]
    assert """'{"spec":{"allow":["StatefulSets"]}}'""" in ending.partition("Advice")[2]
    assert processes_using(tmp_path) == list(tmp_path.iterdir()) == []


def test_the_tutorials_commands_drain_and_rebalance_the_practice_cluster(tmp_path):
    tutorial = (ROOT / "docs" / "first-run.md").read_text()
    _, *steps = re.findall(r"(?ms)^```sh\n(.*?)^```", tutorial)
    # With no terminal, nobody could answer.
    script = re.sub(r"(?m)^(kube-rebalancer (apply|drain \S+))$", r"\1 --yes", "".join(steps))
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
    draining, _, rebalancing = done.stdout.partition("node/worker-3 uncordoned")
    assert "every pod that was to go has gone" in draining
    assert "Completed" in rebalancing.partition("would take the imbalance")[2]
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
        assert any(b"Draining" in line for line in demo.stdout)
        assert len(processes_using(tmp_path)) >= 4
        os.killpg(demo.pid, sign)
        assert b"Traceback" not in demo.communicate()[1]
    assert poll_until(lambda: not processes_using(tmp_path) and not list(tmp_path.iterdir()), 30)
