"""A new leader, and its predecessor's record of the evictions that are held."""

import threading
from datetime import UTC, datetime
from types import SimpleNamespace

import pytest

from kube_rebalancer.cluster.connect import connect
from kube_rebalancer.operator.guard.drains import Drains
from kube_rebalancer.operator.guard.evictions import Guard
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.policy.status import StatusWriter
from kube_rebalancer.operator.server.metrics import Metrics
from tests.support.builders import merged, policy
from tests.support.clock import FakeClock
from tests.support.kubeconfigs import kubeconfig
from tests.support.stubs import Answer

pytestmark = pytest.mark.usefixtures("no_ambient_proxy")

STORED = merged(
    policy(evacuate={"when": ["Eviction"]}),
    {"metadata": {"uid": "1", "generation": 1}, "status": {"heldSince": {"a": "2020-01-01T00:00:00Z"}}},
)


@pytest.mark.parametrize("failed_reads", [0, 2])
def test_the_record_is_kept_until_the_guard_has_read_it_and_then_counts(tmp_path, stub, failed_reads):
    clock, interrupt = FakeClock(), threading.Event()
    api = connect(clock, kubeconfig(tmp_path, stub.url))
    guard = Guard(
        SimpleNamespace(api=api, trusted=True), Metrics(clock), Health(lambda: None, clock), serving=False
    )
    status = StatusWriter(api, STORED)
    drains = Drains(SimpleNamespace(api=api, guard=guard), lambda: {"test": status})
    before_each_read = []

    def answer(_):
        drains.report()
        before_each_read.append(status.fields.held_since)
        if len(before_each_read) <= failed_reads:
            return Answer(503)
        interrupt.set()
        return Answer(body={"metadata": {}, "items": [STORED]})

    stub.answer = answer
    guard.keep(interrupt)
    record = {"a": datetime(2020, 1, 1, tzinfo=UTC)}
    assert before_each_read == [record] * (failed_reads + 1)
    assert guard.holds.held_since("test") == record
