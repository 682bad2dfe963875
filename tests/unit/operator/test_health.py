"""When failed requests amount to trouble, with the time passed in."""

from kube_rebalancer.operator.health import Health
from tests.support.clock import FakeClock


def health_after(*failures):
    """Each failure is a second, a task and a message."""
    health = Health(lambda: None, clock := FakeClock())
    for second, task, message in failures:
        clock.elapsed = second
        health.failed(task, message)
    return health


def test_a_brief_failure_is_no_trouble_and_those_of_two_tasks_do_not_add_up():
    assert health_after((0, "nodes", "cut"), (2, "nodes", "cut"), (60, "policies", "cut")).trouble is None


def test_a_task_that_keeps_failing_is_trouble_until_that_very_task_succeeds():
    health = health_after((0, "nodes", "cut"), (3, "nodes", "refused"))
    health.succeeded("policies")
    assert health.trouble == "refused"
    health.succeeded("nodes")
    assert health.trouble is None
