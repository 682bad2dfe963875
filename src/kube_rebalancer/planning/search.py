"""Finds the next move: repairs first, then balance, then exchanges of two pods.

It answers one move at a time from the ledger as it stands. A preview books each move where it is
predicted to land, and a run where it did land; both ask the same question.
"""

import math

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import PolicySpec, Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.candidates import Candidate, Candidates
from kube_rebalancer.planning.exchange import Exchanges
from kube_rebalancer.planning.judge import Goal, Judge, Proposal
from kube_rebalancer.planning.pools import Pools
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.repairs import Repairs
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.scheduler.ledger import Ledger

# Looking further finds better moves. It is free on a small cluster, and too slow on a large one.
_THOROUGH_UP_TO_NODES = 100
_SOURCES_COMPARED = 12
_TIE = 1e-11
_REFILL_HANDICAP = 100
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

    def next_move(self) -> Proposal | None:
        if second := self._exchanges.close():
            return second
        if not self._swept:
            self._start_sweep()
        while not (proposal := self._next_single()):
            if not self._changed_since_sweep:
                return self._exchanges.open()
            self._start_sweep()
        return proposal

    def would_move_later(self) -> bool:
        """Whether a pod that may not move yet would be worth moving. Ends the search."""
        self._ignore_waiting = self._changed_since_sweep = True
        return self.next_move() is not None

    def book(self, proposal: Proposal, replacement: Pod) -> None:
        """Enters a move in the ledger as though it had finished."""
        if proposal.opens_exchange:
            self._exchanges.note_opened(proposal, replacement)
        self.judge.note_leaving(proposal.candidate)
        self.ledger.drop(proposal.candidate.pod.uid)
        self.ledger.put(replacement)
        self.settled_pods.add(replacement.uid)
        self.ledger_changed()
        if self._thorough:
            self._unpark()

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
        if self.settled_workloads and candidate.mobility.workload.key in self.settled_workloads:
            return None
        return candidate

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
        loads = self.judge.loads
        emptiest = loads.emptiest(self.pools.of(source))
        bounds = loads.best_appeals([each.shape for each in found], source, emptiest, gainful=True).tolist()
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


def _rank(proposal: Proposal) -> float:
    """A refill comes last. It is not refused, since the next plan would make it and so not be empty."""
    return _worth(proposal.appeal, proposal.strategy) - _REFILL_HANDICAP * proposal.refills


def _worth(appeal: float, strategy: Strategy) -> float:
    """A move that costs a replica for a while must look twice as good as a Surge to be preferred."""
    return appeal * 2 if strategy == Strategy.SURGE and appeal > 0 else appeal
