"""Enters the cache's changes of nodes in their log. Nothing else writes to that log."""

import logging
import threading
from collections.abc import Callable

from kube_rebalancer.cluster.watch.feed import Feed
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.nodes.log import NodeLog

logger = logging.getLogger(__name__)

_TASK = "the watch on nodes"


def follow_nodes(
    feed: Feed, log: NodeLog, health: Health, wake: Callable[[], None], interrupt: threading.Event
) -> None:
    ignored: set[str] = set()
    while not interrupt.is_set():
        revision, unreadable = log.revision, feed.unreadable()
        for each in unreadable:  # No plan can have such a node in a pool, so it holds nothing back.
            log.forget(each.name)
            if each.name not in ignored:
                logger.warning("Node %s cannot be read, and is ignored: %s", each.name, each.error)
        ignored = {each.name for each in unreadable}
        for _, before, after in feed.take_changes():
            if after:
                log.observe(after)
            else:
                log.forget(before.name)
        if log.revision != revision:
            wake()
        watch = feed.informers[kinds.NODE.name].watch
        if watch.failure:
            raise watch.failure
        if (outage := watch.outage) and outage.error:
            health.failed(_TASK, f"cannot watch nodes: {outage.error}")
        else:
            health.succeeded(_TASK)
        feed.pause()
