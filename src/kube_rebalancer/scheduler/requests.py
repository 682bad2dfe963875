"""What a pod asks of its node, counted as kube-scheduler counts it."""

from collections.abc import Callable
from typing import NamedTuple

from kube_rebalancer.model.kube.pod import Resize
from kube_rebalancer.model.kube.podspec import Container, PodSpec
from kube_rebalancer.model.values.quantity import CPU, MEMORY, PODS, Amounts, millis, to_units

# The least-allocated score assumes these for a container that asks for nothing.
_ASSUMED = millis({CPU: "100m", MEMORY: "200Mi"})
_SIDECAR_PORTS_SINCE = 34


class HostPort(NamedTuple):
    port: int
    protocol: str
    address: str


def pod_requests(spec: PodSpec, resize: Resize | None = None) -> Amounts:
    """The effective request, with `pods: 1` so that the pod count is a resource like any other."""
    total = _total(spec, lambda container: _held(container, resize), _pod_level(spec, "requests"))
    return {**{name: size for name, size in total.items() if size}, PODS: 1}


def pod_limits(spec: PodSpec) -> Amounts:
    return _total(spec, lambda container: millis(container.resources.limits), _pod_level(spec, "limits"))


def scored_requests(spec: PodSpec, resize: Resize | None, *, incoming: bool) -> tuple[int, int]:
    """CPU and memory for the least-allocated score."""
    pod_level = _pod_level(spec, "requests")
    assumed = _ASSUMED
    if pod_level and not incoming:
        real = _total(spec, lambda container: _held(container, resize), pod_level)
        assumed = {name: size for name, size in _ASSUMED.items() if name not in real}
    total = _total(spec, lambda container: {**assumed, **_held(container, resize)}, pod_level)
    return total.get(CPU, 0), total.get(MEMORY, 0)


def scored_requests_without_sidecars(spec: PodSpec) -> tuple[int, int]:
    """The same, where a sidecar counts while the pod starts and not beside its containers."""
    sidecars: Amounts = {}
    peak: Amounts = {}
    for container in spec.init_containers:
        starting = _sum(sidecars, _held(container, None))
        peak = _larger(peak, {**_ASSUMED, **starting})
        if container.is_sidecar:
            sidecars = starting
    running: Amounts = {}
    for container in spec.containers:
        running = _sum(running, {**_ASSUMED, **_held(container, None)})
    total = to_units(_sum(_larger(running, peak), millis(spec.overhead)))
    return total[CPU], total[MEMORY]


def host_ports(spec: PodSpec, minor_version: int) -> tuple[HostPort, ...]:
    containers = spec.containers
    if minor_version >= _SIDECAR_PORTS_SINCE:
        containers += tuple(container for container in spec.init_containers if container.is_sidecar)
    return tuple(
        HostPort(number, port.protocol, port.host_ip or "0.0.0.0")
        for container in containers
        for port in container.ports
        if (number := port.host_port or (port.container_port if spec.host_network else 0)) > 0
    )


def _held(container: Container, resize: Resize | None) -> Amounts:
    # The API server defaults a pod's requests to its limits, but not a template's.
    asked = millis({**container.resources.limits, **container.resources.requests})
    if resize:
        for status in resize.statuses:
            if status.name == container.name and status.resources is not None:
                held = _larger(millis(status.resources.requests), millis(status.allocated_resources))
                return held if resize.infeasible else _larger(held, asked)
    return asked


def _pod_level(spec: PodSpec, side: str) -> Amounts:
    if not spec.resources:
        return {}
    stated = millis(getattr(spec.resources, side))
    return {name: size for name, size in stated.items() if name in _ASSUMED or name.startswith("hugepages-")}


def _total(spec: PodSpec, size_of: Callable[[Container], Amounts], pod_level: Amounts) -> Amounts:
    running: Amounts = {}
    peak: Amounts = {}
    for container in spec.init_containers:
        if container.is_sidecar:
            running = _sum(running, size_of(container))
        else:
            peak = _larger(peak, _sum(running, size_of(container)))
    for container in spec.containers:
        running = _sum(running, size_of(container))
    if peak or pod_level or spec.overhead:
        running = _sum({**_larger(running, peak), **pod_level}, millis(spec.overhead))
    return to_units(running)


def _sum(first: Amounts, second: Amounts) -> Amounts:
    if not first:
        return second
    return {**first, **{name: size + first.get(name, 0) for name, size in second.items()}}


def _larger(first: Amounts, second: Amounts) -> Amounts:
    return {**first, **{name: max(size, first.get(name, 0)) for name, size in second.items()}}
