"""Each kind of write that we make, as a dry run. Where a move makes it, that move's own code does."""

import threading
from collections.abc import Callable, Iterator
from enum import StrEnum
from functools import partial
from typing import NamedTuple

from kube_rebalancer.cluster.client.api import MERGE_PATCH
from kube_rebalancer.cluster.watch.feed import Feed
from kube_rebalancer.model import names
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import Limits, Strategy
from kube_rebalancer.moves.move import MoveContext, evict
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.scale_cycle import ScaleCycle
from kube_rebalancer.moves.steering.direct_surge import DirectSteering
from kube_rebalancer.moves.surge import Surge
from kube_rebalancer.preflight.samples import Sample
from kube_rebalancer.preflight.survey import DryApi


class Write(StrEnum):
    STATE = "the Lease or the cooldowns"
    EVICTION = "eviction"
    SURGE = "Surge"
    SCALE_CYCLE = "ScaleCycle"
    STEERING = "direct steering"
    CORDON = "cordoning"


class DryRun(NamedTuple):
    write: Write
    target: str
    perform: Callable[[], object]
    """Raises ApiError or MoveEnded if it is refused."""


def rehearsals(api: DryApi, samples: list[Sample], state_namespace: str) -> Iterator[DryRun]:
    for kind, name in ((kinds.LEASE, names.LEASE_NAME), (kinds.CONFIG_MAP, names.COOLDOWNS_NAME)):
        yield DryRun(Write.STATE, state_namespace, partial(_store, api, kind, state_namespace, name))
    context = MoveContext(
        api=api, feed=Feed(api, threading.RLock()), limits=Limits(), interrupt=threading.Event()
    )
    for sample in samples:
        pod, workload = sample
        move = context, pod, workload.object, pod.node
        yield DryRun(Write.EVICTION, sample.title, partial(evict, context, pod, dry_run=True))
        if Strategy.SURGE in workload.strategies:
            yield DryRun(Write.SURGE, sample.title, Surge(*move).rehearse)
            if workload.steerable:
                yield DryRun(Write.STEERING, sample.title, partial(_steer, api, sample))
        if Strategy.SCALE_CYCLE in workload.strategies and workload.replicas > 1:
            yield DryRun(Write.SCALE_CYCLE, sample.title, ScaleCycle(*move).rehearse)
    for node in [each.pod.node for each in samples[:1]]:
        cordon = "PATCH", kinds.NODE.path(name=node), {"spec": {"unschedulable": True}}, MERGE_PATCH
        yield DryRun(Write.CORDON, node, partial(api.write, *cordon))


def _store(api: DryApi, kind: kinds.Resource, namespace: str, name: str) -> None:
    if current := api.find(kind.path(namespace, name)):
        api.write("PUT", kind.path(namespace, name), current)
    else:
        api.write("POST", kind.path(namespace), {"metadata": {"name": name}})


def _steer(api: DryApi, sample: Sample) -> None:
    if why := DirectSteering().objection(api, sample.pod):
        raise MoveEnded(Outcome.NOT_PERMITTED, why)
