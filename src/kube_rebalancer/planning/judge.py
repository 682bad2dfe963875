"""Judges one move: where the replacement would land, and whether the goals are then better met."""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import cache

import numpy as np
from msgspec.structs import replace

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.goals.goal import Cost, Objection
from kube_rebalancer.planning.goals.verdicts import LEAVES_PLATFORM, Verdicts
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.planning.state.cluster_state import ClusterState, Focus
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.planning.work_meter import WorkMeter
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.arrays import Ints, Mask
from kube_rebalancer.scheduler.landing import Certainty, Forecast, forecast
from kube_rebalancer.scheduler.rules import binds_placement

_LEAST_CHANCE_OF_HELPING = 0.9
_SOME_TIME = datetime.fromtimestamp(0, UTC)


class Judge:
    def __init__(self, state: ClusterState, meter: WorkMeter) -> None:
        self.state = state
        self.meter = meter
        self.verdicts = Verdicts(state)
        self.refusal = cache(_refusal)
        self._ledger = state.ledger

    def propose(self, candidate: Candidate, tolerance: float, aims: Ints | None = None) -> Proposal | Refusal:
        """A move that helps by itself. If it is steered, it goes to one of `aims` where that will do."""
        self.meter.charge(1)
        first, *fallbacks = candidate.mobility.strategies
        seen = self.foresee(candidate, first)
        if (
            aims is not None
            and seen.certainty == Certainty.STEERED
            and len(aims := aims[seen.feasible[aims]])
        ):
            aimed = self._decide(candidate, first, seen._replace(nodes=aims), tolerance)
            if isinstance(aimed, Proposal):
                return aimed
        result = self._decide(candidate, first, seen, tolerance)
        # Losing a replica for a while is worth it only where a Surge cannot work at all.
        if (
            fallbacks
            and isinstance(result, Refusal)
            and result.reason in (Reason.NO_FIT, Reason.WOULD_BREAK_RULE)
        ):
            return self._decide(candidate, fallbacks[0], self.foresee(candidate, fallbacks[0]), tolerance)
        return result

    def propose_to(self, candidate: Candidate, node: int) -> Proposal | None:
        """A move of a longer plan. Unless it helps by itself, it must be sure to land on that node."""
        self.meter.charge(1)
        strategy = candidate.mobility.strategies[0]
        seen = _aimed(self.foresee(candidate, strategy), node)
        if not (len(seen.nodes) and seen.nodes[0] == node):
            return None
        result = self._as_part_of_a_plan(candidate, strategy, seen)
        return (
            result if isinstance(result, Proposal) and result.to == self._ledger.table.names[node] else None
        )

    def review(self, candidate: Candidate, strategy: Strategy, node: int) -> Proposal | Refusal:
        """A move that was planned earlier. Unless it is steered, it may now land elsewhere."""
        seen = self.foresee(candidate, strategy)
        if seen.certainty == Certainty.STEERED and not seen.feasible[node]:
            return Refusal(
                Reason.NO_FIT, f"its replacement no longer fits on {self._ledger.table.names[node]}"
            )
        return self._as_part_of_a_plan(candidate, strategy, _aimed(seen, node))

    def lowers_a_goal(self, last: Proposal, pool: Pool, costs_before: list[Cost]) -> bool:
        """Whether the moves that were booked since `costs_before`, ending with this one, make a step."""
        return self.repairs(last) or self.costs(pool) < costs_before

    def repairs(self, move: Proposal) -> bool:
        served = [goal for goal in self.verdicts.goals if goal.purpose == move.purpose]
        return bool(served) and bool(served[-1].objection or served[-1].in_place)

    def focus_on(self, purpose: Purpose | None, nodes: Sequence[int] = ()) -> None:
        """Until further notice, moves are judged as those of that goal's project, if it is on and has any."""
        goals = self.verdicts.goals
        served = [place for place, goal in enumerate(goals) if goal.purpose == purpose and goal.has_projects]
        minor = any(goal.evens_out for place in served for goal in goals[:place])
        emptied = ~self._ledger.table.all
        emptied[list(nodes)] = True
        self.state.focus = Focus(purpose, emptied, minor) if purpose and served else None

    def costs(self, pool: Pool) -> list[Cost]:
        return [goal.cost(pool) for goal in self.verdicts.goals]

    def confirm(self, move: Proposal, candidate: Candidate, seen: Forecast) -> Proposal | None:
        """The move under a newer forecast, if it still stands."""
        aimed = _aimed(seen, self._ledger.table.index[move.to])
        result = self._decide(candidate, move.strategy, aimed, move.tolerance)
        if isinstance(result, Refusal):
            return None
        if result.to != move.to:
            return None if move.tolerance is None else result
        return (
            result._replace(purpose=move.purpose) if result.is_certain or move.tolerance is not None else None
        )

    def accepts(self, move: Proposal, node: int) -> bool:
        if self.state.destinations.barred(move.strategy)[node]:
            return False
        if move.tolerance is None and self._ledger.table.names[node] == move.to:
            return True
        # The tolerance says when to start a move. One that has started need only do some good.
        return bool(self.verdicts.on(move.candidate, np.array([node]), 0)[0] < self.verdicts.neutral)

    def is_steered(self, candidate: Candidate, strategy: Strategy) -> bool:
        return self.state.steering and strategy == Strategy.SURGE and self.is_steerable(candidate)

    def is_steerable(self, candidate: Candidate) -> bool:
        """In a Surge, if steering is on."""
        workload = candidate.mobility.workload
        return workload.steerable and not candidate.ailing and workload.key not in self.state.unsteerable

    def why_unsteered(self, candidate: Candidate, strategy: Strategy) -> str:
        """Nothing if it is steered, or if steering is off."""
        if not self.state.steering:
            return ""
        workload = candidate.mobility.workload
        if strategy == Strategy.SURGE and not workload.steerable:
            return f"the pods of a {workload.kind} never are"
        if strategy == Strategy.SURGE:
            return "it may not be Ready" if candidate.ailing else self.state.unsteerable.get(workload.key, "")
        return f"only a Surge is steered, and {candidate.mobility.against_surge}"

    def foresee(self, candidate: Candidate, strategy: Strategy) -> Forecast:
        """The scheduler's choice, with the old pod as the scheduler will find it."""
        ledger, shape = self._ledger, candidate.mobility.replacement
        if strategy != Strategy.SURGE:
            with ledger.supposing(**old_pod_at_scheduling(candidate, strategy)):
                return forecast(ledger, shape)
        # A Surge leaves the old pod in place, so one forecast serves all of its siblings.
        if not self.is_steered(candidate, strategy):
            return ledger.memo(("forecast", shape), lambda: forecast(ledger, shape))
        fitting = ledger.memo(("fitting", shape), lambda: filters.feasible(ledger, shape))
        return Forecast(fitting, np.flatnonzero(fitting), Certainty.STEERED)

    def _as_part_of_a_plan(
        self, candidate: Candidate, strategy: Strategy, seen: Forecast
    ) -> Proposal | Refusal:
        alone = self._decide(candidate, strategy, seen, 0)
        if isinstance(alone, Proposal):
            return alone
        harmless = self._decide(candidate, strategy, seen, None)
        return harmless if isinstance(harmless, Refusal) or harmless.is_certain else alone

    def _decide(
        self, candidate: Candidate, strategy: Strategy, seen: Forecast, tolerance: float | None
    ) -> Proposal | Refusal:
        """With no tolerance, the move need only do no harm."""
        nodes, scale, names = seen.nodes, self.verdicts, self._ledger.table.names
        if not len(nodes):
            with self._ledger.supposing(**old_pod_at_scheduling(candidate, strategy)):
                return Refusal(Reason.NO_FIT, filters.summary(self._ledger, candidate.mobility.replacement))
        verdicts = scale.on(candidate, nodes, tolerance or 0)
        helpful = verdicts < scale.neutral + (tolerance is None)
        barred = self.state.destinations.barred(strategy)[nodes]
        good = helpful & ~barred
        chosen = 0
        if seen.certainty == Certainty.STEERED:
            chosen = self._steer(candidate, nodes, verdicts, good)
            nodes = nodes[chosen : chosen + 1]
        elif seen.chances is None and not good.all():
            chosen = int((barred if helpful.all() else verdicts).argmax())
        elif (
            strategy != Strategy.SURGE and (deadly := barred | (verdicts == scale.of(LEAVES_PLATFORM))).any()
        ):
            chosen = int(deadly.argmax())  # However unlikely, it could not be taken back.
        verdict, destination = int(verdicts[chosen]), int(seen.nodes[chosen])
        if not helpful[chosen]:
            return self.refusal(scale.objection(verdict), names[destination], seen.certainty)
        if barred[chosen]:
            bar = self.state.destinations.bar_on(destination)
            return Refusal(
                bar.reason, f"{_landing(names[destination], seen.certainty)}, {bar.why}", temporary=True
            )
        if seen.chances is not None and (doubt := self._doubt(candidate, seen, float(seen.chances @ good))):
            return doubt
        purpose = scale.goals[verdict].purpose if verdict < scale.neutral else Purpose.EXCHANGE
        possible = tuple(map(names.__getitem__, nodes.tolist()))
        unsteered = self.why_unsteered(candidate, strategy)
        return Proposal(
            candidate, strategy, purpose, names[destination], possible, seen.certainty, tolerance, unsteered
        )

    def _steer(self, candidate: Candidate, nodes: Ints, verdicts: Ints, good: Mask) -> int:
        eligible = good if good.any() else np.ones_like(good)
        best = np.flatnonzero(eligible & (verdicts == verdicts[eligible].min()))
        if vacated := [self._ledger.table.index[name] for name in self.state.vacated_by(candidate.pod)]:
            fresh = (nodes[best, None] != vacated).all(1)
            best = best[fresh] if fresh.any() else best
        loads = self.state.loads
        appeal = loads.appeal(
            loads.sizes(candidate.mobility.replacement, candidate.pod), candidate.source, nodes[best]
        )
        return int(best[appeal.argmax()])

    def _doubt(self, candidate: Candidate, seen: Forecast, chance: float) -> Refusal | None:
        if chance < _LEAST_CHANCE_OF_HELPING:
            odds = f"the chance of a useful landing is {chance:.0%}"
            return Refusal(Reason.UNCERTAIN_LANDING, f"the scheduler samples the nodes, and {odds}")
        if any(binds_placement(rule) for rule, _ in self._ledger.rules_about(candidate.shape.cohort)):
            everywhere = np.flatnonzero(seen.feasible)
            effect = self.state.penalties.effect(candidate.pod, candidate.mobility.replacement, everywhere)
            if effect and effect.breaks.any():
                return Refusal(
                    Reason.WOULD_BREAK_RULE, "some node that it may land on would break a required rule"
                )
        return None


def old_pod_at_scheduling(candidate: Candidate, strategy: Strategy) -> dict[str, list[Pod]]:
    if strategy == Strategy.SURGE:
        return {}
    if candidate.mobility.replaced_late:
        return {"absent": [candidate.pod]}
    return {"present": [replace(candidate.pod, deleted=_SOME_TIME)]}


def _aimed(seen: Forecast, node: int) -> Forecast:
    steerable = seen.certainty == Certainty.STEERED and seen.feasible[node]
    return seen._replace(nodes=np.array([node])) if steerable else seen


def _refusal(objection: Objection, node: str, certainty: Certainty) -> Refusal:
    message = f"{_landing(node, certainty)}, {objection.consequence}"
    return Refusal(objection.reason, message, remedy=objection.remedy)


def _landing(node: str, certainty: Certainty) -> str:
    verbs = {Certainty.EXACT: "would land on", Certainty.STEERED: "fits best on"}
    return f"its replacement {verbs.get(certainty, 'may land on')} {node}"
