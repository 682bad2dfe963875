"""What holds with every goal on, on seeded clusters."""

from collections import Counter
from datetime import timedelta

import numpy as np
import pytest

from kube_rebalancer.model.cooldowns import Cooldown
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler import filters
from tests.support.builders import merged
from tests.support.every_goal import ALL_ON, MODES, with_work_for_all
from tests.support.offline import NOW, snapshot_of
from tests.support.random_clusters import lopsided_case, pinned_case, random_case
from tests.unit.planning.test_invariants import PaperRun, moved

CASES = [(build, seed) for build in (random_case, pinned_case, lopsided_case) for seed in range(300, 315)]


def paper_run(build, seed, mode):
    objects, settings = build(seed)
    return PaperRun(with_work_for_all(objects, seed), merged(settings, {**ALL_ON, "balance": MODES[mode]}))


def standing(run, needy):
    """What the goals care for, counted without them, by rank: lower is better."""
    ledger, pooled = run.ledger, run.supply.state.pools.pooled
    placed = [(pod, ledger.table.index[pod.node]) for pod in ledger.pods.values() if pod.active]
    intolerant = sum(
        any(each.key == "reserved" for each in ledger.table.nodes[at].spec.taints)
        and not ledger.shape(pod).placement.allowed[at]
        for pod, at in placed
    )
    waiting = sum(
        pod.uid not in ledger.pods and not filters.feasible(ledger, ledger.shape(pod)).any() for pod in needy
    )
    return {
        "Evacuation": intolerant,
        "Room": waiting,
        "Packing": int(np.count_nonzero(pooled[list({at for _, at in placed})])),
    }


@pytest.mark.parametrize("mode", MODES)
def test_planning_ends_no_pod_moves_twice_no_goal_undoes_a_higher_and_the_next_plan_is_empty(mode):
    purposes = Counter()
    for build, seed in CASES:
        run, made = paper_run(build, seed, mode), []
        pods = {pod.uid for pod in run.ledger.pods.values()}
        needy = list(run.supply.state.pending.values())
        for step in run.steps():
            for started in run.supply.state.reservations():  # As the scheduler would, once there is room.
                run.supply.note_pod(None, started)
            before, purpose = standing(run, needy), step[0].purpose
            run.make(step)
            made += step
            assert len(made) <= len(pods), seed
            after = standing(run, needy)
            assert after["Evacuation"] <= before["Evacuation"], seed
            if purpose not in ("Evacuation", "RuleRepair"):
                assert after["Room"] <= before["Room"], seed
            if mode == "pack" and purpose in ("ReplicaSpread", "Packing", "Recycling"):
                assert after["Packing"] <= before["Packing"] - (purpose == "Packing"), seed
        uids = [move.candidate.pod.uid for move in made]
        assert len(set(uids)) == len(uids), seed
        assert set(uids) <= pods, seed
        purposes.update(move.purpose for move in made)

        resting = {move.candidate.mobility.workload.key: Cooldown(NOW + timedelta(hours=1)) for move in made}
        started = {pod.name: run.ledger.pods[pod.uid].node for pod in needy if pod.uid in run.ledger.pods}
        after = snapshot_of(moved(run.objects, run.landings | started))
        later = Situation(now=NOW, steering=run.situation.steering, cooldowns=resting)
        assert make_plan(after, run.spec, later, advise=False).moves == [], seed
    expected = {
        "Evacuation",
        "Room",
        "ReplicaSpread",
        "Recycling",
        "Packing" if mode == "pack" else "Imbalance",
    }
    assert expected <= set(purposes), purposes


def test_a_goal_that_is_off_is_never_asked():
    objects, settings = lopsided_case(0)
    goals = PaperRun(with_work_for_all(objects, 0), settings).supply.judge.verdicts.goals
    assert [type(each).__name__ for each in goals] == [
        "RequiredRules",
        "Preferences",
        "ReplicaSpread",
        "Balance",
    ]
