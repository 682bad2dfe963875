"""Asks every goal about a move, and ranks the answers in one scale from best to worst."""

import numpy as np

from kube_rebalancer.model import names
from kube_rebalancer.planning.goals.goal import Effect, Objection
from kube_rebalancer.planning.goals.order import GOALS
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose, Reason
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.scheduler.arrays import Ints, Mask
from kube_rebalancer.scheduler.shape import Shape

NO_GAIN = Objection(Reason.NO_GAIN, "which would not improve the balance")
LEAVES_PLATFORM = Objection(
    Reason.WOULD_LEAVE_POOL,
    "which has an OS or architecture that it is not known to run on",
    f"Turn on steering, or state its {names.ARCH} and {names.OS} in a node affinity.",
)
LEAVES_POOL = Objection(Reason.WOULD_LEAVE_POOL, "which is outside its pool")
RETURNS = Objection(Reason.WOULD_RETURN, "where it is now")


class Verdicts:
    """A verdict below `neutral` is the place of the goal that the move lowers. The rest are objections."""

    def __init__(self, state: ClusterState) -> None:
        self._state = state
        self.goals = [goal(state) for goal in GOALS if goal.is_on(state)]
        self.neutral = len(self.goals)
        soft = [each.objection for each in reversed(self.goals) if each.objection and not each.inviolable]
        hard = [each.objection for each in reversed(self.goals) if each.objection and each.inviolable]
        self._objections = [NO_GAIN, *soft, LEAVES_PLATFORM, LEAVES_POOL, *hard, RETURNS]
        self._raising = [self.of(each.objection or NO_GAIN) for each in self.goals]

    def of(self, objection: Objection) -> int:
        return self.neutral + self._objections.index(objection)

    def objection(self, verdict: int) -> Objection:
        return self._objections[max(verdict - self.neutral, 0)]

    def on(self, candidate: Candidate, at: Ints, tolerance: float) -> Ints:
        return self.from_effects(
            candidate, at, [each.effect(candidate, at, tolerance) for each in self.goals]
        )

    def from_effects(self, candidate: Candidate, at: Ints, effects: list[Effect]) -> Ints:
        """The first goal that a move changes decides. Nothing makes up for crossing a boundary."""
        state, source = self._state, candidate.source
        verdicts = np.full(len(at), self.neutral)
        changed = [(place, effect) for place, effect in enumerate(effects) if effect is not None]
        if not state.focus:
            changed = [each for each in changed if np.count_nonzero(each[1])]
        if candidate.ailing and state.focus and state.focus.purpose == Purpose.RECYCLING:
            changed = [each for each in changed if not self.goals[each[0]].yields_to_illness]
        for place, effect in reversed(changed):
            verdicts[effect < 0] = place
            if self.goals[place].objection:
                verdicts[effect > 0] = self._raising[place]
            else:  # What a goal lets pass within a step, one below it may still object to.
                np.maximum(verdicts, self.neutral, out=verdicts, where=effect > 0)
        reachable = self._reachable(candidate.mobility.replacement, source)[at]
        for place, effect in changed:
            if self.goals[place].crosses_pools:
                reachable |= (effect < 0) & state.pools.pooled[at]
        verdicts[~reachable] = self.of(LEAVES_POOL)
        if state.pools.mixed_platforms:
            verdicts[~state.platforms.known_to_run(candidate.shape, source)[at]] = self.of(LEAVES_PLATFORM)
        for place, effect in changed:
            if self.goals[place].inviolable:
                verdicts[effect > 0] = self._raising[place]
        verdicts[at == source] = self.of(RETURNS)
        for place, effect in changed if state.focus else ():
            # What a move does for a higher goal does not make it the project's.
            if self.goals[place].is_in_focus:
                verdicts[(effect >= 0) & (verdicts < self.neutral)] = self.neutral
                if self.goals[place].in_place:
                    verdicts[at == source] = place
        return verdicts

    def _reachable(self, shape: Shape, source: int) -> Mask:
        """Its own family of pools, and the nodes of others that suit its affinity or tolerations better."""
        pools, placement = self._state.pools, shape.placement
        reachable = pools.of(source).family
        if not self._state.spec.balance.repair_rules:
            return reachable
        if not placement.matched[source]:
            return pools.pooled
        if placement.preference is not None:
            reachable = reachable | (pools.pooled & (placement.preference > placement.preference[source]))
        if (taints := placement.soft_taints) is not None and taints[source]:
            reachable = reachable | (pools.pooled & (taints < taints[source]))
        return reachable
