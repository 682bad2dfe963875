"""Finds the next step, from the books as they stand.

A preview books each move where it is predicted to land, and a run where it did land. Both ask the same
question. Each round goes through the ways of searching in turn, and a round that finds nothing is the last.
"""

import math
from bisect import bisect_left
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np

from kube_rebalancer.planning.goals.goal import Goal, Project
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.candidates import Candidate, Candidates, Movable
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.planning.search.affinity_groups import group_steps
from kube_rebalancer.planning.search.greedy import MANY_NODES, NO_GAIN_ANYWHERE, Greedy
from kube_rebalancer.planning.search.repairs import Blameless, Repairs
from kube_rebalancer.planning.search.residents import KnownResidents, Residents
from kube_rebalancer.planning.search.shortest_plans import rungs_of
from kube_rebalancer.planning.search.whole_plan import WholePlans
from kube_rebalancer.planning.state.loads import as_tolerance
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.planning.steps import Proposal, Step

_MOST_REFUSALS = 20
# Usage divides the pods that are alike into many more kinds.
_MOST_REFUSALS_WITH_USAGE = 5


class Groundwork(NamedTuple):
    """What a search works out on its way. It holds for any other with the same books and policy."""

    candidates: Candidates
    residents: KnownResidents
    blameless: Blameless


class Search:
    def __init__(self, judge: Judge, movable: Movable, groundwork: Groundwork | None = None) -> None:
        self.groundwork = groundwork or Groundwork(movable.candidates, KnownResidents(), {})
        self._judge = judge
        self._state = judge.state
        self._movable = movable
        self._refusals: dict[str, Refusal] = {}
        """Why each pod that was tried in the last round stays, by UID."""
        self._repairs = Repairs(judge, movable, self._refusals, self.groundwork.blameless)
        self._whole_plans = WholePlans(judge, movable)
        self._residents = Residents(judge, movable, self.groundwork.residents)
        self._round: Iterator[Step] = iter(())
        self._round_began = -1

    def next_step(self) -> Step | None:
        """A step that is not booked before the next question counts as given up."""
        while not (step := next(self._round, None)):
            if self._round_began == self._state.version:
                return None
            self._round, self._round_began = self._new_round(), self._state.version
        return step

    def start_over(self) -> None:
        self._round, self._round_began = iter(()), -1
        self._judge.focus_on(None)
        self.look_afresh()

    def look_afresh(self) -> None:
        """Pods that were held back may have been freed."""
        self._residents = Residents(self._judge, self._movable, KnownResidents())

    def why_it_stays(self, candidate: Candidate) -> Refusal | None:
        """None if it was never worth trying."""
        refusal = self._refusals.get(candidate.pod.uid)
        # It was dismissed on its size alone. That it fits nowhere would be more useful to know.
        if refusal is NO_GAIN_ANYWHERE and self._whole_plans.covers(self._state.pools.of(candidate.source)):
            closer = self._judge.propose(candidate, self._state.loads.tolerance)
            if isinstance(closer, Refusal) and closer.reason == Reason.NO_FIT:
                return closer
        return refusal

    def _new_round(self) -> Iterator[Step]:
        state, whole, repairs = self._state, self._whole_plans, self._repairs
        goals = self._judge.verdicts.goals
        self._refusals.clear()
        self._judge.focus_on(None)
        yield from self._projects(goal for goal in goals if goal.urgent)
        if early := [goal for goal in goals if goal.before_spreading]:
            mending = repairs.moves(repairs.survey(), lambda move: move.purpose != Purpose.REPLICA_SPREAD)
            yield from ((each,) for each in mending)
            yield from self._projects(early)
        offenders = repairs.survey()
        yield from ((each,) for each in repairs.moves(offenders, lambda move: not whole.foresees(move)))
        offended = {state.pools.of(each.source).key for group in offenders for each in group}
        small = [pool for pool in state.pools.pools if whole.covers(pool)]
        for pool in small:
            if pool.key in offended or state.loads.is_uneven(pool):
                yield from whole.steps(pool)
        if small and offenders:
            yield from ((each,) for each in repairs.moves(repairs.survey(), lambda _: True))
        if small and state.version != self._round_began:
            return  # The greedy search is for what a whole plan cannot do.
        evening = state.pools.pools if any(goal.evens_out for goal in goals) else []
        for pool in evening:
            yield from ((each,) for each in self._shed(pool))
        for pool in () if state.loads.usage else evening:
            if state.version == self._round_began:
                yield from group_steps(self._judge, self._movable, self._refusals, pool)
        yield from self._projects(goal for goal in goals if not (goal.urgent or goal.before_spreading))

    def _projects(self, goals: Iterable[Goal]) -> Iterator[Step]:
        for goal in goals:
            yield from project_steps(self._judge, self._movable, self._refusals, goal)

    def _shed(self, pool: Pool) -> Iterator[Proposal]:
        """A small pool sheds across its widest gaps only, so that no tolerance changes the order of moves."""
        state, small = self._state, self._whole_plans.covers(pool)
        least, most_refusals = state.spec.balance.tolerance_points, math.inf if small else _MOST_REFUSALS
        if state.loads.usage and len(pool.nodes) > MANY_NODES:
            most_refusals = _MOST_REFUSALS_WITH_USAGE

        def moves(points: int) -> Iterator[Proposal]:
            tolerance = as_tolerance(points)
            return Greedy(
                self._judge,
                self._movable,
                self._residents,
                self._refusals,
                pool,
                tolerance=tolerance,
                most_refusals=most_refusals,
            ).moves()

        if not small:
            return moves(least)
        if not next(moves(least), None):
            return iter(())
        wider = range(least + 1, int(rungs_of(state.loads.gaps(pool)).max()))
        return moves(least + bisect_left(wider, True, key=lambda points: not next(moves(points), None)))


def project_steps(judge: Judge, movable: Movable, refusals: dict[str, Refusal], goal: Goal) -> Iterator[Step]:
    """The focus stays on a project until the next step is asked for, since a run judges its moves again."""
    for project in goal.projects(movable):
        judge.focus_on(goal.purpose, [project.node, *project.along_with])
        if step := _attempt(judge, refusals, goal, project):
            # One that no run could hold is begun, and the next run goes on with it.
            yield step[: judge.state.spec.limits.max_moves]
        judge.focus_on(None)


def _attempt(judge: Judge, refusals: dict[str, Refusal], goal: Goal, project: Project) -> Step:
    moves: list[Proposal] = []
    with judge.state.trial():
        for candidate in project.pods:
            aim = project.destinations.get(candidate.pod.uid)
            move = judge.propose(candidate, math.inf, None if aim is None else np.array([aim]))
            if isinstance(move, Refusal):
                refusals[candidate.pod.uid] = move
                goal.note_refusal(project, candidate, move)
                return ()
            moves.append(move._replace(purpose=goal.purpose))
            judge.state.replace(candidate.pod, move.replacement())
    return tuple(moves)
