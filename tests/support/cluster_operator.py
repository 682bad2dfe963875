"""The part of a test's Cluster that runs the operator, and reads what it reports."""

import urllib.request

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.processes import free_ports
from tests.support.builders import OURS


class Operators:
    def operate(self, *flags, name="operator", server=None):
        self.await_scheduler()
        (port,) = free_ports(1)
        process = self.start_operator(f"--health-addr=127.0.0.1:{port}", *flags, name=name, server=server)
        self.operators[name], self.flags_of[name] = port, flags
        return process

    def endpoint(self, path, name="operator"):
        opener = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        try:
            with opener.open(f"http://127.0.0.1:{self.operators[name]}{path}", timeout=10) as answer:
                return answer.read().decode()
        except OSError:
            return None

    def metric(self, series, name="operator"):
        lines = (self.endpoint("/metrics", name) or "").splitlines()
        return next(
            (float(line.split()[-1]) for line in lines if line.startswith(f"kube_rebalancer_{series} ")), None
        )

    def log(self, name="operator"):
        return self.sandbox.processes.log_of(name).read_text()

    def status(self, name="test"):
        return self.api.get(kinds.POLICY.path(name=name)).get("status", {})

    def condition(self, kind, name="test"):
        return next((each for each in self.status(name).get("conditions", []) if each["type"] == kind), {})

    def await_condition(self, kind, reason, name="test"):
        def holding():
            found = self.condition(kind, name)
            return found if found.get("reason") == reason else None

        return self.until(holding, f"{kind} to have the reason {reason}")

    def await_run(self, number=1, name="test", seconds=120):
        self.wait(lambda: len(self.status(name).get("history", [])) >= number, f"run {number}", seconds)
        return self.status(name)["lastRun"]

    def annotate(self, annotations, name="test"):
        marks = {OURS + key: value for key, value in annotations.items()}
        self.patch(kinds.POLICY.path(name=name), {"metadata": {"annotations": marks}})

    def run_now(self, token="now", name="test"):
        self.annotate({"run": token}, name)
        self.wait(lambda: self.status(name).get("lastHandledRun") == token, "the requested run")
        return self.status(name).get("lastRun")

    def print_operator_logs(self):
        for name in self.operators:
            print(f"--- {name}\n{self.log(name)[-6000:]}")
