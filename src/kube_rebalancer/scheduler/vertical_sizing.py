"""What a VerticalPodAutoscaler's webhook makes of a new container's size."""

from typing import NamedTuple

from kube_rebalancer.model.kube.vertical_autoscalers import ContainerPolicy, VerticalPodAutoscaler
from kube_rebalancer.model.kube.workloads import Limit
from kube_rebalancer.model.values.quantity import CPU, Amounts, millis


class Sizes(NamedTuple):
    """In thousandths."""

    requests: Amounts
    limits: Amounts


def recommended(vpa: VerticalPodAutoscaler, container: str, sizes: Sizes, limits: list[Limit]) -> Sizes:
    if not vpa.spec.recommends:
        return sizes
    policy = vpa.spec.policy_for(container)
    bounds = [*((limit.min, limit.max) for limit in limits), (policy.min_allowed, policy.max_allowed)]
    for recommendation in vpa.status.recommendation.container_recommendations:
        if recommendation.container_name != container:
            continue
        for name, size in millis(recommendation.target).items():
            for lowest, highest in bounds:
                size = max(size, millis(lowest).get(name, 0))
                size = min(size, millis(highest).get(name) or size)
            sizes = _asking(sizes, name, size, policy)
    return sizes


def boosted(vpa: VerticalPodAutoscaler, container: str, settled: Sizes) -> Sizes | None:
    """Its size while it starts, if that is larger. A flag that we cannot see may cap it."""
    boost = vpa.spec.boost_for(container)
    if boost is None:
        return None
    base = settled.requests.get(CPU, 0)
    wanted = boost.applied_to(base)
    starting = _asking(settled, CPU, wanted, vpa.spec.policy_for(container))
    if starting.requests[CPU] < wanted:
        # It stops short of the limit, so that the pod keeps its QoS class.
        starting.requests[CPU] -= 1
    return starting if starting.requests[CPU] > base else None


def _asking(sizes: Sizes, name: str, size: int, policy: ContainerPolicy) -> Sizes:
    requests, ceilings = sizes.requests, dict(sizes.limits)
    if name in ceilings and policy.controlled_values == "RequestsOnly":
        size = min(size, ceilings[name])
    elif name in ceilings:
        ceilings[name] = ceilings[name] * size // requests[name] if requests.get(name) else size
    return Sizes({**requests, name: size}, ceilings)
