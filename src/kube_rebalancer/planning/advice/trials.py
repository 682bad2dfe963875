"""Plans with each promising change of policy, and advises the smallest that help.

Every figure comes from a whole plan, and a few of those cost as much as everything else that the
command does. So changes are tried until that much work is done.
"""

import math
from contextlib import suppress
from dataclasses import replace
from typing import NamedTuple

from kube_rebalancer.planning.advice.changes import PolicyChange
from kube_rebalancer.planning.advice.ranking import Staying, find_prospects
from kube_rebalancer.planning.output.findings import Packing
from kube_rebalancer.planning.output.plan import Advice, to_points
from kube_rebalancer.planning.reasons import Lever, Lift
from kube_rebalancer.planning.rehearsal import Rehearsal, beyond_its_limit, rehearse
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.work_meter import OutOfWork, WorkMeter

_MOST_ADVICE = 3
_LEAST_IMPROVEMENT = 0.01
# In proposals: about what it costs to start the program, to read one pod, and to assess one workload.
_WORK_TO_START = 900
_WORK_TO_READ_A_POD = 0.1
_WORK_TO_ASSESS_A_WORKLOAD = 0.5
# Advice may double the time of the command. Work only approximates time, hence the margin.
_SHARE_FOR_ADVICE = 0.9


class _Trial(NamedTuple):
    change: PolicyChange
    excess: float
    advice: Advice

    @property
    def rank(self) -> tuple[bool, bool, float, int, int]:
        """Many take the first advice unread. Scratch costs no replica; a volume in doubt may cost data."""
        change, advice = self.change, self.advice
        return (
            not change.is_only_scratch,
            change.is_in_doubt,
            advice.imbalance,
            change.size,
            advice.move_count,
        )

    def outdoes(self, excess: float) -> bool:
        return excess > 0 and (not self.excess or self.excess <= excess - _LEAST_IMPROVEMENT)


class Trials:
    def __init__(self, base: Rehearsal, situation: Situation) -> None:
        """The rehearsal's search must not have been ended yet."""
        self._ledger, self._spec, self._situation = (
            base.supply.state.ledger,
            base.supply.state.spec,
            situation,
        )
        self._groundwork = base.supply.search.groundwork
        self._excess, self._imbalance = base.excess, base.supply.state.loads.imbalance()
        self._work_to_assess = _WORK_TO_ASSESS_A_WORKLOAD * len(self._ledger.replicas)
        done = base.work + _WORK_TO_START + _WORK_TO_READ_A_POD * len(self._ledger.pods)
        self._work_left = _SHARE_FOR_ADVICE * done
        self._usual_work = base.work + self._work_to_assess
        self._tried: set[PolicyChange] = set()
        self.helpful: list[_Trial] = []
        self._base = base
        if base.beyond_limit and all(len(each) < self._spec.limits.max_moves for each in base.steps):
            self._go_beyond_the_limit()

    def _go_beyond_the_limit(self) -> None:
        change, base = PolicyChange(frozenset({Lift(Lever.MOVE_LIMIT)})), self._base
        self._tried.add(change)
        most_moves = change.applied_to(self._spec).limits.max_moves
        with base.supply.state.trial(), suppress(OutOfWork):
            self._note(change, beyond_its_limit(base, most_moves, base.work + self._work_left))
        base.supply.judge.meter.limit = math.inf

    @property
    def is_last_chance(self) -> bool:
        """Whether something has been tried in vain, and there is work left for about one more."""
        return bool(self._tried) and not self.helpful and self._work_left < 2 * self._usual_work

    def attempt(self, change: PolicyChange) -> None:
        if change in self._tried or any(not each.excess for each in self._parts_of(change)):
            return
        self._tried.add(change)
        # The default pins all scratch that is not declared, so this advice is owed whatever it costs.
        most_work = math.inf if change.is_only_scratch else self._work_left
        # Half a trial gives nothing, and is worth the gamble only while there is no advice.
        if most_work < (self._usual_work if self.helpful else self._work_to_assess):
            raise OutOfWork
        spec = self._spec
        situation = replace(self._situation, steering=self._situation.steering or change.steering)
        changed = change.applied_to(spec)
        groundwork = self._groundwork if changed == spec else None
        meter = WorkMeter(most_work - self._work_to_assess)
        result = rehearse(StepSupply(self._ledger, changed, situation, meter, groundwork))
        self._note(change, result)
        result.supply.state.roll_back()

    def _note(self, change: PolicyChange, result: Rehearsal) -> None:
        spec = self._spec
        self._work_left -= self._work_to_assess + result.work
        imbalance = result.supply.state.loads.imbalance()
        figures = to_points(imbalance), len(result.moves), change.steering
        advice = Advice(change.summary(spec), change.risk(spec), change.patch(spec), *figures)
        trial = _Trial(change, result.excess, advice)
        if trial.outdoes(self._excess) and imbalance <= self._imbalance:
            self.helpful.append(trial)

    def best(self) -> list[Advice]:
        """A change is no advice if a part of it does about as well."""
        smallest = [
            each
            for each in self.helpful
            if all(each.outdoes(part.excess) for part in self._parts_of(each.change))
        ]
        smallest.sort(key=lambda each: each.rank)
        return [each.advice for each in smallest[:_MOST_ADVICE]]

    def _parts_of(self, change: PolicyChange) -> list[_Trial]:
        return [each for each in self.helpful if each.change.lifts < change.lifts]


def find_advice(base: Rehearsal, trials: Trials, staying: Staying) -> tuple[list[Advice], bool]:
    """Best first, and whether all that looked promising was tried. Ends the rehearsal's search."""
    changes, broadest = find_prospects(base, staying)
    base.supply.state.roll_back()
    try:
        for change in sorted(changes, key=lambda each: not each.is_only_scratch):
            if broadest and trials.is_last_chance:
                trials.attempt(broadest)
            if change.loses_data and trials.helpful:
                break  # That is a last resort.
            trials.attempt(change)
    except OutOfWork:
        return trials.best(), False
    return trials.best(), True


def steering_for_packing(base: Rehearsal, situation: Situation, packing: Packing) -> list[Advice]:
    """The scheduler favours empty nodes, so that is nearly always what stands in the way. Ends the search."""
    state, change = base.supply.state, PolicyChange(frozenset({Lift(Lever.STEERING)}))
    state.roll_back()
    steered = rehearse(StepSupply(state.ledger, state.spec, replace(situation, steering=True)))
    found, imbalance = steered.supply.findings().packing, to_points(steered.supply.state.loads.imbalance())
    steered.supply.state.roll_back()
    if not found or len(found.freed) <= len(packing.freed):
        return []
    words = change.summary(state.spec), change.risk(state.spec), change.patch(state.spec)
    return [Advice(*words, imbalance, len(steered.moves), steering=True, nodes_freed=len(found.freed))]
