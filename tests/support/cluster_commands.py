"""The part of a test's Cluster that runs our commands, and kubectl."""

import contextlib
import json
import shlex
import subprocess

from kube_rebalancer.sandbox.processes import isolated_environment
from tests.support import builders, commands


class Commands:
    def kubectl(self, *arguments, **options):
        flags = [f"--kubeconfig={self.sandbox.kubeconfig}", f"--cache-dir={self.sandbox.folder / 'kubectl'}"]
        return commands.run(self.sandbox.programs / "kubectl", *flags, *arguments, **options)

    def paste(self, remedy):
        program, *arguments = shlex.split(remedy, comments=True)
        assert program == "kubectl"
        self.kubectl(*arguments)

    def cli(self, *arguments, **options):
        return self.run_cli(*arguments, f"--kubeconfig={self.sandbox.kubeconfig}", **options)

    def run_cli(self, *arguments, **options):
        return commands.cli(*arguments, **options)

    def ask(self, *arguments, code=0, **spec):
        done = self.cli(
            *arguments, "--policy=-", "-o", "json", stdin=json.dumps(builders.policy(**spec)), code=code
        )
        return json.loads(done.stdout)

    def plan(self, *flags, **spec):
        return self.ask("plan", *flags, **spec)

    def apply(self, *flags, code=0, **spec):
        self.await_scheduler()
        return self.ask("apply", "--yes", *flags, code=code, **spec)

    def start_apply(self, server=None, *flags, **spec):
        return self.start_run("apply", server, *flags, **spec)

    def start_run(self, command, server, *flags, **spec):
        self.await_scheduler()
        path = self.sandbox.folder / "apply-policy.json"
        path.write_text(json.dumps(builders.policy(**spec)))
        kubeconfig = self.sandbox.write_kubeconfig("applier", self.sandbox.admin_token, server)
        arguments = [command, "--yes", "-o", "json", f"--policy={path}", f"--kubeconfig={kubeconfig}"]
        self.operators["apply"] = None
        return self.start_command("apply", *arguments, *flags)

    def finish_apply(self, process, code=0):
        process.wait(120)
        log = self.log("apply")
        assert code is None or process.returncode == code, log
        assert "Traceback" not in log
        return json.JSONDecoder().raw_decode(log[log.index('{\n  "apiVersion"') :])[0]

    def await_words(self, words, name="apply"):
        """In a process's output, however that is wrapped."""
        self.wait(lambda: words in " ".join(self.log(name).split()), f"{name} to say {words!r}", 60)

    @contextlib.contextmanager
    def conversing(self, *flags):
        """`apply` with the stored policy, and its prompts left to the test."""
        self.await_scheduler()
        self.operators["apply"] = None
        command = [
            *commands.COMMAND,
            "apply",
            "-o",
            "json",
            f"--kubeconfig={self.sandbox.kubeconfig}",
            *flags,
        ]
        with self.sandbox.processes.log_of("apply").open("wb") as log:
            process = subprocess.Popen(
                command, stdin=subprocess.PIPE, stdout=log, stderr=log, bufsize=0, env=isolated_environment()
            )
        with process:
            try:
                yield process
            finally:
                process.kill()
