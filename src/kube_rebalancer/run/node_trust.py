"""A node is unproven until a replacement has served there, and little is staked on it until then."""

from collections import defaultdict
from collections.abc import Collection

from kube_rebalancer.clock import Clock
from kube_rebalancer.model.cooldowns import Cooldowns, after_bad_start, node_key
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.moves.outcome import Outcome
from kube_rebalancer.planning.state.destinations import Bar
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.scheduler.landing import Certainty

# With one alone, a broken workload could not be told from a broken node.
_SURGES_TO_TRY = 3


class NodeTrust:
    """Lasts for a whole run. Evidence counts by when a replacement was started, and the newest wins."""

    def __init__(self, cooldowns: Cooldowns, clock: Clock) -> None:
        """A node that is to blame is entered in `cooldowns`, and one that is proven is taken out."""
        self.blamed: set[str] = set()
        self._cooldowns = cooldowns
        self._clock = clock
        self._served: dict[str, set[float]] = defaultdict(set)
        self._failed: dict[str, list[Flight]] = defaultdict(list)
        self._unanswered: set[str] = set()
        """Nodes for which an old pod was given up, with no telling whether a new one can start there."""

    def note_serving(self, flight: Flight) -> None:
        self._served[flight.move.node].add(flight.launched)

    def note_end(self, flight: Flight, outcome: Outcome) -> None:
        move, key = flight.move, node_key(flight.move.node)
        if outcome == Outcome.MOVED:
            self.note_serving(flight)
            if self.is_proven(move.node):
                self.blamed.discard(move.node)
                self._cooldowns.pop(key, None)
        elif outcome == Outcome.NOT_READY:
            self._served[move.node].discard(flight.launched)
            self._failed[move.node].append(flight)
            if self.is_to_blame(move.node) and move.node not in self.blamed:
                self.blamed.add(move.node)
                base, now = move.context.limits.cooldown, self._clock.now()
                self._cooldowns[key] = after_bad_start(self._cooldowns.get(key), base=base, now=now)
        elif move.begun and not move.reversible and outcome != Outcome.EVICTED:
            self._unanswered.add(move.node)

    def is_proven(self, node: str) -> bool:
        return bool(self._served.get(node)) and not self._failures(node)

    def is_to_blame(self, node: str) -> bool:
        """Whether the failures there are the node's, as far as anyone can tell, and not the workloads'."""
        return len(self._failures(node)) >= (_SURGES_TO_TRY if self._served.get(node) else 1)

    def has_room(self, move: Proposal, flights: Collection[Flight], *, must_go: bool = False) -> bool:
        """Whether it can start beside these flights.

        For a pod that must go, a Surge that failed there bars no eviction: its workload may be at fault.
        """
        reversible = move.strategy == Strategy.SURGE
        nodes = [move.to] if reversible and move.certainty == Certainty.SAMPLED else move.possible
        unproven = [node for node in nodes if not self.is_proven(node)]
        if reversible:
            return all(self._trials(node, flights) < _SURGES_TO_TRY for node in unproven)
        # Nodes that return together tend to share their faults.
        if unproven and not any(self._served.values()):
            return not any(not each.move.reversible or each.move.node in unproven for each in flights)
        failed = (each for node in unproven for each in self._failures(node))
        return not (
            any(not (must_go and each.move.reversible) for each in failed)
            or any(each.move.node in unproven for each in flights)
        )

    def bars(self, slow: Collection[Flight]) -> dict[str, Bar]:
        """The nodes that are not worth waiting for."""
        bars = {}
        for node in {*self._failed, *self._unanswered, *(each.move.node for each in slow)}:
            if not self.is_proven(node):
                spent = self._trials(node, slow) >= _SURGES_TO_TRY
                harmed = self.is_to_blame(node) and not all(f.move.reversible for f in self._failures(node))
                bars[node] = Bar("where a replacement has not started", surges_too=spent or harmed)
        return bars

    def _failures(self, node: str) -> list[Flight]:
        newest = max(self._served.get(node, ()), default=None)
        return [each for each in self._failed.get(node, ()) if newest is None or each.launched > newest]

    def _trials(self, node: str, flights: Collection[Flight]) -> int:
        return len(self._failures(node)) + sum(each.move.node == node for each in flights)
