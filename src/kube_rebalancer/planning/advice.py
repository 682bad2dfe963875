"""Finds the smallest changes of policy that would help, and plans with each to see how much.

Every figure comes from a whole plan, and a few of those may cost as much as everything else that the
command does. So changes are tried in the order of a quick estimate, until that much work is done.
"""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from itertools import combinations

import numpy as np

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Allow
from kube_rebalancer.planning.changes import Change
from kube_rebalancer.planning.judge import OutOfWork
from kube_rebalancer.planning.plan import Advice, to_points
from kube_rebalancer.planning.pools import is_consolidated
from kube_rebalancer.planning.reasons import Lever, Lift, Reason, Refusal
from kube_rebalancer.planning.rehearsal import Rehearsal, rehearse
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.arrays import Floats

Staying = list[tuple[Pod, Refusal]]

_MOST_ADVICE = 3
_LEAST_IMPROVEMENT = 0.01
_CHANGES_COMBINED = 4
# In proposals: about what it costs to start the program, to read one pod, and to assess one.
_WORK_TO_START = 900
_WORK_TO_READ_A_POD = 0.1
_WORK_TO_ASSESS_A_POD = 0.05
_VOLUMES = (Lever.DOUBTFUL_VOLUME, Lever.DATA_VOLUME)
_STEERING = Lift(Lever.STEERING)
_LIFTS_BY_REASON = {
    Reason.WOULD_RETURN: (_STEERING,),
    Reason.WOULD_LEAVE_POOL: (_STEERING,),
    Reason.UNCERTAIN_LANDING: (_STEERING,),
    Reason.NO_GAIN: (_STEERING,),
    Reason.WOULD_BREAK_PREFERENCE: (_STEERING,),
    Reason.WOULD_BREAK_RULE: (_STEERING,),
    Reason.WOULD_CROWD_REPLICAS: (_STEERING, Lift(Lever.SPREAD)),
    Reason.MOVE_LIMIT: (Lift(Lever.MOVE_LIMIT),),
}


def find_advice(base: Rehearsal, situation: Situation, staying: Staying) -> tuple[list[Advice], bool]:
    """Best first, and whether all that looked promising was tried. Ends the rehearsal's search."""
    ledger, spec, loads = base.search.ledger, base.search.spec, base.search.judge.loads
    changes, excess = _promising(base, situation, staying), base.excess
    base.search.take_back()
    work_left = base.work + _WORK_TO_START + _WORK_TO_READ_A_POD * len(ledger.pods)
    helpful: dict[Change, tuple[float, Advice]] = {}
    complete = True
    for change in changes:
        if change.loses_data and helpful:
            break  # That is a last resort.
        smaller = [left for each, (left, _) in helpful.items() if each.lifts < change.lifts]
        if not (to_beat := min([excess, *smaller])):
            continue
        steered = replace(situation, steering=situation.steering or change.steering)
        work_left -= _WORK_TO_ASSESS_A_POD * len(ledger.pods)
        try:
            trial = rehearse(ledger, change.applied_to(spec), steered, most_work=work_left)
        except OutOfWork:
            complete = False
            break
        work_left -= trial.work
        left, imbalance = trial.excess, trial.search.judge.loads.imbalance()
        if (not left or left <= to_beat - _LEAST_IMPROVEMENT) and imbalance <= loads.imbalance():
            figures = to_points(imbalance), len(trial.moves), change.steering
            helpful[change] = (
                left,
                Advice(change.summary(spec), change.risk(spec), change.patch(spec), *figures),
            )
        trial.search.take_back()
    # A change is no advice if a part of it does about as well.
    smallest = [
        (advice.imbalance, change.size, advice.move_count, advice)
        for change, (left, advice) in helpful.items()
        if not any(
            other.lifts < change.lifts and (not rest or rest < left + _LEAST_IMPROVEMENT)
            for other, (rest, _) in helpful.items()
        )
    ]
    return [each[-1] for each in sorted(smallest, key=lambda each: each[:-1])[:_MOST_ADVICE]], complete


def _promising(base: Rehearsal, situation: Situation, staying: Staying) -> list[Change]:
    """Each change that would free some pod, and pairs of the best, by what they could do at most."""
    search, loads = base.search, base.search.judge.loads
    freed: dict[frozenset[Lift], Floats] = defaultdict(lambda: np.zeros_like(loads.load))
    for pod, lifts in _ways_to_free(staying):
        if not (situation.steering and _STEERING in lifts):
            node = search.ledger.table.index[pod.node]
            freed[lifts][:, node] += loads.sizes(search.ledger.shape(pod)) * loads.inverse[:, node]
    # Only load above the mean has to go, and more so the higher it stands.
    above = np.zeros_like(loads.load)
    for pool in search.pools.pools:
        load = loads.load[:, pool.nodes]
        uneven = (loads.gaps(pool) > loads.tolerance)[:, None]
        above[:, pool.nodes] = np.maximum(load - load.mean(1, keepdims=True), 0) * uneven

    def promise(change: Change) -> tuple[bool, float, int, str]:
        movable = sum((each for lifts, each in freed.items() if lifts <= change.lifts), np.zeros_like(above))
        left = float((np.maximum(above - movable, 0) ** 2).sum()) ** 0.5
        # Each further decision must promise a point or two.
        cost = round(left + 2 * _LEAST_IMPROVEMENT * change.size, 9)
        return change.loses_data, cost, len(change.lifts), change.summary(search.spec)

    single = sorted(
        _merging_volumes([lifts for lifts, load in freed.items() if (load * above).any()]), key=promise
    )
    pairs = (Change(one.lifts | other.lifts) for one, other in combinations(single[:_CHANGES_COMBINED], 2))
    ranked = sorted({*single, *pairs}, key=promise)
    # Each change after its parts, since it is advice only if they are not enough.
    changes = list(
        dict.fromkeys(
            part
            for change in ranked
            for part in (*(each for each in single if each.lifts < change.lifts), change)
        )
    )
    if Allow.CONSOLIDATED_NODES not in search.spec.allow and any(
        is_consolidated(search.ledger.table.nodes[node]) for node in search.pools.excluded
    ):
        changes.insert(min(len(changes), 1), Change(frozenset({Lift(Lever.ALLOW, Allow.CONSOLIDATED_NODES)})))
    return [change for change in changes if change.fits(search.spec)]


def _ways_to_free(staying: Staying) -> Iterator[tuple[Pod, frozenset[Lift]]]:
    """A pod with several blockers is freed only by lifting them all."""
    # The policy lists volumes by name, so a name that holds data anywhere is one that holds data.
    precious = {
        each.lift.value
        for _, why in staying
        for each in why.blockers
        if each.lift and each.lift.lever == Lever.DATA_VOLUME
    }
    for pod, why in staying:
        lifts = [each.lift for each in why.blockers if each.lift]
        if len(lifts) == len(why.blockers):
            yield (
                pod,
                frozenset(
                    Lift(Lever.DATA_VOLUME, each.value)
                    if each.lever in _VOLUMES and each.value in precious
                    else each
                    for each in lifts
                ),
            )
        elif not why.others:
            yield from ((pod, frozenset({each})) for each in _LIFTS_BY_REASON.get(why.reason, ()))


def _merging_volumes(wanted: list[frozenset[Lift]]) -> list[Change]:
    """Changes that differ only in which volumes they list are one change, which lists them all."""
    merged: dict[frozenset[Lift], set[Lift]] = defaultdict(set)
    for lifts in wanted:
        merged[frozenset(Lift(each.lever) if each.lever in _VOLUMES else each for each in lifts)] |= lifts
    return [Change(frozenset(lifts)) for lifts in merged.values()]
