"""Judges one move: where the replacement would land, and whether the cluster is then better off."""

import math
from datetime import UTC, datetime
from enum import Enum, IntEnum, auto
from functools import cache
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kube_rebalancer.model import names
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.planning.goals.verdicts import Verdicts
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.planning.state.loads import EPSILON
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.arrays import Floats, Ints
from kube_rebalancer.scheduler.forecast import Certainty, Forecast, Ranking, forecast, forecast_from, rank
from kube_rebalancer.scheduler.rules import binds_placement
from kube_rebalancer.scheduler.shape import Shape

_LEAST_CHANCE_OF_HELPING = 0.9
_SOME_TIME = datetime.fromtimestamp(0, UTC)


class OutOfWork(Exception):
    """The search has done as much as it was allowed."""


class Goal(Enum):
    REPAIR = auto()
    BALANCE = auto()
    EXCHANGE = auto()
    """One of several moves that help together. By itself it may worsen the balance, but nothing else."""


class Verdict(IntEnum):
    """From best to worst. Nearly each has the name of the Purpose or the Reason that it stands for."""

    REQUIRED_RULE = auto()
    PREFERENCE = auto()
    REPLICA_SPREAD = auto()
    IMBALANCE = auto()
    NO_GAIN = auto()
    WOULD_CROWD_REPLICAS = auto()
    WOULD_BREAK_PREFERENCE = auto()
    WOULD_LEAVE_PLATFORM = auto()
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
    Verdict.WOULD_LEAVE_PLATFORM: "which has an OS or architecture that it is not known to run on",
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
    def __init__(self, state: ClusterState) -> None:
        self.state = state
        self.steering = state.steering
        self.work = 0
        """Proposals so far. Unlike time, it is the same on every machine."""
        self.most_work = math.inf
        self.loads, self.penalties, self.destinations = state.loads, state.penalties, state.destinations
        self.verdicts = Verdicts(state)
        self._refusal = cache(_refusal)
        self._ledger, self._pools = state.ledger, state.pools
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
        self.charge(1)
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

    def propose_surge(self, candidate: Candidate, wanted: int) -> Proposal | Refusal:
        """One of several moves that help together. With steering it goes to `wanted`, if it fits there."""
        self.charge(1)
        seen = self.foresee(candidate, Strategy.SURGE)
        return self.decide(candidate, Strategy.SURGE, Goal.EXCHANGE, _aimed(seen, wanted))

    def charge(self, work: int) -> None:
        self.work += work
        if self.work > self.most_work:
            raise OutOfWork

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
        helpful, barred = verdicts <= _WORST_ACCEPTED[goal], self.destinations.barred(strategy)[nodes]
        good = helpful & ~barred
        vacated = self._vacated.get(candidate.mobility.workload.key, [])
        chosen = 0
        if seen.certainty == Certainty.STEERED:
            eligible = good if good.any() else verdicts == verdicts.min()
            best = np.flatnonzero(
                eligible if goal == Goal.EXCHANGE else eligible & (verdicts == verdicts[eligible].min())
            )
            if vacated and goal != Goal.EXCHANGE and (fresh := ~np.isin(nodes[best], vacated)).any():
                best = best[fresh]
            chosen = int(best[self._appeal(candidate, nodes[best]).argmax()])
            nodes = nodes[chosen : chosen + 1]
        elif seen.chances is None and not good.all():
            chosen = int((barred if helpful.all() else verdicts).argmax())
        elif (
            strategy != Strategy.SURGE
            and (deadly := barred | (verdicts == Verdict.WOULD_LEAVE_PLATFORM)).any()
        ):
            chosen = int(deadly.argmax())  # However unlikely, it could not be taken back.
        verdict, destination = Verdict(verdicts[chosen]), int(seen.nodes[chosen])
        name = self._ledger.table.names[destination]
        if not helpful[chosen]:
            return self._refusal(max(verdict, Verdict.NO_GAIN), name, seen.certainty)
        if barred[chosen]:
            landing = f"{_landing(name, seen.certainty)}, {self.destinations.why_barred(destination)}"
            return Refusal(Reason.DESTINATION_FAILED, landing, temporary=True)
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
        result = self.decide(candidate, proposal.strategy, proposal.goal, _aimed(seen, proposal.destination))
        if isinstance(result, Refusal):
            return None
        if proposal.goal == Goal.EXCHANGE and not (
            result.is_certain and result.destination == proposal.destination
        ):
            return None  # Half of a pair is worth nothing anywhere else.
        return result._replace(opens_exchange=proposal.opens_exchange)

    def accepts(self, proposal: Proposal, node: int) -> bool:
        """Whether the move is still worth finishing, now that the replacement has landed on `node`."""
        if self.destinations.barred(proposal.strategy)[node]:
            return False
        if proposal.goal == Goal.EXCHANGE and node == proposal.destination:
            return True
        verdicts, gains = self.weigh(proposal.candidate, np.array([node]))
        # The tolerance says when to start a move. One that has started need only do some good.
        return bool(
            verdicts[0] <= Verdict.IMBALANCE or (verdicts[0] == Verdict.NO_GAIN and gains[0] > EPSILON)
        )

    def weigh(self, candidate: Candidate, at: Ints) -> tuple[Ints, Floats]:
        gains, _ = self.loads.effect(candidate.shape, candidate.mobility.replacement, candidate.source, at)
        return self.verdicts.on(candidate, at, self.loads.tolerance) + 1, gains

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

    def _doubt(self, candidate: Candidate, seen: Forecast, chance: float) -> Refusal | None:
        if chance < _LEAST_CHANCE_OF_HELPING:
            odds = f"the chance of a useful landing is {chance:.0%}"
            return Refusal(Reason.UNCERTAIN_LANDING, f"the scheduler samples the nodes, and {odds}")
        new = candidate.mobility.replacement
        rules = self._ledger.rules_about(candidate.shape.cohort)
        if any(binds_placement(rule) for rule, _ in rules):
            effect = self.penalties.effect(candidate.pod, new, np.flatnonzero(seen.feasible))
            if effect and effect.breaks.any():
                return Refusal(
                    Reason.WOULD_BREAK_RULE, "some node that it may land on would break a required rule"
                )
        return None


def _aimed(seen: Forecast, node: int) -> Forecast:
    steerable = seen.certainty == Certainty.STEERED and seen.feasible[node]
    return seen._replace(nodes=np.array([node])) if steerable else seen


def _refusal(verdict: Verdict, node: str, certainty: Certainty) -> Refusal:
    message = f"{_landing(node, certainty)}, {_CONSEQUENCES[verdict]}"
    if verdict == Verdict.WOULD_LEAVE_PLATFORM:
        remedy = f"Turn on steering, or state its {names.ARCH} and {names.OS} in a node affinity."
        return Refusal(Reason.WOULD_LEAVE_POOL, message, remedy=remedy)
    return Refusal(Reason[verdict.name], message)


def _landing(node: str, certainty: Certainty) -> str:
    verbs = {Certainty.EXACT: "would land on", Certainty.STEERED: "fits best on"}
    return f"its replacement {verbs.get(certainty, 'may land on')} {node}"


def _old_pod_at_scheduling(candidate: Candidate, strategy: Strategy) -> dict[str, list[Pod]]:
    if strategy == Strategy.SURGE:
        return {}
    if candidate.mobility.replaced_late:
        return {"absent": [candidate.pod]}
    return {"present": [replace(candidate.pod, deleted=_SOME_TIME)]}
