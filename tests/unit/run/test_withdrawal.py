"""An old pod leaves its Services before it is stopped. On a fake clock and a fake API."""

import pytest

from tests.support.builders import budget, container, deployment, node, service
from tests.support.commands import outcomes
from tests.support.fake.server import refusal
from tests.support.fake.world import is_ready, name_of

AB = node("a"), node("b")
ON = {"limits": {"withdrawal": "3s"}}
RECREATE = {"own": {"strategy": {"type": "Recreate"}}}


class Withdrawals:
    """When each began, and the pod that is out now."""

    def __init__(self, world):
        self.world, self.times = world, []
        world.api.hooks.append(self._see)

    def _see(self, method, path, query):
        if method == "PATCH" and path.endswith("/status") and not self.out:
            self.times.append(self.world.clock.elapsed)

    @property
    def out(self):
        return next((each for each in self.world.pods() if "Withdrawn" in str(each["status"])), None)


def served(world_of, *objects):
    world = world_of(*AB, *objects, service("web"))
    return world, Withdrawals(world)


@pytest.mark.parametrize("how", ["Surge", "Evict", "ScaleCycle", "drain", "drain by eviction"])
def test_the_old_pod_is_out_for_the_whole_time_before_it_goes(world_of, how):
    fields, gone = RECREATE if how == "drain by eviction" else {}, []
    on = {"a": 1, "b": 1} if "drain" in how else {"a": 2}
    world, withdrawals = served(
        world_of, deployment("web", "1", on=on, **fields), budget("web", minAvailable=1)
    )
    old = set(map(name_of, world.pods()))
    world.when(lambda: old - set(map(name_of, world.pods())), lambda: gone.append(world.clock.elapsed))
    result = world.drain(spec=ON) if "drain" in how else world.rebalance(strategy=how, **ON)
    world.clock.sleep(1)
    assert (outcomes(result), len(withdrawals.times), withdrawals.out) == (["Moved"], 1, None)
    assert 3 <= gone[0] - withdrawals.times[0] <= 3.5
    assert world.fewest["web"] == (2 if how in ("Surge", "drain") else 1)


def sleeping(hook):
    return {"containers": [container("1", lifecycle={"preStop": hook})]}


@pytest.mark.parametrize(
    ("fields", "selector", "spec", "withdrawn"),
    [
        ({}, {"selector": {"app": "other"}}, ON, False),
        ({}, {"publishNotReadyAddresses": True}, ON, False),
        ({}, {}, {"limits": {"withdrawal": "0s"}}, False),
        (sleeping({"sleep": {"seconds": 5}}), {}, ON, False),
        (sleeping({"exec": {"command": ["/bin/sh", "-c", "sleep 5; nginx -s quit"]}}), {}, ON, False),
        (sleeping({"exec": {"command": ["sleep", "5"]}}), {}, ON, False),
        (sleeping({"sleep": {"seconds": 1}}), {}, ON, True),
        (sleeping({"exec": {"command": ["sh", "-c", "nginx -s quit; sleep 5"]}}), {}, ON, True),
        (sleeping({"exec": {"command": ["sh", "-c", "sleep 5 & nginx -s quit"]}}), {}, ON, True),
    ],
)
def test_only_a_pod_that_needs_it_is_withdrawn(world_of, fields, selector, spec, withdrawn):
    world = world_of(*AB, deployment("web", "1", on={"a": 2}, **fields), service("web", **selector))
    withdrawals = Withdrawals(world)
    assert outcomes(world.rebalance(strategy="Evict", **spec)) == ["Moved"]
    assert (len(withdrawals.times), world.evicted[0][1] >= 3) == (withdrawn, withdrawn)


def test_the_last_pod_of_a_service_is_not_kept_from_it_any_longer(world_of):
    world, withdrawals = served(world_of, deployment("web", on={"a": 1}, **RECREATE))
    assert (outcomes(world.drain(spec=ON)), withdrawals.times) == (["Moved"], [])


def test_the_wait_starts_again_if_the_kubelet_puts_the_pod_back(world_of):
    world, withdrawals = served(world_of, deployment("web", "1", on={"a": 2}))
    world.when(lambda: withdrawals.out, lambda: world.set_ready(withdrawals.out, True), after=2)
    assert outcomes(world.rebalance(**ON)) == ["Moved"]
    assert len(withdrawals.times) == 2
    assert world.evicted[0][1] - withdrawals.times[1] >= 3


def test_a_pod_that_keeps_being_put_back_goes_at_last_but_not_if_its_sibling_has_failed(world_of):
    def restless(*, sibling_fails):
        world, withdrawals = served(world_of, deployment("web", "1", on={"a": 2}))

        def put_back():
            if pod := withdrawals.out:
                world.set_ready(pod, True)
                if sibling_fails and len(withdrawals.times) == 3:
                    world.set_ready(next(e for e in world.pods() if name_of(e) != name_of(pod)), False)

        world.when(put_back, None)
        return outcomes(world.rebalance(strategy="Evict", **ON)), len(withdrawals.times)

    assert restless(sibling_fails=False) == (["Moved"], 3)
    assert restless(sibling_fails=True) == (["Deferred"], 3)


def test_a_budget_that_refuses_is_asked_before_the_pod_is_touched(world_of):
    world, withdrawals = served(world_of, deployment("web", "1", on={"a": 2}))
    world.api.hooks.append(
        lambda _, path, __: "/eviction" in path and world.add(budget("web", minAvailable=2))
    )
    assert outcomes(world.rebalance(strategy="Evict", **ON)) == ["Deferred"]
    assert (withdrawals.times, world.fewest["web"]) == ([], 2)


def test_a_budget_that_closes_meanwhile_keeps_the_pod_although_it_would_let_an_unready_one_go(world_of):
    world, withdrawals = served(world_of, deployment("web", "1", on={"a": 2}), budget("web", minAvailable=1))
    world.when(
        lambda: withdrawals.out,
        lambda: world.store.patch("poddisruptionbudgets", "web", spec={"minAvailable": 2}),
    )
    run = world.rebalance(strategy="Evict", **ON)
    assert (outcomes(run), world.evicted) == (["Deferred"], [])
    assert "the disruption budget web has closed" in run["moves"][0]["message"]
    assert all(map(is_ready, world.pods()))


def test_the_old_pod_serves_again_at_once_if_its_replacement_fails_meanwhile(world_of):
    world, withdrawals = served(world_of, deployment("web", on={"a": 1}))
    (old,), back = world.pods(), []

    def crash():
        world.set_ready(next(each for each in world.pods() if name_of(each) != name_of(old)), False)
        world.when(lambda: not withdrawals.out, lambda: back.append(world.clock.elapsed))

    world.when(lambda: withdrawals.out, crash)
    assert world.drain(spec=ON)["code"] == 1
    assert [(name_of(each), is_ready(each)) for each in world.pods()] == [(name_of(old), True)]
    assert back[0] - withdrawals.times[0] <= 1


def test_an_undo_withdraws_a_replacement_that_serves(world_of):
    world, withdrawals = served(world_of, deployment("web", "1", on={"a": 2}))
    originals = set(map(name_of, world.pods()))
    world.when(lambda: world.ready()["web"] == 3, lambda: world.cordon("b"))
    assert outcomes(world.rebalance(**ON)) == ["DestinationLost"]
    assert (len(withdrawals.times), set(map(name_of, world.pods())), world.fewest["web"]) == (1, originals, 2)


def test_without_the_permission_the_move_goes_on(world_of):
    def refuse(method, path, query):
        if path.endswith("/status"):
            raise refusal(403, "no")

    world, _ = served(world_of, deployment("web", "1", on={"a": 2}))
    world.api.hooks.append(refuse)
    assert outcomes(world.rebalance(**ON)) == ["Moved"]


def test_a_scale_cycle_withdraws_the_pod_again_if_it_is_put_back_during_the_last_checks(world_of):
    world, withdrawals = served(world_of, deployment("web", "1", on={"a": 2}))

    def put_back(method, path, query):
        if path.endswith("/poddisruptionbudgets") and withdrawals.out and len(withdrawals.times) == 1:
            world.set_ready(withdrawals.out, True)

    world.api.hooks.append(put_back)
    assert (outcomes(world.rebalance(strategy="ScaleCycle", **ON)), len(withdrawals.times)) == (["Moved"], 2)
