"""Keeps traffic from a steered replacement that has no probe, until it listens on its Service's port."""

from typing import NamedTuple

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube.services import unprobed
from kube_rebalancer.moves.withdrawal import services_of, spec_of

# It is never reached, so the probe never restarts a container. It also tells our probe from any other.
_THRESHOLD = 2**31 - 1


class StartupProbe(NamedTuple):
    container: str
    port: int

    def patch_for(self, spec: Json) -> list[Json]:
        """A JSON patch of the pod. It is empty if somebody else has given that container a probe."""
        return [
            {"op": "add", "path": f"/spec/containers/{at}/startupProbe", "value": self._probe}
            for at, each in enumerate(spec["containers"])
            if self._belongs_in(each)
        ]

    def added_to(self, spec: Json) -> Json:
        probed = {"startupProbe": self._probe}
        containers = [each | probed if self._belongs_in(each) else each for each in spec["containers"]]
        return spec | {"containers": containers}

    def _belongs_in(self, container: Json) -> bool:
        return (
            container["name"] == self.container and not {"startupProbe", "readinessProbe"} & container.keys()
        )

    @property
    def _probe(self) -> Json:
        return {"tcpSocket": {"port": self.port}, "periodSeconds": 1, "failureThreshold": _THRESHOLD}


def probe_for(api: Api, replica_set: Json) -> StartupProbe | None:
    """It goes by the template, since the old pod may have a probe of ours."""
    template = replica_set["spec"]["template"]
    spec = spec_of(template)
    if all(each.readiness_probe or each.startup_probe for each in spec.containers):
        return None
    labels = template.get("metadata", {}).get("labels", {})
    found = unprobed(services_of(api, replica_set["metadata"]["namespace"], labels), spec)
    return StartupProbe(found[0].container.name, found[0].port) if found else None


def remove_ours(container: Json) -> None:
    if container.get("startupProbe", {}).get("failureThreshold") == _THRESHOLD:
        del container["startupProbe"]
