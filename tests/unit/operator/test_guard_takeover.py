"""A new leader, and its predecessor's record of the evictions that are held."""

import threading
from datetime import UTC, datetime
from types import SimpleNamespace

from kube_rebalancer.cluster.watch.cache import ClusterCache
from kube_rebalancer.operator.guard.drains import Drains
from kube_rebalancer.operator.guard.evictions import Guard
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.policy.cache import PolicyCache
from kube_rebalancer.operator.policy.status import StatusWriter
from kube_rebalancer.operator.server.metrics import Metrics
from tests.support.builders import merged, policy

STORED = merged(
    policy(evacuate={"when": ["Eviction"]}),
    {"metadata": {"uid": "1", "generation": 1}, "status": {"heldSince": {"a": "2020-01-01T00:00:00Z"}}},
)


def test_the_record_is_kept_until_the_guard_has_read_it_and_then_counts(world_of):
    api, policies, interrupt = world_of().api, PolicyCache(), threading.Event()
    lease, health = SimpleNamespace(api=api, trusted=True), Health(lambda: None, api.clock)
    guard = Guard(lease, ClusterCache(api), policies, Metrics(api.clock), health, serving=False)
    status = StatusWriter(api, STORED)
    drains = Drains(SimpleNamespace(api=api, guard=guard, policies=policies), lambda: {"test": status})
    threading.Thread(target=guard.keep, args=(interrupt,), daemon=True).start()
    record = {"a": datetime(2020, 1, 1, tzinfo=UTC)}

    api.clock.sleep(2)
    drains.report()
    assert (status.fields.held_since, guard.holds.held_since("test")) == (record, {})
    policies.replace([STORED])
    api.clock.sleep(0.25)
    assert guard.holds.held_since("test") == record
    interrupt.set()
