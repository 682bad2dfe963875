"""Services, and what they expect of the pods behind them."""

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import NamedTuple

from msgspec import field

from kube_rebalancer.model.base import ApiObject, Labels, Part
from kube_rebalancer.model.kube.podspec import Container, PodSpec


class ServicePort(Part):
    port: int = 0
    target_port: int | str = 0
    protocol: str = "TCP"


class ServiceSpec(Part):
    selector: Labels = {}
    type: str = "ClusterIP"
    ports: tuple[ServicePort, ...] = ()
    external_traffic_policy: str = "Cluster"
    internal_traffic_policy: str = "Cluster"
    publish_not_ready_addresses: bool = False


class Service(ApiObject):
    spec: ServiceSpec = field(default_factory=ServiceSpec)

    def selects(self, labels: Labels) -> bool:
        return bool(self.spec.selector) and self.spec.selector.items() <= labels.items()


class Listener(NamedTuple):
    container: Container
    port: int


def heeding_readiness(services: Iterable[Service], labels: Labels) -> list[Service]:
    """Those of a namespace's Services that send to such a pod only while it is Ready."""
    return [each for each in services if each.selects(labels) and not each.spec.publish_not_ready_addresses]


def listeners(services: Iterable[Service], spec: PodSpec) -> list[Listener]:
    """The TCP ports that the Services send to, as far as it is clear which container opens each."""
    found = []
    for port in (port for each in services for port in each.spec.ports if port.protocol == "TCP"):
        target = port.target_port or port.port
        declared = [
            Listener(container, own.container_port)
            for container in spec.containers
            for own in container.ports
            if own.protocol == "TCP" and target in (own.name, own.container_port)
        ]
        found += declared
        # Declaring is optional, but a container that declares other ports is unlikely to open this one.
        if isinstance(target, int) and len(spec.containers) == 1 and not spec.containers[0].ports:
            found.append(Listener(spec.containers[0], target))
    return found


def unprobed(services: Iterable[Service], spec: PodSpec) -> list[Listener]:
    """Those that get traffic as soon as their container has started, whether it listens or not."""
    return [
        each
        for each in listeners(services, spec)
        if not (each.container.readiness_probe or each.container.startup_probe)
    ]


def serving_containers(services: Iterable[Service], spec: PodSpec) -> Sequence[Container]:
    return [each.container for each in listeners(services, spec)] or spec.containers


def pre_stop_seconds(services: Iterable[Service], spec: PodSpec) -> int:
    """For how long all of the pod's serving containers are sure to go on, once it is told to stop."""
    return min((each.pre_stop_seconds for each in serving_containers(services, spec)), default=0)


def needs_withdrawal(services: Sequence[Service], spec: PodSpec, span: timedelta) -> bool:
    return bool(services) and pre_stop_seconds(services, spec) < span.total_seconds()
