"""How much of what people wrote down is broken: node affinity, pod affinity and topology spread.

Each rule has a cluster-wide penalty, and a move's effect is the exact change in it. That is what
makes "every move lowers the total" a proof that planning ends.
"""

from typing import NamedTuple

import numpy as np

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.scheduler.arrays import Ints, Mask
from kube_rebalancer.scheduler.census import Tally
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.rules import Rule, Spread, Term
from kube_rebalancer.scheduler.shape import Shape

# Preferred terms weigh from 1 to 100. A soft spread constraint has no weight, so it gets the most.
_SPREAD_WEIGHT = 100


class Penalty(NamedTuple):
    required: bool
    added: Ints
    """What the rule's penalty gains if the pod is put on each node."""
    anchors: Ints | None = None
    """For a rule by which others depend on the pod: each node's domain."""


class RuleEffect(NamedTuple):
    required: Ints
    preferred: Ints
    breaks: Mask
    """Whether any one required rule gets worse, whatever the others gain."""


class Broken(NamedTuple):
    """By node: whether a pod that runs there breaks a rule."""

    required: Mask
    preferred: Mask


class Penalties:
    def __init__(self, ledger: Ledger, pooled: Mask) -> None:
        self._ledger = ledger
        self._pooled = pooled

    def apply_to(self, shape: Shape) -> bool:
        placement = shape.placement
        prefers = placement.preference is not None or placement.soft_taints is not None
        own = shape.terms or shape.spreads or placement.restricted or prefers
        return bool(own or self._ledger.rules_about(shape.cohort))

    def ties_to_others(self, shape: Shape) -> bool:
        """Whether a rule that bears on this workload also counts, or is held by, the pods of another."""
        ledger, owner = self._ledger, shape.sample.owner
        rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads)
        cohort, replicas = shape.cohort, ledger.replicas[owner.uid] if owner else {}
        counted = [
            (ledger.census.tally(e.matcher), e.matcher.matches(cohort.namespace, cohort.labels))
            for e in rules
        ]
        holding = [(holders, rule in rules) for rule, holders in ledger.rules_about(cohort)]
        # Another workload may well have its replicas on the very same nodes.
        return any(pods.staying != (replicas if ours else {}) for pods, ours in (*counted, *holding))

    def effect(self, pod: Pod, new: Shape, at: Ints) -> RuleEffect | None:
        """None where no rule bears on the pod. Several goals ask in turn, so the answer is kept."""
        old = self._ledger.shape(pod)
        if not (self.apply_to(old) or (new is not old and self.apply_to(new))):
            return None
        return self._ledger.memo((pod, new, at.tobytes()), lambda: self._effect(pod, old, new, at))

    def broken(self, shape: Shape) -> Broken:
        return self._ledger.memo(("broken", shape), lambda: self._broken(shape))

    def _effect(self, pod: Pod, old: Shape, new: Shape, at: Ints) -> RuleEffect:
        source = self._ledger.table.index[pod.node]
        with self._ledger.supposing(absent=[pod]):
            after = self._of(new)
            before = after if old is new else self._of(old)
        effect = RuleEffect(
            np.zeros(len(at), np.int64), np.zeros(len(at), np.int64), np.zeros(len(at), np.bool_)
        )
        required, preferred, breaks = effect
        for rule, penalty in (before | after).items():
            was = before[rule].added[source] if rule in before else 0
            change = (after[rule].added[at] if rule in after else 0 * at) - was
            if not penalty.required:
                preferred += change
                continue
            required += change
            breaks |= change > 0
            if was < 0 and penalty.anchors is not None:
                breaks |= penalty.anchors[at] != penalty.anchors[source]
        return effect

    def _broken(self, shape: Shape) -> Broken:
        ledger, placement = self._ledger, shape.placement
        required, preferred = ~placement.matched, ~ledger.table.all
        if placement.preference is not None:
            preferred |= placement.preference < placement.preference[self._pooled].max(initial=0)
        if (taints := placement.soft_taints) is not None:
            preferred |= taints > taints[self._pooled].min(initial=taints.max())
        found: list[tuple[bool, Mask]] = []
        for term in shape.terms:
            others = self._nearby(term, ledger.census.tally(term.partner)) - term.matches_holder
            found.append((term.required, others <= 0 if term.attracts else others > 0))
        for rule, holders in ledger.rules_about(shape.cohort):
            if isinstance(rule, Spread):
                counts, domains, floor = self._skew(rule)
                over = (counts > floor + rule.max_skew) & domains
                found.append((rule.required, over[ledger.table.topology(rule.key).domain]))
            elif not rule.attracts and rule not in shape.terms:
                found.append((rule.required, self._nearby(rule, holders) > 0))
        for is_required, nodes in found:
            target = required if is_required else preferred
            target |= nodes
        return Broken(required, preferred)

    def _of(self, shape: Shape) -> dict[object, Penalty]:
        ledger, placement = self._ledger, shape.placement
        penalties: dict[object, Penalty] = {}
        if placement.restricted:
            penalties["node affinity"] = Penalty(True, 1 * ~placement.matched)
        if placement.preference is not None:
            penalties["node preference"] = Penalty(False, placement.preference.max() - placement.preference)
        for position, term in enumerate(shape.terms):
            nearby = self._nearby(term, ledger.census.tally(term.partner))
            penalties[position, term] = Penalty(
                term.required, term.weight * (nearby == 0 if term.attracts else nearby)
            )
        for rule, holders in ledger.rules_about(shape.cohort):
            if not (holders.staying or rule in shape.spreads):
                continue
            if isinstance(rule, Spread):
                penalties[rule] = self._spread(rule, own=rule in shape.spreads)
            elif not rule.attracts:
                penalties[rule] = Penalty(rule.required, rule.weight * self._nearby(rule, holders))
            elif rule.partner.matches(shape.cohort.namespace, shape.cohort.labels):
                alone = self._nearby(rule, ledger.census.tally(rule.partner)) <= rule.matches_holder
                relieved = rule.weight * self._nearby(rule, holders) * alone
                penalties[rule] = Penalty(rule.required, -relieved, ledger.table.topology(rule.key).domain)
        return penalties

    def _nearby(self, term: Term, pods: Tally) -> Ints:
        return self._ledger.table.topology(term.key).neighbours(pods.staying)

    def _skew(self, spread: Spread) -> tuple[Ints, Mask, int]:
        """The count in each domain, which domains take part, and the count that skew is measured from."""
        topology, counted = self._ledger.table.topology(spread.key), self._ledger.compiler.eligible(spread)
        counts = topology.totals(self._ledger.census.tally(spread.matcher).staying, counted)
        # A wish is not held against domains that can take no pod, such as the control plane's.
        domains = topology.present(
            counted if spread.required else counted & self._pooled & spread.placement.allowed
        )
        enough = np.count_nonzero(domains) >= max(spread.min_domains, 1)
        return counts, domains, int(counts[domains].min()) if enough else 0

    def _spread(self, spread: Spread, *, own: bool) -> Penalty:
        """The penalty is the number of pods that stand more than `maxSkew` above the emptiest domain."""
        counts, domains, floor = self._skew(spread)
        added = 1 * ((counts >= floor + spread.max_skew) & domains)
        emptiest = domains & (counts == floor)
        if np.count_nonzero(emptiest) == 1 and np.count_nonzero(domains) >= spread.min_domains:
            added[emptiest] = -np.count_nonzero((counts > floor + spread.max_skew) & domains)
        counted = self._ledger.compiler.eligible(spread)
        # Leaving the constraint's domains altogether must not pass for a repair.
        by_node = np.where(counted, added[self._ledger.table.topology(spread.key).domain], int(own))
        return Penalty(spread.required, by_node if spread.required else by_node * _SPREAD_WEIGHT)
