"""What holds for every run, tried on paper: seeded clusters, and ties that fall at random.

That no move breaks a rule or overfills a node is in test_plan_properties.py, and that any
step of a move can be undone is in tests/cluster/run/test_crashes.py.
"""

import random
from collections import Counter
from datetime import timedelta

import pytest

from kube_rebalancer.model.cooldowns import Cooldown
from kube_rebalancer.model.policy.spec import parse_policy
from kube_rebalancer.planning.output.plan import describe_steps
from kube_rebalancer.planning.planner import make_plan
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.steps import Proposal, Traffic, replacement_for
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.ledger import Ledger
from tests.support.builders import merged, policy
from tests.support.offline import NOW, plan_of, snapshot_of
from tests.support.random_clusters import lopsided_case, pinned_case, random_case
from tests.support.seeds import cases


def seeded(count):
    builds = random_case, pinned_case, lopsided_case
    return [(build, seed) for build in builds for seed in range(200, 200 + count)]


CASES = seeded(cases(8))


class PaperRun:
    """Takes steps as a run does: it asks for one, checks each move again, and books where it landed."""

    def __init__(self, objects, settings):
        settings = {key: value for key, value in settings.items() if key != "limits"}
        self.situation = Situation(now=NOW, steering=settings.pop("steering"))
        self.objects, self.spec = objects, parse_policy(policy(**settings)).spec
        self.ledger = Ledger(snapshot_of(objects))
        self.supply = StepSupply(self.ledger, self.spec, self.situation)
        self.landings = {}

    def steps(self):
        return iter(self.supply.next_step, None)

    def make(self, step, land=lambda move: move.to):
        for planned in step:
            move = self.supply.recheck(planned, Traffic())
            assert isinstance(move, Proposal)
            assert (move.to, move.possible) == (planned.to, planned.possible)
            landing = self.landings[move.candidate.pod.name] = land(move)
            assert self.supply.accepts(move, landing)
            self.supply.note_move(move, replacement_for(move.candidate, landing))

    def unevenness(self, pool):
        """Its widest gap, and its family's sum of requested² / allocatable."""
        gaps, squares = [], 0
        for resource in ("cpu", "memory"):
            used, offered = self.ledger.staying[resource], self.ledger.table.allocatable(resource)
            loads = [used[at] / offered[at] for at in pool.nodes if offered[at]]
            gaps.append(max(loads, default=0) - min(loads, default=0))
            family = [at for at, member in enumerate(pool.family) if member and offered[at]]
            total = sum(float(offered[at]) for at in family)
            squares += sum(float(used[at]) ** 2 / float(offered[at]) / total for at in family)
        return round(max(gaps), 9), squares


def moved(objects, landings):
    return [
        merged(each, {"spec": {"nodeName": landings[each["metadata"]["name"]]}})
        if each["kind"] == "Pod" and each["metadata"]["name"] in landings
        else each
        for each in objects
    ]


def test_a_run_whose_pods_land_as_predicted_makes_the_moves_of_its_preview():
    moves = 0
    for build, seed in CASES:
        run, made = PaperRun(*build(seed)), []
        for step in run.steps():
            run.make(step)
            made += describe_steps([step])
        assert made == make_plan(snapshot_of(run.objects), run.spec, run.situation, advise=False).moves, seed
        moves += len(made)
    assert moves > 2 * len(CASES)


def test_however_ties_fall_a_pod_moves_once_and_the_next_plan_is_empty():
    ties = 0
    for build, seed in CASES:
        run, rng, made = PaperRun(*build(seed)), random.Random(seed), []
        for step in run.steps():
            run.make(step, lambda move, rng=rng: rng.choice(move.possible))
            made += step
        assert len(run.landings) == len(made), seed
        ties += sum(len(move.possible) > 1 for move in made)
        resting = {move.candidate.mobility.workload.key: Cooldown(NOW + timedelta(hours=1)) for move in made}
        later = Situation(now=NOW, steering=run.situation.steering, cooldowns=resting)
        after = snapshot_of(moved(run.objects, run.landings))
        assert make_plan(after, run.spec, later, advise=False).moves == [], seed
    assert ties >= cases(5)


def test_a_step_for_balance_evens_out_its_pool_on_every_node_that_it_may_land_on():
    kinds = Counter()
    for build, seed in seeded(16):
        run = PaperRun(*build(seed))
        state = run.supply.state
        for step in run.steps():
            *first, last = step
            if last.purpose in ("Imbalance", "Exchange"):
                pool = state.pools.of(step[0].candidate.source)
                before = run.unevenness(pool)
                for landing in last.possible:
                    with state.trial():
                        for move in first:
                            state.replace(move.candidate.pod, move.replacement())
                        state.replace(last.candidate.pod, replacement_for(last.candidate, landing))
                        assert run.unevenness(pool) < before
                kinds["exchange" if first else "tie" if len(last.possible) > 1 else "single"] += 1
            assert all(move.is_certain for move in first)
            run.make(step)
    assert min(kinds["exchange"], kinds["tie"], kinds["single"]) >= 3, kinds


def test_a_surges_replacement_passes_every_filter_while_its_old_pod_lives():
    surges = 0
    for build, seed in CASES:
        run = PaperRun(*build(seed))
        for move in (move for step in run.steps() for move in step):
            if move.strategy == "Surge":
                assert move.candidate.pod.uid in run.ledger.pods
                fitting = filters.feasible(run.ledger, move.candidate.mobility.replacement)
                assert all(fitting[run.ledger.table.index[name]] for name in move.possible), seed
                surges += 1
            run.make([move])
    assert surges > len(CASES)


@pytest.mark.parametrize("seed", range(cases(3)))
def test_a_tighter_tolerance_never_ends_worse_than_a_looser_one(seed):
    objects, settings = lopsided_case(seed)
    left = [
        plan_of(objects, advise=False, balance={"tolerancePoints": points}, **settings)["imbalance"]["after"]
        for points in (20, 10, 7, 5)
    ]
    assert left == sorted(left, reverse=True)
