"""Tries the projects that a goal proposes, each as one step."""

import math
from collections.abc import Iterator

from kube_rebalancer.planning.goals.goal import Goal, Project
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.movable import Movable
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.planning.steps import Proposal, Step


def project_steps(judge: Judge, movable: Movable, refusals: dict[str, Refusal], goal: Goal) -> Iterator[Step]:
    """The focus stays on a project until the next step is asked for, since a run judges its moves again."""
    for project in goal.projects(movable):
        judge.focus_on(goal.purpose, project.node)
        if step := _attempt(judge, refusals, goal, project):
            yield step
        judge.focus_on(None)


def _attempt(judge: Judge, refusals: dict[str, Refusal], goal: Goal, project: Project) -> Step:
    moves: list[Proposal] = []
    with judge.state.trial():
        for candidate in project.pods:
            move = judge.propose(candidate, math.inf)
            if isinstance(move, Refusal):
                refusals[candidate.pod.uid] = move
                goal.note_refusal(project, candidate, move)
                return ()
            moves.append(move._replace(purpose=goal.purpose))
            judge.state.replace(candidate.pod, move.replacement())
    return tuple(moves)
