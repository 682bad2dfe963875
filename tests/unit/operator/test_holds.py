"""For how long the guard holds an eviction back."""

from datetime import timedelta

import pytest

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.operator.guard.holds import Decision, Holds
from tests.support.builders import node, policy, singles, taint
from tests.support.offline import NOW, expand, snapshot_of


class Drained:
    def __init__(self, *taints, labels=None, grace=30, **evacuate):
        snapshot = snapshot_of(
            expand(
                [node("a", taints=taints, labels=labels), *singles(3, terminationGracePeriodSeconds=grace)]
            )
        )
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


@pytest.mark.parametrize("pause", [5, 7, 10, 20, 100, 120])
def test_the_attempt_that_is_let_through_comes_within_max_delay(pause):
    assert 240 - pause < Drained().let_through_at(pause) <= 240


def test_cluster_autoscaler_is_let_through_well_before_it_gives_up():
    assert Drained(taint("ToBeDeletedByClusterAutoscaler")).let_through_at(10) == 90


def test_a_second_wave_of_evictions_gets_only_the_time_that_is_left():
    drained = Drained(maxDelay="1m")
    assert {drained.ask(second) for second in range(0, 45, 5)} == {Decision.HELD}
    assert drained.let_through_at(5, start=45, pod=1) == 60


def test_waves_that_are_far_apart_share_one_delay():
    drained = Drained(maxDelay="1m")
    ends = [drained.let_through_at(5, start=start, pod=pod) for pod, start in enumerate((0, 200, 900))]
    assert ends == [60, 200, 900]


def test_a_slow_drainers_pod_stays_wanted_between_its_requests():
    drained = Drained()
    drained.ask(0)
    drained.holds.forget(NOW + timedelta(seconds=119), lambda _: True, lambda _: True)
    assert drained.holds.wanted() == drained.pods[:1]


def test_a_drain_that_is_begun_again_after_an_uncordon_or_an_hour_has_its_whole_time():
    drained = Drained(maxDelay="1m")
    drained.let_through_at(5)
    drained.holds.forget(NOW + timedelta(seconds=70), lambda _: True, lambda _: False)
    assert [drained.let_through_at(5, start=start) for start in (100, 4000)] == [160, 4060]


@pytest.mark.parametrize(
    ("taints", "labels", "grace", "seconds"),
    [
        ([], {"karpenter.sh/capacity-type": "spot"}, 30, 80),
        ([], {"eks.amazonaws.com/capacityType": "SPOT"}, 60, 50),
        ([taint("aws-node-termination-handler/spot-itn", value="id")], {}, 120, 0),
        ([], {"cloud.google.com/gke-spot": "true"}, 30, 0),
        ([], {"kubernetes.azure.com/scalesetpriority": "spot"}, 1, 0),
        ([], {"karpenter.sh/capacity-type": "on-demand"}, 30, 240),
    ],
)
def test_on_a_spot_node_a_pod_is_let_go_in_time_for_its_grace_period(taints, labels, grace, seconds):
    assert Drained(*taints, labels=labels, grace=grace).let_through_at(5) == seconds


def test_a_pod_that_was_let_through_and_is_still_there_is_looked_at_again_unless_its_surge_failed():
    drained = Drained()
    for pod, decision in enumerate([Decision.NO_FIT, Decision.SURGE_FAILED]):
        drained.ask(0, pod)
        drained.holds.release(drained.pods[pod], decision, "", NOW)
    assert [drained.ask(50, pod) for pod in (0, 1)] == [Decision.NO_FIT, Decision.SURGE_FAILED]
    assert [drained.ask(70, pod) for pod in (0, 1)] == [Decision.HELD, Decision.SURGE_FAILED]
