"""A test's Cluster on real nodes, and the servers that run there."""

from kube_rebalancer.model.kube import kinds
from tests.support import commands
from tests.support.builders import container, deployment, service
from tests.support.cluster import Cluster
from tests.support.real.sandbox import IMAGE

PORT = 8080
WITHDRAWING = {"limits": {"withdrawal": "3s", "minOverlap": "1s"}}


def server(
    name, replicas, on_sigterm="exit", *, probe=True, listens_after=0, pre_stop=0, cpu="50m", **fields
):
    """A workload and its Service. `on_sigterm` is exit, graceful or ignore."""
    own = {"image": IMAGE, "args": [on_sigterm, str(listens_after)], "ports": [{"containerPort": PORT}]}
    if probe:
        own["readinessProbe"] = {"tcpSocket": {"port": PORT}, "periodSeconds": 1}
    if pre_stop:
        own["lifecycle"] = {"preStop": {"sleep": {"seconds": pre_stop}}}
    workload = deployment(
        name, containers=[container(cpu) | own], terminationGracePeriodSeconds=pre_stop + 3, **fields
    )
    workload["spec"]["replicas"] = replicas
    return [workload, service(name)]


class RealCluster(Cluster):
    def __init__(self, sandbox):
        sandbox.kubelet = None
        super().__init__(sandbox)

    def run_cli(self, *arguments, **options):
        """Not from the fork server, which may be in another network."""
        return commands.run(*commands.COMMAND, *arguments, **options)

    def start_on(self, node, *objects):
        others = self.sandbox.nodes.keys() - {node}
        self.cordon(others)
        self.add(*objects)
        self.await_settled()
        self.uncordon(others)
        self.wait(
            lambda: not any(e["spec"].get("taints") for e in self.api.items(kinds.NODE.path())),
            "the taints to go",
        )

    def wipe(self):
        self.uncordon(self.sandbox.nodes)
        super().wipe()

    def reset_kubelet(self):
        """They are real, and nothing holds them back."""
