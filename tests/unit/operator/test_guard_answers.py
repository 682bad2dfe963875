"""Which evictions the guard lets through at once. On a fake clock and a fake API."""

import threading
from types import SimpleNamespace

import pytest

from kube_rebalancer.cluster.watch.cache import ClusterCache
from kube_rebalancer.operator.guard.evictions import Guard
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.policy.cache import PolicyCache
from kube_rebalancer.operator.server.metrics import Metrics
from tests.support.builders import (
    annotated,
    apart,
    deployment,
    mount,
    node,
    pod,
    policy,
    service,
    singles,
    volume,
)
from tests.support.fake.world import name_of


@pytest.fixture
def guarded(world_of):
    """Gives a world whose node a is cordoned, and a way to ask for the eviction of an app's pod."""
    interrupt, guards = threading.Event(), []

    def start(*objects, **spec):
        world, policies = world_of(node("a"), node("b"), *objects), PolicyCache()
        api, clock = world.api, world.clock
        policies.replace([policy(evacuate={"when": ["Eviction"]}, **spec)])
        lease, health = SimpleNamespace(api=api, trusted=True), Health(lambda: None, clock)
        guards.append(
            guard := Guard(lease, ClusterCache(api), policies, Metrics(clock), health, serving=True)
        )
        threading.Thread(target=guard.keep, args=(interrupt,), daemon=True).start()
        world.cordon("a")

        def ask(app, on="a"):
            clock.sleep(1)
            victim = next(each for each in world.pods(app) if each["spec"]["nodeName"] == on)
            return guard.answer(("default", name_of(victim)), dry_run=False, own=False)

        return world, ask

    yield start
    interrupt.set()
    for guard in guards:
        guard.surge_check.forget()


def test_a_pod_is_held_until_it_stops_being_ready(guarded):
    world, ask = guarded(*singles(1))
    assert ask("one0") == "Held"
    world.set_ready(world.pods()[0], False)
    assert ask("one0") == "NotReady"


@pytest.mark.parametrize(
    "objects",
    [
        [deployment("app", on={"a": 1}, own={"strategy": {"type": "Recreate"}})],
        [deployment("app", on={"a": 1}, kind="StatefulSet")],
        [*volume("disk"), deployment("app", on={"a": 1}, volumes=mount("disk"))],
        [pod("bare", on="a", metadata={"labels": {"app": "app"}})],
        [deployment("app", on={"a": 1}, **annotated(skip="true"))],
        [deployment("app", on={"a": 1}, metadata=annotated(skip="true"))],
    ],
    ids=["Recreate", "StatefulSet", "disk", "bare", "skip on the pod", "skip on the workload"],
)
def test_a_pod_that_cannot_or_must_not_run_twice_passes_at_once(guarded, objects):
    assert guarded(*objects)[1]("app") == "CannotSurge"


@pytest.mark.parametrize(
    ("fields", "answer"),
    [
        ({"kind": "StatefulSet"}, "Held"),
        ({"cpu": "3"}, "Held"),
        ({"kind": "StatefulSet", "on": {"a": 1}}, "CannotSurge"),
        ({"kind": "StatefulSet", **annotated(skip="true")}, "CannotSurge"),
    ],
    ids=["StatefulSet", "fits nowhere", "only replica", "skip"],
)
def test_a_pod_that_cannot_surge_is_held_if_a_withdrawal_spares_its_requests(guarded, fields, answer):
    app = deployment("app", **{"on": {"a": 1, "b": 1}} | fields)
    assert guarded(app, service("app"), limits={"withdrawal": "3s"})[1]("app") == answer


def test_a_pod_whose_replacement_fits_nowhere_passes_at_once(guarded):
    lone = deployment("lone", on={"a": 1, "b": 1}, affinity=apart("lone"))
    _, ask = guarded(lone, deployment("large", "3", on={"a": 1, "b": 1}))
    assert ask("lone") == ask("large") == "NoFit"


def test_an_eviction_passes_at_once_from_a_node_that_is_not_drained_or_outside_the_policy(guarded):
    _, ask = guarded(deployment("web", on={"b": 1}), *singles(1), podSelector={"matchLabels": {"app": "web"}})
    assert (ask("web", on="b"), ask("one0")) == ("NotDraining", "NotGuarded")
