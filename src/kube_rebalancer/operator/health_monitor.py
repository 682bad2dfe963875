"""Makes trouble known from a thread of its own, since the controller may be deep in a run, or waiting."""

import logging
import threading

from kube_rebalancer.cluster.client.api import Api, has_status
from kube_rebalancer.cluster.watch.cache import watched_kinds
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.operator.controller import Controller
from kube_rebalancer.operator.health import Health

logger = logging.getLogger(__name__)

_ROUND_SECONDS = 0.5
_PROBE_SECONDS = 3
_RUN_WATCHES = "the watches of a run"


def keep_watch(api: Api, health: Health, controller: Controller, interrupt: threading.Event) -> None:
    known = None
    while not api.clock.wait(interrupt, _ROUND_SECONDS):
        if (trouble := health.trouble) != known:
            known = trouble
            if trouble:
                logger.error("No run starts for now: %s", trouble)
            else:
                logger.info("Access to the cluster is back.")
            controller.health_changed()
        controller.write_owed_statuses()
        if health.in_doubt.is_set():
            _try_run_watches(api, health)


def _try_run_watches(api: Api, health: Health) -> None:
    """A run's own watches end with it, so they cannot tell when access is back."""
    health.in_doubt.clear()
    of_nothing = {"watch": "true", "fieldSelector": "metadata.name=-", "resourceVersion": "0"}
    for kind in watched_kinds():
        try:
            with api.stream(kind.path(), timeout=_PROBE_SECONDS, timeoutSeconds=1, **of_nothing):
                pass
        except RebalancerError as error:
            if (kind.custom and has_status(error, 404)) or (kind.optional and has_status(error, 403)):
                continue
            health.failed(_RUN_WATCHES, f"cannot watch {kind.plural}: {error}")
            health.in_doubt.set()
            return
    health.succeeded(_RUN_WATCHES)
