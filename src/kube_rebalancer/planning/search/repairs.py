"""The queue of workloads with a replica that breaks a rule, or shares a node or zone needlessly."""

from collections import deque
from collections.abc import Callable, Iterator
from enum import IntEnum, auto
from itertools import islice
from typing import NamedTuple

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Balance
from kube_rebalancer.planning.goals.replica_spread import ReplicaSpread
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.planning.search.judge import Judge, Proposal
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.shape import Shape

_REPLICAS_COMPARED = 4


class Urgency(IntEnum):
    REQUIRED_RULE = auto()
    PREFERENCE = auto()
    REPLICA_SPREAD = auto()


class Repair(NamedTuple):
    urgency: Urgency
    bulk: float
    first: Candidate
    siblings: list[Pod]


class Repairs:
    def __init__(
        self,
        ledger: Ledger,
        judge: Judge,
        balance: Balance,
        *,
        movable: Callable[[Pod], Candidate | None],
        propose: Callable[[Candidate], Proposal | Refusal],
        thorough: bool,
    ) -> None:
        self._ledger = ledger
        self._judge = judge
        self._balance = balance
        self._movable = movable
        self._propose = propose
        self._thorough = thorough
        self._main: deque[Repair] = deque()
        self._fillers: deque[Repair] = deque()
        """Small pods to be spread. Moved late, they even out for free what the large ones leave."""

    def survey(self) -> None:
        self._main, self._fillers = deque(), deque()
        if not (self._balance.repair_rules or self._balance.spread_replicas):
            return
        for each in sorted(self._needed(), key=lambda each: (each.urgency, -each.bulk, each.first.pod.key)):
            fills = each.urgency == Urgency.REPLICA_SPREAD and each.bulk < self._judge.loads.tolerance
            (self._fillers if fills and self._thorough else self._main).append(each)

    def next_main(self) -> Proposal | None:
        return self._next_of(self._main)

    def next_filler(self) -> Proposal | None:
        return self._next_of(self._fillers)

    def filler_load(self) -> float:
        """What the fillers have yet to shift, in shares of a node, summed over resources."""
        excess = ReplicaSpread(self._judge.state).excess
        return sum(each.bulk * excess(each.first.shape, each.first.source) for each in self._fillers)

    def _needed(self) -> Iterator[Repair]:
        siblings: dict[Shape, list[Pod]] = {}
        for residents in self._ledger.pods_on:
            for pod in residents.values():
                siblings.setdefault(self._ledger.shape(pod), []).append(pod)
        for shape, pods in siblings.items():
            if (len(pods) > 1 or self._judge.penalties.apply_to(shape)) and (found := self._misplaced(pods)):
                urgency, first = found[0]
                yield Repair(urgency, self._judge.loads.bulk(shape, first.source), first, pods)

    def _misplaced(self, siblings: list[Pod]) -> list[tuple[Urgency, Candidate]]:
        """Worst first, then from the fullest node."""
        shape, index = self._ledger.shape(siblings[0]), self._ledger.table.index
        present = [pod for each in siblings if (pod := self._ledger.pods_on[index[each.node]].get(each.uid))]
        urgency: dict[int, Urgency] = {}
        nodes = [index[pod.node] for pod in present]
        for place, goal in reversed(list(enumerate(self._judge.verdicts.goals))):
            urgency |= {node: Urgency(place + 1) for node in goal.offenders(shape, nodes)}
        found = [each for pod in present if index[pod.node] in urgency and (each := self._movable(pod))]
        if not found:
            return []
        fullness = self._judge.loads.fullness(shape, [each.source for each in found])
        found.sort(
            key=lambda each: (urgency[each.source], -fullness[each.source], each.source, each.pod.name)
        )
        return [(urgency[each.source], each) for each in found]

    def _next_of(self, queue: deque[Repair]) -> Proposal | None:
        while queue:
            repair = queue.popleft()
            results = (self._propose(candidate) for _, candidate in self._misplaced(repair.siblings))
            proposals = (each for each in results if not isinstance(each, Refusal))
            compared = islice(proposals, _REPLICAS_COMPARED if self._thorough else 1)
            if best := min(compared, key=lambda each: (each.verdict, -round(each.appeal, 12)), default=None):
                # To the back, so that consecutive moves belong to different workloads and can overlap.
                queue.append(repair)
                return best
        return None
