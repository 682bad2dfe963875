"""Judges one move: where the replacement would land, and whether the cluster is then better off."""

from datetime import UTC, datetime
from enum import Enum, IntEnum, auto
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Balance, Strategy
from kube_rebalancer.planning.balance import EPSILON, Loads
from kube_rebalancer.planning.candidates import Candidate
from kube_rebalancer.planning.crowding import Crowding
from kube_rebalancer.planning.penalties import Penalties
from kube_rebalancer.planning.pools import Pools
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.arrays import Floats, Ints, Mask
from kube_rebalancer.scheduler.forecast import Certainty, Forecast, Ranking, forecast, forecast_from, rank
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.rules import binds_placement
from kube_rebalancer.scheduler.shape import Shape

_LEAST_CHANCE_OF_HELPING = 0.9
_SOME_TIME = datetime.fromtimestamp(0, UTC)


class Goal(Enum):
    REPAIR = auto()
    BALANCE = auto()
    EXCHANGE = auto()
    """One move of a pair. By itself it may worsen the balance, but nothing else."""


class Verdict(IntEnum):
    """From best to worst. Each has the name of the Purpose or the Reason that it stands for."""

    REQUIRED_RULE = auto()
    PREFERENCE = auto()
    REPLICA_SPREAD = auto()
    IMBALANCE = auto()
    NO_GAIN = auto()
    WOULD_CROWD_REPLICAS = auto()
    WOULD_BREAK_PREFERENCE = auto()
    WOULD_LEAVE_POOL = auto()
    WOULD_BREAK_RULE = auto()
    WOULD_RETURN = auto()


_WORST_ACCEPTED = {
    Goal.REPAIR: Verdict.REPLICA_SPREAD,
    Goal.BALANCE: Verdict.IMBALANCE,
    Goal.EXCHANGE: Verdict.NO_GAIN,
}
_CONSEQUENCES = {
    Verdict.NO_GAIN: "which would not improve the balance",
    Verdict.WOULD_CROWD_REPLICAS: "whose node or zone has its share of the replicas",
    Verdict.WOULD_BREAK_PREFERENCE: "against a preferred affinity, spread or taint",
    Verdict.WOULD_LEAVE_POOL: "which is outside its pool",
    Verdict.WOULD_BREAK_RULE: "which would break a required affinity or spread rule",
    Verdict.WOULD_RETURN: "where it is now",
}


class Proposal(NamedTuple):
    candidate: Candidate
    strategy: Strategy
    goal: Goal
    destination: int
    certainty: Certainty
    possible: Ints
    """Every node on which the replacement is expected to land."""
    verdict: Verdict
    gain: float
    appeal: float
    refills: bool
    """A replica of the same workload has just left the destination, so one move could have done for both."""
    opens_exchange: bool = False

    @property
    def purpose(self) -> Purpose:
        return Purpose.EXCHANGE if self.goal == Goal.EXCHANGE else Purpose[self.verdict.name]

    @property
    def moves_needed(self) -> int:
        return 1 + self.opens_exchange

    @property
    def is_certain(self) -> bool:
        return self.certainty in (Certainty.EXACT, Certainty.STEERED)

    def replacement(self, node_names: list[str]) -> Pod:
        """The pod that will exist if all goes as predicted."""
        pod, sample = self.candidate.pod, self.candidate.mobility.replacement.sample
        return replace(
            sample,
            uid=f"replaces/{pod.uid}",
            name=pod.name,
            node=node_names[self.destination],
            owner=pod.owner,
        )


class Judge:
    def __init__(self, ledger: Ledger, pools: Pools, balance: Balance, *, steering: bool) -> None:
        self.steering = steering
        self.loads = Loads(ledger, pools, balance)
        self.penalties = Penalties(ledger, pools.pooled)
        self.crowding = Crowding(ledger, pools)
        self._refusal = cache(_refusal)
        self._ledger = ledger
        self._pools = pools
        self._balance = balance
        self._favourites: dict[Shape, int | None] = {}
        self._latest: tuple[Shape, Ranking] | None = None
        self._vacated: dict[str, list[int]] = {}

    def note_leaving(self, candidate: Candidate) -> None:
        self._vacated.setdefault(candidate.mobility.workload.key, []).append(candidate.source)

    def refresh(self) -> None:
        """To be called after every change to the ledger."""
        self.loads.refresh()
        self._favourites.clear()
        self._latest = None

    def propose(self, candidate: Candidate, goal: Goal) -> Proposal | Refusal:
        first, *fallbacks = candidate.mobility.strategies
        result = self._propose_by(first, candidate, goal)
        # Losing a replica for a while is worth it only where a Surge cannot work at all.
        if (
            fallbacks
            and isinstance(result, Refusal)
            and result.reason in (Reason.NO_FIT, Reason.WOULD_BREAK_RULE)
        ):
            return self._propose_by(fallbacks[0], candidate, goal)
        return result

    def known_refusal(self, candidate: Candidate) -> Refusal | None:
        """Refuses a move for balance from what a sibling's ranking showed, which is nearly free."""
        source, favourite = candidate.source, self._favourites.get(candidate.mobility.replacement)
        if favourite is None or self.loads.is_apart(source, favourite):
            return None
        if self._pools.number_of.item(favourite) != self._pools.number_of.item(source):
            return None
        verdict = Verdict.WOULD_RETURN if favourite == source else Verdict.NO_GAIN
        return self._refusal(verdict, self._ledger.table.names[favourite], Certainty.EXACT)

    def foresee(self, candidate: Candidate, strategy: Strategy) -> Forecast:
        """The scheduler's choice, with the old pod as the scheduler will find it."""
        shape, steered = candidate.mobility.replacement, self.steering and strategy == Strategy.SURGE
        with self._ledger.supposing(**_old_pod_at_scheduling(candidate, strategy)):
            if not steered:
                return forecast(self._ledger, shape)
            fitting = filters.feasible(self._ledger, shape)
        return Forecast(fitting, np.flatnonzero(fitting), Certainty.STEERED)

    def decide(
        self, candidate: Candidate, strategy: Strategy, goal: Goal, seen: Forecast
    ) -> Proposal | Refusal:
        nodes = seen.nodes
        if not len(nodes):
            with self._ledger.supposing(**_old_pod_at_scheduling(candidate, strategy)):
                return Refusal(Reason.NO_FIT, filters.summary(self._ledger, candidate.mobility.replacement))
        verdicts, gains = self.weigh(candidate, nodes)
        good = verdicts <= _WORST_ACCEPTED[goal]
        vacated = self._vacated.get(candidate.mobility.workload.key, [])
        chosen = 0
        if seen.certainty == Certainty.STEERED:
            best = np.flatnonzero(
                good if goal == Goal.EXCHANGE and good.any() else verdicts == verdicts.min()
            )
            if vacated and goal != Goal.EXCHANGE and (fresh := ~np.isin(nodes[best], vacated)).any():
                best = best[fresh]
            chosen = int(best[self._appeal(candidate, nodes[best]).argmax()])
            nodes = nodes[chosen : chosen + 1]
        elif seen.chances is None and not good.all():
            chosen = int(verdicts.argmax())
        verdict, destination = Verdict(verdicts[chosen]), int(seen.nodes[chosen])
        if not good[chosen]:
            return self._refusal(
                max(verdict, Verdict.NO_GAIN), self._ledger.table.names[destination], seen.certainty
            )
        if seen.chances is not None and (doubt := self._doubt(candidate, seen, float(seen.chances @ good))):
            return doubt
        gain, appeal = float(gains[chosen]), float(self._appeal(candidate, np.array([destination]))[0])
        refills = destination in vacated
        return Proposal(
            candidate, strategy, goal, destination, seen.certainty, nodes, verdict, gain, appeal, refills
        )

    def _appeal(self, candidate: Candidate, at: Ints) -> Floats:
        return self.loads.appeal(candidate.shape, candidate.mobility.replacement, candidate.source, at)

    def confirm(self, proposal: Proposal, candidate: Candidate, seen: Forecast) -> Proposal | None:
        """The proposal under a newer forecast, if it still stands."""
        result = self.decide(candidate, proposal.strategy, proposal.goal, seen)
        if isinstance(result, Refusal):
            return None
        if proposal.goal == Goal.EXCHANGE and not (
            result.is_certain and result.destination == proposal.destination
        ):
            return None  # Half of a pair is worth nothing anywhere else.
        return result._replace(opens_exchange=proposal.opens_exchange)

    def accepts(self, proposal: Proposal, node: int) -> bool:
        """Whether the move is still worth finishing, now that the replacement has landed on `node`."""
        if proposal.goal == Goal.EXCHANGE and node == proposal.destination:
            return True
        verdicts, gains = self.weigh(proposal.candidate, np.array([node]))
        # The tolerance says when to start a move. One that has started need only do some good.
        return bool(
            verdicts[0] <= Verdict.IMBALANCE or (verdicts[0] == Verdict.NO_GAIN and gains[0] > EPSILON)
        )

    def weigh(self, candidate: Candidate, at: Ints) -> tuple[Ints, Floats]:
        """The verdict on each destination and its gain in balance. Later lines outrank earlier ones."""
        old, new, source = candidate.shape, candidate.mobility.replacement, candidate.source
        gains, narrows = self.loads.effect(old, new, source, at)
        verdicts = np.where(narrows & (gains > EPSILON), Verdict.IMBALANCE.value, Verdict.NO_GAIN.value)
        if self._balance.spread_replicas:
            crowding = self.crowding.effect(old, source, at)
            verdicts[crowding < 0] = Verdict.REPLICA_SPREAD
            verdicts[crowding > 0] = Verdict.WOULD_CROWD_REPLICAS
        rules = None
        if self.penalties.apply_to(old) or self.penalties.apply_to(new):
            rules = self.penalties.effect(candidate.pod, new, source, at)
            if self._balance.repair_rules:
                verdicts[rules.preferred < 0] = Verdict.PREFERENCE
            verdicts[rules.preferred > 0] = Verdict.WOULD_BREAK_PREFERENCE
        if (taints := new.placement.soft_taints) is not None:
            verdicts[taints[at] > taints[source]] = Verdict.WOULD_BREAK_PREFERENCE
        if rules and self._balance.repair_rules:
            verdicts[rules.required < 0] = Verdict.REQUIRED_RULE
        verdicts[~self._reachable(new, source)[at]] = Verdict.WOULD_LEAVE_POOL
        if rules:
            verdicts[rules.breaks] = Verdict.WOULD_BREAK_RULE
        verdicts[at == source] = Verdict.WOULD_RETURN
        return verdicts, gains

    def _propose_by(self, strategy: Strategy, candidate: Candidate, goal: Goal) -> Proposal | Refusal:
        if strategy != Strategy.SURGE or self.steering:
            return self.decide(candidate, strategy, goal, self.foresee(candidate, strategy))
        # A Surge leaves the old pod in place, so one ranking serves all of its siblings.
        shape = candidate.mobility.replacement
        if shape not in self._favourites:
            self._favourites[shape] = self._ranking(shape).favourite
        if goal == Goal.BALANCE and (refusal := self.known_refusal(candidate)):
            return refusal
        return self.decide(candidate, strategy, goal, forecast_from(self._ranking(shape)))

    def _ranking(self, shape: Shape) -> Ranking:
        if not self._latest or self._latest[0] is not shape:
            self._latest = shape, rank(self._ledger, shape)
        return self._latest[1]

    def _reachable(self, shape: Shape, source: int) -> Mask:
        """Its own pool, and the nodes of other pools that suit its node affinity better."""
        reachable, placement = self._pools.of(source).mask, shape.placement
        if self._balance.repair_rules and not placement.matched[source]:
            return self._pools.pooled
        if self._balance.repair_rules and placement.preference is not None:
            better: Mask = placement.preference > placement.preference[source]
            return reachable | (self._pools.pooled & better)
        return reachable

    def _doubt(self, candidate: Candidate, seen: Forecast, chance: float) -> Refusal | None:
        if chance < _LEAST_CHANCE_OF_HELPING:
            odds = f"the chance of a useful landing is {chance:.0%}"
            return Refusal(Reason.UNCERTAIN_LANDING, f"the scheduler samples the nodes, and {odds}")
        new = candidate.mobility.replacement
        rules = self._ledger.rules_about(candidate.shape.cohort)
        if any(binds_placement(rule) for rule, _ in rules):
            effect = self.penalties.effect(
                candidate.pod, new, candidate.source, np.flatnonzero(seen.feasible)
            )
            if effect.breaks.any():
                return Refusal(
                    Reason.WOULD_BREAK_RULE, "some node that it may land on would break a required rule"
                )
        return None


def _refusal(verdict: Verdict, node: str, certainty: Certainty) -> Refusal:
    lands = {Certainty.EXACT: "would land on", Certainty.STEERED: "fits best on"}.get(
        certainty, "may land on"
    )
    return Refusal(Reason[verdict.name], f"its replacement {lands} {node}, {_CONSEQUENCES[verdict]}")


def _old_pod_at_scheduling(candidate: Candidate, strategy: Strategy) -> dict[str, list[Pod]]:
    if strategy == Strategy.SURGE:
        return {}
    if candidate.mobility.replaced_late:
        return {"absent": [candidate.pod]}
    return {"present": [replace(candidate.pod, deleted=_SOME_TIME)]}
