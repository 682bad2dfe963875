"""Affinity, topology spread and taints hold for the pods that already run: required, or where they can."""

from collections.abc import Collection

import numpy as np

from kube_rebalancer.planning.goals.goal import Effect, Goal, Objection
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose, Reason
from kube_rebalancer.scheduler.arrays import Ints
from kube_rebalancer.scheduler.shape import Shape


class RequiredRules(Goal):
    purpose = Purpose.REQUIRED_RULE
    objection = Objection(Reason.WOULD_BREAK_RULE, "which would break a required affinity or spread rule")
    inviolable = True

    def offenders(self, shape: Shape, nodes: list[int]) -> Collection[int]:
        if not (self.state.spec.balance.repair_rules and self.state.penalties.apply_to(shape)):
            return ()
        broken = self.state.penalties.broken(shape).required
        return [node for node in nodes if broken[node]]

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        rules = self.state.penalties.effect(candidate.pod, candidate.mobility.replacement, at)
        if rules is None:
            return None
        return np.where(rules.breaks, 1, rules.required * self.state.spec.balance.repair_rules)


class Preferences(Goal):
    purpose = Purpose.PREFERENCE
    objection = Objection(Reason.WOULD_BREAK_PREFERENCE, "against a preferred affinity, spread or taint")

    def offenders(self, shape: Shape, nodes: list[int]) -> Collection[int]:
        if not (self.state.spec.balance.repair_rules and self.state.penalties.apply_to(shape)):
            return ()
        broken = self.state.penalties.broken(shape).preferred
        return [node for node in nodes if broken[node]]

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        new = candidate.mobility.replacement
        rules = self.state.penalties.effect(candidate.pod, new, at)
        if rules is None:
            return None
        change = rules.preferred
        if (taints := new.placement.soft_taints) is not None:
            # A taint has no weight to set against a term's, so neither may pay for the other.
            both = np.array([change, taints[at] - taints[candidate.source]])
            change = np.where(both.max(0) > 0, both.max(0), both.sum(0))
        return change if self.state.spec.balance.repair_rules else np.maximum(change, 0)
