"""Single moves of the pods that a goal names as offenders."""

import math
from collections import defaultdict, deque
from collections.abc import Callable, Iterator

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.scheduler.shape import Shape

Blameless = dict[str, dict[int, int]]
"""By controller: where its replicas were when none offended, if no other pod bears on that."""


class Repairs:
    def __init__(
        self, judge: Judge, movable: Movable, refusals: dict[str, Refusal], blameless: Blameless
    ) -> None:
        self._judge = judge
        self._ledger = judge.state.ledger
        self._loads = judge.state.loads
        self._movable = movable
        self._refusals = refusals
        self._blameless = blameless

    def survey(self) -> list[list[Candidate]]:
        """The offenders by workload: the higher goal first, and then the larger pods."""
        blameless, siblings = self._blameless, defaultdict[Shape, list[Pod]](list)
        for owner, layout in self._ledger.replicas.items():
            if layout != blameless.get(owner):
                for pod in self._ledger.pods_of[owner].values():
                    siblings[self._ledger.shape(pod)].append(pod)
        found = [each for pods in siblings.values() if (each := self._offenders_among(pods))]

        def rank(offenders: list[tuple[int, Candidate]]) -> tuple[int, float, tuple[str, str]]:
            goal, first = offenders[0]
            return goal, -self._loads.bulk(first.shape, first.source), first.pod.key

        return [[candidate for _, candidate in each] for each in sorted(found, key=rank)]

    def moves(self, survey: list[list[Candidate]], wanted: Callable[[Proposal], bool]) -> Iterator[Proposal]:
        queue = deque([each.pod for each in offenders] for offenders in survey)
        while queue:
            pods = queue.popleft()
            for _, candidate in self._offenders(pods):
                result = self._judge.propose(candidate, math.inf)
                if isinstance(result, Refusal):
                    self._refusals[candidate.pod.uid] = result
                elif wanted(result):
                    # To the back, so that consecutive moves belong to different workloads and can overlap.
                    queue.append([pod for pod in pods if pod is not candidate.pod])
                    yield result
                    break

    def _offenders(self, siblings: list[Pod]) -> list[tuple[int, Candidate]]:
        index, pods_on = self._ledger.table.index, self._ledger.pods_on
        present = [pod for each in siblings if (pod := pods_on[index[each.node]].get(each.uid))]
        return self._offenders_among(present) if present else []

    def _offenders_among(self, present: list[Pod]) -> list[tuple[int, Candidate]]:
        """Each with the place of its goal. The worst first, then from the fullest node."""
        shape, index = self._ledger.shape(present[0]), self._ledger.table.index
        nodes = [index[pod.node] for pod in present]
        goal_of: dict[int, int] = {}
        for place, goal in enumerate(self._judge.verdicts.goals):
            for node in goal.offenders(shape, nodes):
                goal_of.setdefault(node, place)
        if not goal_of:
            self._note_blameless(shape, len(present))
            return []
        offending = (pod for pod, node in zip(present, nodes, strict=True) if node in goal_of)
        if not (found := [each for pod in offending if (each := self._movable.of(pod))]):
            return []
        fullness = self._loads.fullness(shape, [each.source for each in found])
        found.sort(
            key=lambda each: (goal_of[each.source], -fullness[each.source], each.source, each.pod.name)
        )
        return [(goal_of[each.source], each) for each in found]

    def _note_blameless(self, shape: Shape, count: int) -> None:
        penalties, owner = self._judge.state.penalties, shape.sample.owner
        if owner and not (
            self._loads.ceiling or (penalties.apply_to(shape) and penalties.ties_to_others(shape))
        ):
            layout = self._ledger.replicas[owner.uid]
            if count == sum(layout.values()):
                self._blameless[owner.uid] = dict(layout)
