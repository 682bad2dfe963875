"""Those who drain: our command, kubectl, and clients that retry and give up as other tools do."""

import itertools
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import ApiError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.sandbox.processes import free_ports
from tests.support import builders
from tests.support.builders import budget, deployment, node, singles, taint
from tests.support.charts import by_name, render
from tests.support.webhooks import issue_certificate

EVERYTHING = ("--ignore-daemonsets", "--delete-emptydir-data", "--force")


def busy_node():
    """Six single replicas, one of them under a budget, and three replicas of another Deployment, all on a."""
    return [
        *map(node, "abc"),
        *singles(6, "200m", "200Mi"),
        budget("one0", minAvailable=1),
        deployment("web", "200m", on={"a": 3}),
    ]


def assert_emptied_with_no_dip(cluster, witness):
    cluster.assert_whole({**{f"one{number}": 1 for number in range(6)}, "web": 3})
    assert "a" not in cluster.layout()
    assert witness.dipped == []
    assert sorted(app for app, _ in witness.arrived) == sorted(witness.at_start.elements())
    assert {place for _, place in witness.removed} == {"a"}


def drain(cluster, *arguments, code=0, **spec):
    cluster.await_scheduler()
    return cluster.ask("drain", "--yes", *arguments, code=code, **spec)


def start_drain(cluster, *arguments, **spec):
    return cluster.start_run("drain", None, *arguments, **spec)


def is_cordoned(cluster, name):
    return cluster.api.get(kinds.NODE.path(name=name))["spec"].get("unschedulable", False)


def start_kubectl_drain(cluster, *arguments):
    sandbox = cluster.sandbox
    flags = [f"--kubeconfig={sandbox.kubeconfig}", f"--cache-dir={sandbox.folder / 'kubectl'}"]
    cluster.operators["kubectl"] = None
    return sandbox.processes.start("kubectl", [sandbox.programs / "kubectl", *flags, "drain", *arguments])


def install_guard(cluster, folder, *values):
    """The chart's webhook, but aimed at loopback. Returns the operator's flags."""
    (port,) = free_ports(1)
    configuration = by_name(render("guard.enabled=true", *values).stdout)[
        "ValidatingWebhookConfiguration", "kube-rebalancer"
    ]
    (hook,) = configuration["webhooks"]
    url = f"https://127.0.0.1:{port}{hook['clientConfig']['service']['path']}"
    hook["clientConfig"] = {"url": url, "caBundle": issue_certificate(folder)}
    cluster.add(configuration)
    return f"--webhook-addr=127.0.0.1:{port}", f"--webhook-cert-dir={folder}", "--no-steering"


def guard(cluster, folder, *flags, annotations=None, **spec):
    """Starts the operator with the default install's permissions, and returns it once it guards."""
    operator = cluster.operate(*install_guard(cluster, folder), *flags)  # Of two flags, the last counts.
    idle = {
        "trigger": {"events": []},
        "balance": {"tolerancePoints": 100, "spreadReplicas": False, "repairRules": False},
        "evacuate": {"when": ["Eviction"]},
    }
    cluster.add(builders.policy(annotations=annotations, **builders.merged(idle, spec)))
    cluster.await_condition("Guarding", "DryRun" if annotations else "Armed")
    await_guard_in_force(cluster)
    return operator


def await_guard_in_force(cluster):
    pod = cluster.pods()[0]
    cluster.wait(lambda: ask_to_evict(cluster, pod, dryRun="All") and answers(cluster, "DryRun"), "the guard")


def answers(cluster, decision, name="operator"):
    return cluster.metric(f'guard_answers_total{{decision="{decision}"}}', name)


def ask_to_evict(cluster, pod, *, options=None, version="policy/v1", **query):
    """The status code, and the message of a refusal."""
    name, namespace = pod["metadata"]["name"], pod["metadata"]["namespace"]
    eviction = builders.resource(version, "Eviction", name, namespace, deleteOptions=options or {})
    try:
        cluster.api.impatient().write(
            "POST", f"{kinds.POD.path(namespace, name)}/eviction", eviction, **query
        )
    except ApiError as error:
        return error.status, error.message
    return 201, ""


class Client(NamedTuple):
    """How a drainer marks its node, and how long it pauses after each refusal."""

    mark: dict
    pauses: tuple
    gives_up_after: float
    version: str = "policy/v1"
    sends_uid: bool = False
    retries_any_refusal: bool = True

    def drain(self, cluster, name):
        """Whether it emptied the node."""
        cluster.patch(kinds.NODE.path(name=name), {"spec": self.mark})
        pods = cluster.api.items(kinds.POD.path(), fieldSelector=f"spec.nodeName={name}")
        with ThreadPoolExecutor(len(pods)) as pool:
            return all(list(pool.map(lambda pod: self._evict(cluster, pod), pods)))

    def _evict(self, cluster, pod):
        options = {"preconditions": {"uid": pod["metadata"]["uid"]}} if self.sends_uid else {}
        deadline = time.monotonic() + self.gives_up_after
        for pause in itertools.chain(self.pauses, itertools.repeat(self.pauses[-1])):
            status, _ = ask_to_evict(cluster, pod, options=options, version=self.version)
            if status in (201, 404, 409):
                return True
            if time.monotonic() + pause > deadline or not (status == 429 or self.retries_any_refusal):
                return False
            time.sleep(pause)  # The pause is the behaviour that is being imitated.
        return False


CLIENTS = {
    "kured": Client({"unschedulable": True}, (5,), 200, retries_any_refusal=False),
    "cluster-autoscaler": Client(
        {"taints": [taint("ToBeDeletedByClusterAutoscaler")]}, (10,), 120, "policy/v1beta1"
    ),
    "Karpenter": Client(
        {"taints": [taint("karpenter.sh/disrupted")]},
        (0.1, 0.2, 0.4, 0.8, 1.6, 3.2, 6.4, 10),
        200,
        sends_uid=True,
    ),
}


def problems_of(plan, field="problems"):
    return sorted((each["workload"]["name"], each["reason"], each["certain"]) for each in plan[field])
