"""Patch nights in the sandbox, with a command that keeps a log of the nodes that it was run for."""

import json

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.reboot import write_reboot_program
from tests.support import builders

LOCK = kinds.LEASE.path("kube-system", "kube-rebalancer-maintenance")


class Night:
    def __init__(self, cluster, reboot_seconds=0.3):
        self.cluster, folder = cluster, cluster.sandbox.folder
        self.reboot, self._log = (
            write_reboot_program(cluster.sandbox, reboot_seconds),
            folder / "commands.log",
        )
        self._log.write_text("")

    def command(self, script=None):
        return "--", "sh", "-c", f'echo "$NODE" >> {self._log}; {script or self.reboot}'

    @property
    def commands_run(self):
        return self._log.read_text().split()

    def run(self, *flags, script=None, code=0, **spec):
        """What it printed, with its result as `result` if it has one."""
        self.cluster.await_scheduler()
        policy = self.cluster.sandbox.folder / "night-policy.json"
        policy.write_text(json.dumps(builders.policy(**spec)))
        access = f"--kubeconfig={self.cluster.sandbox.kubeconfig}"
        done = self.cluster.run_cli(
            "maintain",
            access,
            "--yes",
            "-o",
            "json",
            f"--policy={policy}",
            *flags,
            *self.command(script),
            code=code,
        )
        done.result = json.loads(done.stdout) if done.stdout else None
        return done

    def start(self, *flags, script=None, **spec):
        return self.cluster.start_run("maintain", None, *flags, *self.command(script), **spec)

    def kill(self, process):
        process.kill()
        process.wait()
        self.cluster.expire_lease()
        if self.cluster.api.find(LOCK):
            self.cluster.patch(LOCK, {"spec": {"holderIdentity": ""}})

    def nodes(self):
        return {each["metadata"]["name"]: each for each in self.cluster.api.items(kinds.NODE.path())}

    def stages(self):
        marks = {
            k: e["metadata"].get("annotations", {}).get(builders.OURS + "maintenance")
            for k, e in self.nodes().items()
        }
        return {name: json.loads(text)["stage"] for name, text in marks.items() if text}

    def cordoned(self):
        return [name for name, each in self.nodes().items() if each["spec"].get("unschedulable")]

    def rebooted(self):
        return sorted(name for name, each in self.nodes().items() if each["status"]["nodeInfo"]["bootID"])

    def leftovers(self):
        self.cluster.await_settled()
        ours = (
            k
            for k, e in self.nodes().items()
            if builders.OURS in json.dumps([e["spec"], e["metadata"].get("annotations")])
        )
        return [*ours, *self.cluster.traces()]
