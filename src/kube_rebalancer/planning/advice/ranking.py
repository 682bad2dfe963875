"""Which changes of policy could help a plan, in the order of a quick estimate."""

from collections import defaultdict
from functools import cache
from itertools import combinations
from typing import NamedTuple

import numpy as np

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import MOST_VOLUMES, Allow
from kube_rebalancer.planning.advice.changes import VOLUMES, PolicyChange
from kube_rebalancer.planning.reasons import CURED_BY_STEERING, Lever, Lift, Reason, Refusal
from kube_rebalancer.planning.rehearsal import Rehearsal
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.pools import is_consolidated
from kube_rebalancer.scheduler.arrays import Floats

Staying = list[tuple[Pod, Refusal]]

_CHANGES_COMBINED = 4
# Each further decision must promise a point or two.
_PRICE_OF_A_DECISION = 0.02
# So little is more often due to where replacements land than to which pods are pinned.
_NEAR_MISS = 0.03
_STEERING = Lift(Lever.STEERING)
_LIFTS_BY_REASON: dict[Reason, tuple[Lift, ...]] = {
    **dict.fromkeys(CURED_BY_STEERING, (_STEERING,)),
    Reason.WOULD_CROWD_REPLICAS: (_STEERING, Lift(Lever.SPREAD)),
    Reason.MOVE_LIMIT: (Lift(Lever.MOVE_LIMIT),),
}


class Prospects(NamedTuple):
    changes: list[PolicyChange]
    """Each change that would free some pod, and pairs of the best. Each comes after its parts."""
    broadest: PolicyChange | None
    """The likeliest to help, for when there is time for only one more. It loses no data."""


def find_prospects(base: Rehearsal, staying: Staying) -> Prospects:
    state = base.supply.state
    freed, above = _load_freed(state, staying), _load_above_mean(state)

    def promise(change: PolicyChange) -> tuple[bool, bool, float, int, str]:
        movable = sum((each for lifts, each in freed.items() if lifts <= change.lifts), np.zeros_like(above))
        left = float((np.maximum(above - movable, 0) ** 2).sum()) ** 0.5
        cost = round(left + _PRICE_OF_A_DECISION * change.size, 9)
        return change.loses_data, change.is_in_doubt, cost, len(change.lifts), change.summary(state.spec)

    worth = {lifts: float((load * above).sum()) for lifts, load in freed.items()}
    wanted = sorted((lifts for lifts in worth if worth[lifts]), key=lambda lifts: -worth[lifts])
    useful = _merging_volumes(wanted, MOST_VOLUMES - len(state.spec.protect.disposable_volumes))
    single = sorted((each for each in useful if each.fits(state.spec)), key=promise)
    pairs = (
        PolicyChange(one.lifts | other.lifts) for one, other in combinations(single[:_CHANGES_COMBINED], 2)
    )
    ranked = sorted({*single, *pairs}, key=promise)
    steering = [each for each in single if each.lifts == {_STEERING}]
    if base.excess < _NEAR_MISS:
        ranked = [*steering, *ranked]
    changes = [
        part
        for change in ranked
        for part in (*(each for each in single if each.lifts < change.lifts), change)
    ]
    if Allow.CONSOLIDATED_NODES not in state.spec.allow and any(
        is_consolidated(state.ledger.table.nodes[node]) for node in state.pools.excluded
    ):
        changes.insert(
            min(len(changes), 1), PolicyChange(frozenset({Lift(Lever.ALLOW, Allow.CONSOLIDATED_NODES)}))
        )
    harmless = [each for each in single if not (each.loses_data or each.is_in_doubt or each.steering)]
    broadest = PolicyChange(frozenset(lift for each in (*steering, *harmless[:2]) for lift in each.lifts))
    return Prospects(
        [each for each in dict.fromkeys(changes) if each.fits(state.spec)],
        broadest if broadest.lifts and broadest.fits(state.spec) else None,
    )


def _load_freed(state: ClusterState, staying: Staying) -> dict[frozenset[Lift], Floats]:
    """For each set of lifts, the load of the pods that need just those, by resource and node."""
    ledger, loads = state.ledger, state.loads
    pods: dict[frozenset[Lift], list[Pod]] = defaultdict(list)
    ways = cache(_ways_to_free)
    for pod, why in staying:
        for lifts in ways(why):
            if not (state.steering and _STEERING in lifts):
                pods[lifts].append(pod)
    freed = {}
    for lifts, group in pods.items():
        nodes, sizes = (
            [ledger.table.index[pod.node] for pod in group],
            loads.size_matrix(group),
        )
        freed[lifts] = loads.inverse * [np.bincount(nodes, row, ledger.table.size) for row in sizes]
    return freed


def _load_above_mean(state: ClusterState) -> Floats:
    """Only that has to go, and more so the higher it stands."""
    loads = state.loads
    above = np.zeros_like(loads.load)
    for pool in state.pools.pools:
        load = loads.load[:, pool.nodes]
        uneven = (loads.gaps(pool) > loads.tolerance)[:, None] & loads.pressing[:, pool.nodes]
        above[:, pool.nodes] = np.maximum(load - load.mean(1, keepdims=True), 0) * uneven
    return above


def _ways_to_free(why: Refusal) -> list[frozenset[Lift]]:
    """A pod with several blockers is freed only by lifting them all."""
    lifts = [each.lift for each in why.blockers if each.lift]
    if len(lifts) == len(why.blockers):
        return [frozenset(lifts)]
    return [] if why.others else [frozenset({each}) for each in _LIFTS_BY_REASON.get(why.reason, ())]


def _merging_volumes(wanted: list[frozenset[Lift]], room: int) -> list[PolicyChange]:
    """Changes that differ only in their volumes are one change, which lists as many as the policy holds."""
    merged: dict[frozenset[Lift], set[Lift]] = defaultdict(set)
    for lifts in wanted:
        kind = frozenset(Lift(each.lever) if each.lever in VOLUMES else each for each in lifts)
        if sum(each.lever in VOLUMES for each in merged[kind] | lifts) <= room:
            merged[kind] |= lifts
    return [PolicyChange(frozenset(lifts)) for lifts in merged.values() if lifts]
