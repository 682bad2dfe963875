"""What the operator's parts share."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.watch.cache import ClusterCache
from kube_rebalancer.moves.steering.method import Steering
from kube_rebalancer.moves.steering.webhook_surge import WebhookSteering
from kube_rebalancer.operator.guard.evictions import Guard
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.nodes.log import NodeLog
from kube_rebalancer.operator.policy.cache import PolicyCache
from kube_rebalancer.operator.server.metrics import Metrics
from kube_rebalancer.run.live_plan import Planner


@dataclass(kw_only=True)
class Services:
    api: Api
    cache: ClusterCache
    policies: PolicyCache
    nodes: NodeLog
    planner: Planner
    metrics: Metrics
    health: Health
    guard: Guard
    interrupt: threading.Event
    steering: Steering | None
    urgent: Callable[[], str | None] = lambda: None
    """What a run has to give way to."""

    @property
    def webhook_steering(self) -> WebhookSteering | None:
        return self.steering if isinstance(self.steering, WebhookSteering) else None
