"""Starts the operator: checks, endpoints, watchers, and then the controller."""

import gc
import logging
import sys
import threading
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from kube_rebalancer import __version__
from kube_rebalancer.cluster import permissions
from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.lease.lease import Lease
from kube_rebalancer.cluster.snapshot_reader import is_served
from kube_rebalancer.cluster.watch.cache import ClusterCache
from kube_rebalancer.model import names
from kube_rebalancer.model.errors import InputError, RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.steering.direct_surge import DirectSteering
from kube_rebalancer.moves.steering.method import Steering, check_version
from kube_rebalancer.moves.steering.webhook_surge import WebhookSteering
from kube_rebalancer.operator.controller import Controller
from kube_rebalancer.operator.guard.evictions import Guard
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.health_monitor import keep_watch
from kube_rebalancer.operator.nodes.log import NodeLog
from kube_rebalancer.operator.nodes.mark_age import read_whole
from kube_rebalancer.operator.nodes.watch import follow_nodes
from kube_rebalancer.operator.planner_process import plan_apart
from kube_rebalancer.operator.policy.cache import PolicyCache
from kube_rebalancer.operator.policy.watch import watch_policies
from kube_rebalancer.operator.server import webhook
from kube_rebalancer.operator.server.http_server import Answer, Routes, parse_address, serve
from kube_rebalancer.operator.server.metrics import Metrics
from kube_rebalancer.operator.services import Services

logger = logging.getLogger(__name__)

_TURN_SECONDS = 0.0005


@dataclass(frozen=True)
class Endpoints:
    health: tuple[str, int] | None
    webhook: tuple[tuple[str, int], webhook.Certificate] | None

    @classmethod
    def parse(cls, health: str | None, webhook_address: str | None, certificates: Path | None) -> "Endpoints":
        if bool(webhook_address) != bool(certificates):
            raise InputError("--webhook-addr and --webhook-cert-dir go together")
        hook = None
        if webhook_address and certificates:
            hook = parse_address(webhook_address), webhook.Certificate(certificates)
        return cls(parse_address(health) if health else None, hook)


def operate(
    api: Api, endpoints: Endpoints, interrupt: threading.Event, *, direct_steering: bool | None
) -> None:
    gc.freeze()  # What was imported stays, and walking it would take most of each collection's pause.
    if not is_served(api, kinds.POLICY):
        raise RebalancerError(
            "the RebalancePolicy CRD is not installed; apply config/crd/rebalancepolicies.yaml"
        )
    home = api.state_flag or names.DEFAULT_STATE_NAMESPACE
    steering = _choose_steering(api, home, direct=direct_steering, serving=bool(endpoints.webhook))
    lease, ready, metrics = Lease(api, "operator", move_to=home), threading.Event(), Metrics(api.clock)
    health = Health(lambda: lease.failure, api.clock)
    cache, policies = ClusterCache(api), PolicyCache()
    view, node_feed = cache.follow([kinds.NODE])
    nodes = NodeLog(api.clock, view.snapshot.all(kinds.NODE), partial(read_whole, api))
    services = Services(
        api=lease.api,
        cache=cache,
        policies=policies,
        nodes=nodes,
        planner=partial(plan_apart, nodes),
        metrics=metrics,
        health=health,
        guard=Guard(lease, cache, policies, metrics, health, serving=bool(endpoints.webhook)),
        interrupt=interrupt,
        steering=steering,
    )
    services.metrics.leader.set_function(lambda: lease.trusted)
    if endpoints.health:
        _serve_health(endpoints.health, services, ready)
    if endpoints.webhook:
        _serve_webhooks(*endpoints.webhook, services)
    controller = Controller(lease, services)
    failures: list[str] = []

    def supervise(task: Callable[[], None], what: str) -> None:
        # An operator that can no longer see must not look alive.
        try:
            task()
            if not interrupt.is_set():
                failures.append(f"{what} stopped")
        except BaseException as error:
            failures.append(f"{what} failed: {error!r}")
        interrupt.set()

    tasks = {
        "the watch on nodes": partial(follow_nodes, node_feed, nodes, health, controller.wake, interrupt),
        "the watch on policies": partial(watch_policies, api, policies, health, identity=lease.identity),
        "the guard": partial(services.guard.keep, interrupt),
        "the guard's probe": partial(services.guard.reach.keep, interrupt, lambda: services.guard.is_wanted),
        "the health check": partial(keep_watch, api, services.health, controller, interrupt),
    }
    for what, task in tasks.items():
        threading.Thread(target=supervise, args=(task, what), name=what, daemon=True).start()
    ready.set()
    logger.info(
        "kube-rebalancer %s is watching %s (Kubernetes %s).", __version__, api.host, api.server_version
    )
    controller.run()
    if failures:
        raise RebalancerError(failures[0])


def _choose_steering(api: Api, home: str, *, direct: bool | None, serving: bool) -> Steering | None:
    """Also checks the permissions. If no flag says how to steer, a webhook that is served does it."""
    steering: Steering | None = DirectSteering() if direct else None
    if serving and direct is None:
        if permissions.is_granted(api, permissions.TO_NOMINATE):
            steering = WebhookSteering(api.clock)
        else:
            logger.info("Not steering, for want of permission to %s.", permissions.TO_NOMINATE)
    permissions.require(api, [*permissions.to_operate(home), *(steering.permissions if steering else ())])
    if steering and (warning := check_version(api.server_version)):
        logger.warning("%s", warning)
    return steering


def _serve_webhooks(address: tuple[str, int], certificate: webhook.Certificate, services: Services) -> None:
    # An answer takes many turns at the interpreter, and by default each waits 5 ms for a busy thread.
    sys.setswitchinterval(_TURN_SECONDS)
    routes: Routes = {
        ("POST", "/steer"): partial(webhook.steer, services.webhook_steering),
        ("POST", "/evict"): partial(webhook.evict, services.guard),
    }
    serve(address, routes, certificate.wrap)


def _serve_health(address: tuple[str, int], services: Services, ready: threading.Event) -> None:
    def health(_: bytes) -> Answer:
        trouble = services.health.trouble
        return Answer(503, f"{trouble}\n".encode()) if trouble else Answer(200, b"ok\n")

    def readiness(body: bytes) -> Answer:
        started = ready.is_set() and not services.interrupt.is_set()
        return health(body) if started else Answer(503, b"not ready\n")

    def metrics(_: bytes) -> Answer:
        return Answer(200, generate_latest(services.metrics.registry), CONTENT_TYPE_LATEST)

    routes = {"/healthz": health, "/readyz": readiness, "/metrics": metrics}
    serve(address, {("GET", path): route for path, route in routes.items()})
