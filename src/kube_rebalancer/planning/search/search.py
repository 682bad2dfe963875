"""Finds the next move: repairs first, then balance, then exchanges of two pods.

It answers one move at a time from the ledger as it stands. A preview books each move where it is
predicted to land, and a run where it did land; both ask the same question.
"""

import math

import numpy as np

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import PolicySpec, Strategy
from kube_rebalancer.planning.protections.candidates import Candidate, Candidates
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.search.exchange import Exchanges
from kube_rebalancer.planning.search.judge import Goal, Judge, OutOfWork, Proposal
from kube_rebalancer.planning.search.lookahead import Lookahead
from kube_rebalancer.planning.search.repairs import Repairs
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.shape import Shape

# Looking further finds better moves. It is free on a small cluster, and too slow on a large one.
_THOROUGH_UP_TO_NODES = 100
_SOURCES_COMPARED = 12
_TIE = 1e-11
_REFILL_HANDICAP = 100
_NO_GAIN = Refusal(Reason.NO_GAIN, "moving it to any node would leave the balance no better")


class Search:
    def __init__(
        self, ledger: Ledger, spec: PolicySpec, situation: Situation, *, look_ahead: bool = False
    ) -> None:
        self.spec = spec
        self.ledger = ledger
        self.older_policies = situation.older_policies
        self.state = ClusterState(ledger, spec, situation)
        self.pools = self.state.pools
        self.candidates = Candidates(ledger, self.pools, spec, situation)
        self.judge = Judge(self.state)
        self.settled_pods: set[str] = set()
        """UIDs that are not to be moved (again) in this run."""
        self.settled_workloads: set[str] = set()
        self.paused_workloads: set[str] = set()
        """Set aside until a slow move has ended."""
        self.refusals: dict[str, Refusal] = {}
        """Why each pod that was tried in the current sweep stays, by UID."""
        self._thorough = ledger.table.size <= _THOROUGH_UP_TO_NODES
        self._ignore_waiting = False
        self._closed_nodes = {
            node
            for pool in self.pools.pools
            if pool.key in situation.held_pools
            for node in pool.nodes.tolist()
        }
        self._booked: list[tuple[Pod, Pod]] = []
        self._parked: set[str] = set()
        self._freshly_parked: set[str] = set()
        """Refused since the ledger last changed, so not worth asking about again."""
        self._exhausted = ~ledger.table.all
        self._swept = self._changed_since_sweep = False
        self._repairs = Repairs(
            ledger,
            self.judge,
            spec.balance,
            movable=self._movable,
            propose=self._propose_repair,
            thorough=self._thorough,
        )
        self._exchanges = Exchanges(ledger, self.pools, self.judge, self._movable_on, thorough=self._thorough)
        self.looks_ahead = look_ahead
        self._lookahead = Lookahead(ledger, self.pools, self.judge, self._movable_on)

    def share_assessments_of(self, other: "Search") -> None:
        """For a search with the same ledger, policy and situation."""
        self.candidates = other.candidates

    @property
    def could_look_ahead(self) -> bool:
        return self._thorough and any(map(self._lookahead.applies_to, self.pools.pools))

    def next_move(self) -> Proposal | None:
        if second := self._exchanges.close():
            return second
        if not self._swept:
            self._start_sweep()
        while not (proposal := self._next_single()):
            if not self._changed_since_sweep:
                # A pair is a last resort, and a workload that is paused may yet do it in one move.
                return None if self.paused_workloads else self._exchanges.open()
            self._start_sweep()
        return proposal

    def pools_with_moves(self, *, later: bool) -> set[str]:
        """Their names. With `later`, the pods and nodes that must wait are counted in. Ends the search."""
        self.looks_ahead = False
        if later:
            self._ignore_waiting = True
            self.judge.destinations.forgive_all()
            self.ledger_changed()
        found: set[str] = set()
        while len(found) < len(self.pools.pools) and (proposal := self.next_move()):
            pool = self.pools.of(proposal.candidate.source)
            found.add(pool.name)
            self._closed_nodes.update(pool.nodes.tolist())
        return found

    def book(self, proposal: Proposal, replacement: Pod) -> None:
        """Enters a move in the ledger as though it had finished."""
        if proposal.opens_exchange:
            self._exchanges.note_opened(proposal, replacement)
        self._lookahead.note_booked(proposal)
        self.judge.note_leaving(proposal.candidate)
        self.ledger.drop(proposal.candidate.pod.uid)
        self.ledger.put(replacement)
        self.settled_pods.add(replacement.uid)
        self.ledger_changed()
        if self._thorough:
            self._unpark()

    def book_all(self, *, most_work: float) -> tuple[list[Proposal], bool]:
        """Books every move where it is predicted to land. Also says whether `maxMoves` cut that short."""
        self.judge.most_work = most_work
        moves: list[Proposal] = []
        try:
            while proposal := self.next_move():
                if len(moves) + proposal.moves_needed > self.spec.limits.max_moves:
                    return moves, True
                moves.append(proposal)
                replacement = proposal.replacement(self.ledger.table.names)
                self._booked.append((proposal.candidate.pod, replacement))
                self.book(proposal, replacement)
        except OutOfWork:
            self.take_back()
            raise
        return moves, False

    def take_back(self) -> None:
        """Leaves the ledger as `book_all` found it, for another search."""
        for pod, replacement in self._booked:
            self.ledger.drop(replacement.uid)
            self.ledger.put(pod)

    def book_again(self) -> None:
        for pod, replacement in self._booked:
            self.ledger.drop(pod.uid)
            self.ledger.put(replacement)

    def why_it_stays(self, candidate: Candidate) -> Refusal | None:
        """None if it was never worth trying."""
        refusal = self.refusals.get(candidate.pod.uid)
        # It was dismissed on its size alone. That it fits nowhere would be more useful to know.
        if refusal is _NO_GAIN and self._thorough:
            closer = self.judge.propose(candidate, Goal.BALANCE)
            if isinstance(closer, Refusal) and closer.reason == Reason.NO_FIT:
                return closer
        return refusal

    def ledger_changed(self) -> None:
        self.judge.refresh()
        self._changed_since_sweep = True
        self._freshly_parked.clear()

    def _park(self, uid: str, refusal: Refusal) -> None:
        self._parked.add(uid)
        self._freshly_parked.add(uid)
        self.refusals[uid] = refusal

    def _unpark(self) -> None:
        self._parked = set(self._freshly_parked)
        self._exhausted[:] = False

    def _start_sweep(self) -> None:
        self._swept, self._changed_since_sweep = True, False
        self.refusals = {uid: self.refusals[uid] for uid in self._freshly_parked}
        self._unpark()
        self._repairs.survey()

    def _movable(self, pod: Pod) -> Candidate | None:
        if pod.uid in self.settled_pods:
            return None
        candidate = self.candidates.assess(pod)
        if isinstance(candidate, Refusal) or (candidate.waiting and not self._ignore_waiting):
            return None
        if self.settled_workloads or self.paused_workloads:
            key = candidate.mobility.workload.key
            if key in self.settled_workloads or key in self.paused_workloads:
                return None
        return None if candidate.source in self._closed_nodes else candidate

    def _movable_on(self, node: int) -> list[Candidate]:
        return [each for pod in self.ledger.pods_on[node].values() if (each := self._movable(pod))]

    def _propose_repair(self, candidate: Candidate) -> Proposal | Refusal:
        result = self.judge.propose(candidate, Goal.REPAIR)
        if isinstance(result, Refusal):
            self.refusals[candidate.pod.uid] = result
        return result

    def _next_single(self) -> Proposal | None:
        if repair := self._repairs.next_main():
            return repair
        if self.looks_ahead:
            return self._repairs.next_filler() or self._lookahead.next_move() or self._next_balance()
        if self._fillers_fall_short() and (proposal := self._next_balance()):
            return proposal
        return self._repairs.next_filler() or self._next_balance()

    def _fillers_fall_short(self) -> bool:
        """Whether moves for balance will be needed anyway. A move narrows a gap from both ends."""
        load = self._repairs.filler_load()
        return load > 0 and 2 * load < sum(map(self.judge.loads.overhang, self.pools.pools))

    def _next_balance(self) -> Proposal | None:
        best, compared = None, 0
        for source in self.judge.loads.sources(ignoring=self._exhausted):
            best = self._best_from(source, best)
            if best is None:
                self._exhausted[source] = True
                continue
            compared += 1
            if not self._thorough or compared == _SOURCES_COMPARED:
                break
        return best

    def _best_from(self, source: int, best: Proposal | None) -> Proposal | None:
        """Tries a node's pods from the most promising down, until none can beat the best move so far."""
        found = []
        for uid, pod in self.ledger.pods_on[source].items():
            if uid not in self._parked and (candidate := self._movable(pod)):
                if refusal := self.judge.known_refusal(candidate):
                    self._park(uid, refusal)
                else:
                    found.append(candidate)
        if not found:
            return best
        bounds = self._best_appeals([each.shape for each in found], source)
        worths = (
            _worth(bound, each.mobility.strategies[0]) for bound, each in zip(bounds, found, strict=True)
        )
        for worth, candidate in sorted(
            zip(worths, found, strict=True), key=lambda each: (-each[0], each[1].pod.key)
        ):
            to_beat = _rank(best) + _TIE if best else -math.inf
            if best and (not self._thorough or worth <= to_beat):
                break
            result = self.judge.propose(candidate, Goal.BALANCE) if worth > -math.inf else _NO_GAIN
            if isinstance(result, Refusal):
                self._park(candidate.pod.uid, result)
            elif _rank(result) > to_beat:
                best = result
        return best

    def _best_appeals(self, shapes: list[Shape], source: int) -> list[float]:
        """A pod that would gain nothing on the emptiest nodes may still gain on a larger one."""
        loads, pool = self.judge.loads, self.pools.of(source)
        sample = loads.emptiest(pool)
        bounds = loads.best_appeals(shapes, source, sample)
        hopeless = np.flatnonzero(bounds == -math.inf)
        if len(hopeless) and len(everywhere := np.flatnonzero(pool.family)) > len(set(sample.tolist())):
            bounds[hopeless] = loads.best_appeals([shapes[at] for at in hopeless], source, everywhere)
        return list(bounds.tolist())


def _rank(proposal: Proposal) -> float:
    """A refill comes last. It is not refused, since the next plan would make it and so not be empty."""
    return _worth(proposal.appeal, proposal.strategy) - _REFILL_HANDICAP * proposal.refills


def _worth(appeal: float, strategy: Strategy) -> float:
    """A move that costs a replica for a while must look twice as good as a Surge to be preferred."""
    return appeal * 2 if strategy == Strategy.SURGE and appeal > 0 else appeal
