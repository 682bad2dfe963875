"""For how long the guard holds an eviction back."""

from datetime import timedelta

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.operator.guard.holds import Decision, Holds
from tests.support.builders import node, policy, singles, taint
from tests.support.offline import NOW, expand, snapshot_of


class Drained:
    def __init__(self, *taints, **evacuate):
        snapshot = snapshot_of(expand([node("a", taints=taints), *singles(2)]))
        self.node, self.pods = snapshot.get(kinds.NODE, "", "a"), list(snapshot.pods.values())
        self.policy, self.holds = parse_policy(policy(evacuate=evacuate)), Holds()

    def ask(self, second, pod=0):
        now = NOW + timedelta(seconds=second)
        self.holds.forget(now, lambda _: True, lambda _: True)
        return self.holds.ask(self.pods[pod], self.node, self.policy, now)[0]

    def let_through_at(self, pause, *, start=0, pod=0):
        return next(
            second for second in range(start, 10_000, pause) if self.ask(second, pod) != Decision.HELD
        )


@pytest.mark.parametrize("pause", [5, 7, 10, 20])
def test_the_attempt_that_is_let_through_comes_within_max_delay(pause):
    assert 300 - pause < Drained().let_through_at(pause) <= 300


def test_cluster_autoscaler_is_let_through_well_before_it_gives_up():
    assert Drained(taint("ToBeDeletedByClusterAutoscaler")).let_through_at(10) == 90


def test_a_second_wave_of_evictions_gets_only_the_time_that_is_left():
    drained = Drained(maxDelay="1m")
    assert {drained.ask(second) for second in range(0, 45, 5)} == {Decision.HELD}
    assert drained.let_through_at(5, start=45, pod=1) == 60


def test_a_drain_that_is_begun_again_later_has_its_whole_time():
    drained = Drained(maxDelay="1m")
    drained.let_through_at(5)
    assert drained.let_through_at(5, start=1000) == 1060


def test_a_pod_that_was_let_through_and_is_still_there_is_looked_at_again_unless_its_surge_failed():
    drained = Drained()
    for pod, decision in enumerate([Decision.NO_FIT, Decision.SURGE_FAILED]):
        drained.ask(0, pod)
        drained.holds.release(drained.pods[pod], decision, NOW)
    assert [drained.ask(50, pod) for pod in (0, 1)] == [Decision.NO_FIT, Decision.SURGE_FAILED]
    assert [drained.ask(70, pod) for pod in (0, 1)] == [Decision.HELD, Decision.SURGE_FAILED]
