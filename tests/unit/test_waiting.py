"""Whatever waits or expires, on a clock that makes it take no time."""

from functools import partial
from types import SimpleNamespace

import pytest

from kube_rebalancer.cluster.auth.access import Access
from kube_rebalancer.cluster.auth.credentials import Credentials
from kube_rebalancer.cluster.client.api import Unreachable, is_transient
from kube_rebalancer.cluster.client.retry import poll_until, retrying
from kube_rebalancer.cluster.lease.lease import DURATION, Lease, LeaseHeld
from kube_rebalancer.cluster.marked_pod_index import MarkedPodIndex
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.moves.steering.webhook_surge import WebhookSteering
from kube_rebalancer.run.delays import Delays
from tests.support.clock import FakeClock


@pytest.fixture
def clock():
    return FakeClock()


def test_a_passing_error_is_retried_until_the_time_is_up_and_then_raised(clock):
    attempts = []

    def call():
        attempts.append(clock.elapsed)
        raise Unreachable("no answer")

    with pytest.raises(Unreachable):
        retrying(clock, is_transient, 60)(call)
    assert attempts[-2] < 60 <= attempts[-1] <= 62


def test_a_lasting_error_is_not_retried(clock):
    def call():
        raise RebalancerError("refused")

    with pytest.raises(RebalancerError):
        retrying(clock, is_transient, 60)(call)
    assert clock.elapsed == 0


@pytest.mark.parametrize(("true_from", "met", "ends_at"), [(20, True, 20), (40, False, 30)])
def test_polling_ends_within_a_second_of_the_condition_or_the_deadline(clock, true_from, met, ends_at):
    assert poll_until(clock, lambda: clock.elapsed >= true_from, 30) is met
    assert ends_at <= clock.elapsed <= ends_at + 1


class LeaseStore:
    """As much of an Api as a Lease uses. It starts out held by `holder`."""

    def __init__(self, clock, holder="", *, renewing=False):
        self.clock, self.renewing, self.down = clock, renewing, False
        self.marked_pods, self.state_home, self.state_flag = MarkedPodIndex(clock), "", ""
        self.spec = {"holderIdentity": holder, "leaseDurationSeconds": DURATION, "renewTime": "long ago"}

    def guarded(self, check):
        return self

    def impatient(self, timeout):
        return self

    def find(self, path):
        if self.down:
            raise Unreachable("no answer")
        if self.renewing:
            self.spec = {**self.spec, "renewTime": str(self.clock.elapsed // 2)}
        return {"metadata": {"namespace": "kube-system"}, "spec": self.spec}

    get = find

    def items(self, path, **query):
        return [self.find(path)]

    def write(self, method, path, body):
        self.spec = body["spec"]


def test_a_lease_expires_by_our_clock_from_when_we_first_saw_it_whatever_its_stamp(clock):
    lease = Lease(LeaseStore(clock, "another"), "operator")
    assert not lease.try_acquire()
    clock.advance(DURATION)
    assert not lease.try_acquire()
    clock.advance(0.1)
    assert lease.try_acquire()
    lease.release()


def test_a_command_outwaits_a_dead_holder_and_leaves_the_lease_free(clock):
    store = LeaseStore(clock, "another")
    with Lease(store, "apply").briefly():
        assert store.spec["holderIdentity"].startswith("apply@")
    assert DURATION < clock.elapsed <= DURATION + 1
    assert store.spec["holderIdentity"] == ""


def test_a_command_gives_way_as_soon_as_it_sees_the_holder_renew(clock):
    store = LeaseStore(clock, "operator@host", renewing=True)
    with pytest.raises(LeaseHeld, match="annotate the policy"), Lease(store, "apply").briefly():
        pass
    assert clock.elapsed <= 3


def test_a_drain_waits_for_as_long_as_the_operator_is_busy_with_another(clock):
    store = LeaseStore(clock, "operator@host", renewing=True)

    def keep_asking():
        if clock.elapsed > 600:
            store.renewing, store.spec = False, {"holderIdentity": ""}
        return True

    with Lease(store, "drain").briefly(keep_asking):
        assert 600 < clock.elapsed < 605


def test_a_drain_that_has_paused_outwaits_another_command(clock):
    store = LeaseStore(clock, "drain@host", renewing=True)
    with (
        pytest.raises(LeaseHeld),
        Lease(store, "drain").briefly(lambda: clock.elapsed < 100, after_anyone=True),
    ):
        pass
    assert clock.elapsed >= 100


def test_a_laptop_that_has_slept_does_not_trust_its_lease(clock):
    lease = Lease(LeaseStore(clock), "drain")
    assert lease.try_acquire()
    clock.suspend(60)
    assert not lease.trusted
    with pytest.raises(Unreachable):
        lease.check()
    lease.release()


def test_a_holder_that_cannot_renew_says_so_and_then_stops_writing_before_anyone_may_take_over(clock):
    store = LeaseStore(clock)
    lease = Lease(store, "operator")
    assert lease.try_acquire()
    store.down = True
    clock.advance(6)
    assert lease.failure is None
    clock.advance(3)
    assert "could not be renewed" in lease.failure
    lease.check()
    clock.advance(0.1)
    with pytest.raises(Unreachable):
        lease.check()
    lease.release()


@pytest.fixture
def credentials(clock):
    """Once accepted, and with a kubeconfig that always reads."""
    read = partial(Access, host="http://127.0.0.1")
    accepted = Credentials(read(), clock, read)
    accepted.note_answer(200)
    return accepted


def test_rejected_credentials_are_lost_after_five_seconds_and_regained_by_one_success(clock, credentials):
    first = RebalancerError("rejected")
    credentials.note_rejected(credentials.login, first, 60)
    clock.advance(5)
    credentials.note_rejected(credentials.login, RebalancerError("rejected again"), 60)
    assert (credentials.may_recover, credentials.loss) == (True, None)
    clock.advance(0.1)
    assert (credentials.may_recover, credentials.loss) == (False, first)
    credentials.note_answer(200)
    assert credentials.loss is None


def test_the_kubeconfig_is_read_again_at_most_once_a_second(clock, credentials):
    renewed = []
    for _ in range(5):
        renewed.append(credentials.note_rejected(credentials.login, RebalancerError("rejected"), 60))
        clock.advance(0.5)
    assert renewed == [True, False, True, False, True]


@pytest.mark.parametrize(("seconds", "claims"), [(30, [True, False]), (31, [False, False])])
def test_a_steering_entry_serves_one_pod_within_half_a_minute(clock, seconds, claims):
    webhook_steering = WebhookSteering(clock)
    with webhook_steering.armed("uid"):
        clock.advance(seconds)
        assert [bool(webhook_steering.claim("uid")) for _ in range(2)] == claims


class Launched:
    """A flight whose replacement does not serve yet."""

    def __init__(self, clock):
        self.launched = clock.monotonic()
        self.move = SimpleNamespace(begun=True, hindrance="", serving=False)


@pytest.mark.parametrize(
    ("usual_start", "ready_timeout", "slow_after"),
    [(None, "10m", 10), (60, "10m", 120), (60, "3m", 90), (None, "4s", 2)],
    ids=["ten seconds at first", "twice the usual start", "at most half the timeout", "even at first"],
)
def test_when_a_move_counts_as_slow(clock, usual_start, ready_timeout, slow_after):
    delays = Delays(parse_policy({"spec": {"limits": {"readyTimeout": ready_timeout}}}).spec.limits, clock)
    if usual_start:
        earlier = Launched(clock)
        clock.advance(usual_start)
        delays.note_serving(earlier)
    flight = Launched(clock)
    clock.advance(slow_after)
    assert delays.slow([flight]) == []
    clock.advance(0.1)
    assert delays.slow([flight]) == [flight]
