"""Finds the next move: repairs first, then balance, then exchanges of two pods.

It answers one move at a time from the ledger as it stands. A preview books each move where it is
predicted to land, and a run where it did land; both ask the same question.
"""

from collections import deque
from collections.abc import Iterator
from itertools import islice

import numpy as np
from msgspec.structs import replace

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import PolicySpec, Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.balance import EPSILON
from kube_rebalancer.planning.candidates import Candidate, Candidates
from kube_rebalancer.planning.judge import Goal, Judge, Proposal
from kube_rebalancer.planning.pools import Pools
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.forecast import Certainty
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.shape import Shape

# Looking further finds better moves. It is free on a small cluster, and too slow on a large one.
_THOROUGH_UP_TO_NODES = 100
_SOURCES_COMPARED = 4
_REPLICAS_COMPARED = 4
_EXCHANGES_TRIED = 200
_NO_GAIN = Refusal(Reason.NO_GAIN, "moving it to any node would leave the balance no better")


class Search:
    def __init__(self, snapshot: Snapshot, spec: PolicySpec, situation: Situation) -> None:
        self.spec = spec
        self.ledger = ledger = Ledger(snapshot)
        self.pools = Pools(ledger.table, spec, situation.older_policies)
        self.candidates = Candidates(ledger, self.pools, spec, situation)
        self.judge = Judge(ledger, self.pools, spec.balance, steering=situation.steering)
        self.settled_pods: set[str] = set()
        """UIDs that are not to be moved (again) in this run."""
        self.settled_workloads: set[str] = set()
        self.refusals: dict[str, Refusal] = {}
        """Why each pod that was tried in the current sweep stays, by UID."""
        self._thorough = ledger.table.size <= _THOROUGH_UP_TO_NODES
        self._ignore_waiting = False
        self._repairs: deque[list[Pod]] = deque()
        self._parked: set[str] = set()
        self._exhausted = ~ledger.table.all
        self._swept = self._changed_since_sweep = False
        self._overshot: int | None = None

    def next_move(self) -> Proposal | None:
        if self._overshot is not None:
            overshot, self._overshot = self._overshot, None
            if second := self._best_from(overshot, None, set()):
                return second
        if not self._swept:
            self._start_sweep()
        while not (proposal := self._next_repair() or self._next_balance()):
            if not self._changed_since_sweep:
                return self._next_exchange()
            self._start_sweep()
        return proposal

    def would_move_later(self) -> bool:
        """Whether a pod that may not move yet would be worth moving. Ends the search."""
        self._ignore_waiting = self._changed_since_sweep = True
        return self.next_move() is not None

    def book(self, proposal: Proposal, replacement: Pod) -> None:
        """Enters a move in the ledger as though it had finished."""
        self.ledger.drop(proposal.candidate.pod.uid)
        self.ledger.put(replacement)
        self.settled_pods.add(replacement.uid)
        if proposal.goal == Goal.OPEN_EXCHANGE:
            self._overshot = self.ledger.table.index[replacement.node]
        self.ledger_changed()
        if self._thorough:
            self._unpark()

    def predicted_replacement(self, proposal: Proposal) -> Pod:
        pod, node = proposal.candidate.pod, self.ledger.table.names[proposal.destination]
        sample = proposal.candidate.mobility.replacement.sample
        return replace(sample, uid=f"replaces/{pod.uid}", name=pod.name, node=node, owner=pod.owner)

    def ledger_changed(self) -> None:
        self.judge.refresh()
        self._changed_since_sweep = True

    def _unpark(self) -> None:
        self._parked.clear()
        self._exhausted[:] = False

    def _start_sweep(self) -> None:
        self._swept, self._changed_since_sweep = True, False
        self.refusals.clear()
        self._unpark()
        if not (self.spec.balance.repair_rules or self.spec.balance.spread_replicas):
            return
        siblings: dict[Shape, list[Pod]] = {}
        for residents in self.ledger.pods_on:
            for pod in residents.values():
                siblings.setdefault(self.ledger.shape(pod), []).append(pod)
        queue = []
        for pods in siblings.values():
            if len(pods) > 1 or self.judge.penalties.apply_to(self.ledger.shape(pods[0])):
                urgency, misplaced = self._misplaced(pods)
                if misplaced:
                    first = misplaced[0]
                    # Large pods first: the small ones that follow can even out what they leave.
                    queue.append(
                        (urgency, -self.judge.loads.bulk(first.shape, first.source), first.pod.key, pods)
                    )
        self._repairs = deque(entry[-1] for entry in sorted(queue, key=lambda entry: entry[:-1]))

    def _movable(self, pod: Pod) -> Candidate | None:
        if pod.uid in self.settled_pods:
            return None
        candidate = self.candidates.assess(pod)
        if isinstance(candidate, Refusal) or (candidate.waiting and not self._ignore_waiting):
            return None
        if self.settled_workloads and candidate.mobility.workload.key in self.settled_workloads:
            return None
        return candidate

    def _misplaced(self, siblings: list[Pod]) -> tuple[int, list[Candidate]]:
        """The replicas that break a rule or share needlessly, worst first, then from the fullest node."""
        shape, index = self.ledger.shape(siblings[0]), self.ledger.table.index
        present = [pod for each in siblings if (pod := self.ledger.pods_on[index[each.node]].get(each.uid))]
        urgency: dict[int, int] = {}
        if self.spec.balance.spread_replicas:
            urgency = dict.fromkeys(self.judge.crowding.crowded_nodes(shape), 2)
        if self.spec.balance.repair_rules and self.judge.penalties.apply_to(shape):
            required, preferred = self.judge.penalties.broken(shape)
            for node in (index[pod.node] for pod in present):
                if required[node] or preferred[node]:
                    urgency[node] = 0 if required[node] else 1
        found = [each for pod in present if index[pod.node] in urgency and (each := self._movable(pod))]
        if not found:
            return 0, []
        fullness = self.judge.loads.fullness(shape, [each.source for each in found])
        found.sort(
            key=lambda each: (urgency[each.source], -fullness[each.source], each.source, each.pod.name)
        )
        return urgency[found[0].source], found

    def _next_repair(self) -> Proposal | None:
        while self._repairs:
            siblings = self._repairs.popleft()
            proposals = self._proposals(self._misplaced(siblings)[1], Goal.REPAIR)
            compared = islice(proposals, _REPLICAS_COMPARED if self._thorough else 1)
            if best := min(compared, key=lambda each: (each.verdict, -each.gain), default=None):
                # To the back, so that consecutive moves belong to different workloads and can overlap.
                self._repairs.append(siblings)
                return best
        return None

    def _proposals(self, candidates: list[Candidate], goal: Goal) -> Iterator[Proposal]:
        for candidate in candidates:
            result = self.judge.propose(candidate, goal)
            if isinstance(result, Refusal):
                self.refusals[candidate.pod.uid] = result
            else:
                yield result

    def _next_balance(self) -> Proposal | None:
        best, compared = None, 0
        for source in self.judge.loads.sources(ignoring=self._exhausted):
            best = self._best_from(source, best, self._parked)
            if best is None:
                self._exhausted[source] = True
                continue
            compared += 1
            if not self._thorough or compared == _SOURCES_COMPARED:
                break
        return best

    def _ranked(self, source: int, parked: set[str]) -> list[tuple[float, Candidate]]:
        """A node's movable pods, each with the most that it could gain, best first."""
        pods = self.ledger.pods_on[source].values()
        found = [each for pod in pods if pod.uid not in parked and (each := self._movable(pod))]
        if not found:
            return []
        bounds = self.judge.loads.best_gains([each.shape for each in found], source)
        ranked = zip(np.round(bounds, 15).tolist(), found, strict=True)
        return sorted(
            ranked, key=lambda each: (-_worth(each[0], each[1].mobility.strategies[0]), each[1].pod.key)
        )

    def _best_from(self, source: int, best: Proposal | None, parked: set[str]) -> Proposal | None:
        for bound, candidate in self._ranked(source, parked):
            to_beat = _worth(best.gain, best.strategy) + EPSILON if best else 0
            if best and (not self._thorough or _worth(bound, candidate.mobility.strategies[0]) <= to_beat):
                break
            result = self.judge.propose(candidate, Goal.BALANCE) if bound > EPSILON else _NO_GAIN
            if isinstance(result, Refusal):
                parked.add(candidate.pod.uid)
                self.refusals[candidate.pod.uid] = result
            elif not best or _worth(result.gain, result.strategy) > to_beat:
                best = result
        return best

    def _next_exchange(self) -> Proposal | None:
        loads = self.judge.loads
        sources = list(islice(loads.sources(ignoring=~self.ledger.table.all), _EXCHANGES_TRIED))
        openings = (candidate for source in sources for _, candidate in self._ranked(source, set()))
        refusals = dict(self.refusals)
        best: tuple[float, Proposal] | None = None
        for candidate in islice(openings, _EXCHANGES_TRIED):
            first = self.judge.propose(candidate, Goal.OPEN_EXCHANGE)
            if isinstance(first, Refusal) or first.certainty == Certainty.SAMPLED or len(first.possible) > 1:
                continue
            if loads.is_apart(candidate.source, first.destination):
                narrowing = self._narrowing_by_pair(first)
                if narrowing > (best[0] if best else 0) + EPSILON:
                    best = narrowing, first
        self.refusals = refusals
        return best[1] if best else None

    def _narrowing_by_pair(self, first: Proposal) -> float:
        """How far the pool's imbalance falls if the best move out of `first`'s destination follows it."""
        loads, pool = self.judge.loads, self.pools.of(first.candidate.source)
        before, narrowing = loads.overhang(pool), 0.0
        arrived = self.predicted_replacement(first)
        with self.ledger.supposing(absent=[first.candidate.pod], present=[arrived]):
            self.judge.refresh()
            second = self._best_from(first.destination, None, {arrived.uid})
            if second and first.gain + second.gain > EPSILON:
                with self.ledger.supposing(
                    absent=[second.candidate.pod], present=[self.predicted_replacement(second)]
                ):
                    loads.refresh()
                    narrowing = before - loads.overhang(pool)
        self.judge.refresh()
        return narrowing


def _worth(gain: float, strategy: Strategy) -> float:
    """A move that costs a replica for a while must gain twice as much as a Surge to be preferred."""
    return gain * 2 if strategy == Strategy.SURGE else gain
