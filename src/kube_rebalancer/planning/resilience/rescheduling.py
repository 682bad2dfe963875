"""Which pods of lost nodes would find no other. Their order is nobody's choice, so several are tried."""

import random
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from kube_rebalancer.model import names
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.planning.protections.rules import beyond_model
from kube_rebalancer.scheduler import no_fit
from kube_rebalancer.scheduler.arrays import Mask
from kube_rebalancer.scheduler.census import MatcherIndex
from kube_rebalancer.scheduler.filters import Lost, feasible
from kube_rebalancer.scheduler.landing import is_sampled
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.rules import Rule, Spread, binds_placement
from kube_rebalancer.scheduler.scores import least_allocated, total_scores
from kube_rebalancer.scheduler.shape import Shape
from kube_rebalancer.workloads.workload import Workload

_FEWEST_ORDERS, _MOST_ORDERS = 12, 300
_TRIES_ALONE = 3
_BY_CHANCE = "others may take the last room for it", "Add a node, or make room."


class Displaced(NamedTuple):
    pod: Pod
    workload: Workload
    replacement: Shape


class Stranded(NamedTuple):
    displaced: Displaced
    cause: str
    remedy: str
    certain: bool


class Rescheduling:
    """The books must be without the lost nodes' pods, and are left so. Workloads go by their keys."""

    def __init__(self, ledger: Ledger, lost: Lost, displaced: list[Displaced], lowest_priority: int) -> None:
        self._ledger = ledger
        self._lost = lost
        self._displaced = displaced
        self._lowest_priority = lowest_priority
        self._dice = random.Random(0)
        self._causes: dict[str, tuple[str, str]] = {}
        self._replicas: dict[str, list[Displaced]] = defaultdict(list)
        for each in displaced:
            self._replicas[each.workload.key].append(each)
        self._shapes = {each.replacement: each.workload.key for each in displaced}
        self._is_entangled, self._helped = self._ties()

    def stranded(self, placements: int) -> Iterator[Stranded]:
        """`placements` bounds the work, so that the same cluster gets the same answer."""
        tallies = self._at_a_glance() or self._in_many_orders(placements // max(len(self._displaced), 1))
        for key, (cause, remedy) in sorted(self._causes.items()):
            counts, replicas = [tally[key] for tally in tallies], self._replicas[key]
            if preempts := self._may_preempt(replicas[0].replacement):
                cause = f"{cause.rstrip('.')}; it may preempt other pods, which would be Pending in its place"
            certain = 0 if preempts or not min(counts) else min(*counts, self._even_alone(key))
            for number, each in enumerate(replicas[: max(*counts, 1)]):
                yield Stranded(each, cause, remedy, number < certain)

    def _ties(self) -> tuple[bool, set[str]]:
        """Whether one pod's landing can close or open more than a node, and to whom it can open one."""
        index: MatcherIndex[tuple[Rule, Shape]] = MatcherIndex()
        for shape in self._shapes:
            rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads)
            for rule in (each for each in rules if each.required):
                index.add(rule.matcher, (rule, shape))
        entangled, helped = False, set[str]()
        for shape, key in self._shapes.items():
            for rule, holder in index.matching(shape.cohort.namespace, shape.cohort.labels):
                is_another = holder is not shape or len(self._replicas[key]) > 1
                entangled |= is_another and (rule.key != names.HOSTNAME or binds_placement(rule))
                if binds_placement(rule) and self._shapes[holder] != key:
                    helped.add(self._shapes[holder])
        return entangled, helped

    def _at_a_glance(self) -> list[Counter[str]]:
        """No order matters if each pod has no node, or more nodes than the others could take from it."""
        count = len(self._displaced)
        if self._is_entangled or count > self._ledger.table.size:
            return []
        options = {each: np.count_nonzero(feasible(self._ledger, each, self._lost)) for each in self._shapes}
        if any(0 < each < count for each in options.values()):
            return []
        hopeless = [each for each in self._displaced if not options[each.replacement]]
        self._explain(hopeless, self._lost)
        return [Counter(each.workload.key for each in hopeless)]

    def _in_many_orders(self, affordable: int) -> list[Counter[str]]:
        dice, tallies, tight, untried = self._dice, list[Counter[str]](), set[str](), list[str]()
        has_spreads = any(isinstance(e, Spread) and e.required for s in self._shapes for e in s.spreads)
        for number in range(min(max(affordable, 2), _MOST_ORDERS)):
            if not tight and number >= min(_FEWEST_ORDERS, max(affordable, 1)):
                break
            order = dice.sample(self._displaced, len(self._displaced))
            if tight and number % 2:  # It goes worst for those that come last.
                last = tight if number == 1 else {untried.pop() if untried else dice.choice(sorted(tight))}
                order.sort(key=lambda each: each.workload.key in last)
            lost = self._lost._replace(deleted=has_spreads and number % 4 > 1)
            left, full = self._schedule(order, lost, explain=True)
            tallies.append(Counter(each.workload.key for each in left))
            untried += sorted(full - tight)
            tight |= full
        # Where some are stranded by chance, so may any be for which no room was left.
        if any(len({tally[key] for tally in tallies}) > 1 for key in self._causes):
            self._causes = dict.fromkeys(untried, _BY_CHANCE) | self._causes
        return tallies

    def _schedule(
        self, order: Sequence[Displaced], lost: Lost, *, explain: bool = False
    ) -> tuple[list[Displaced], set[str]]:
        """The pods that stay Pending, and the workloads for which no room is left at the end."""
        ledger, waiting, landed = self._ledger, list(order), list[str]()
        while True:
            left, refused = list[Displaced](), set[Shape]()
            for each in waiting:
                shape = each.replacement
                if shape not in refused and (fitting := feasible(ledger, shape, lost)).any():
                    node = ledger.table.names[self._winner(shape, fitting)]
                    landed.append(f"replaces/{each.pod.uid}")
                    ledger.put(replace(shape.sample, uid=landed[-1], name=each.pod.name, node=node))
                else:
                    refused.add(shape)
                    left.append(each)
            is_over, waiting = len(left) in (0, len(waiting)) or not self._is_entangled, left
            if is_over:
                break
        full = set[str]()
        if explain:
            self._explain(waiting, lost)
            full = {key for shape, key in self._shapes.items() if not feasible(ledger, shape, lost).any()}
        for uid in landed:
            ledger.drop(uid)
        return waiting, full

    def _winner(self, shape: Shape, fitting: Mask) -> int:
        """Among many nodes the scheduler takes a sample, so its finer scores are not worth working out."""
        ledger = self._ledger
        sampled = is_sampled(fitting)
        scores = (
            least_allocated(ledger, shape.scored_incoming)
            if sampled
            else total_scores(ledger, shape, fitting)
        )
        scores = np.where(fitting, scores, -1)
        best = np.flatnonzero(scores == scores.max())
        return int(best[self._dice.randrange(len(best))])

    def _explain(self, pending: list[Displaced], lost: Lost) -> None:
        for each in (each for each in pending if each.workload.key not in self._causes):
            self._causes[each.workload.key] = no_fit.explain(self._ledger, each.replacement, lost)

    def _even_alone(self, key: str) -> int:
        """How many stay Pending with no others competing, and once the lost nodes are deleted."""
        replicas = self._replicas[key]
        if key in self._helped or beyond_model(self._ledger, replicas[0].pod):
            return 0
        lost, tries = self._lost._replace(deleted=True), range(min(len(replicas), _TRIES_ALONE))
        return min(len(self._schedule(replicas, lost)[0]) for _ in tries)

    def _may_preempt(self, shape: Shape) -> bool:
        return shape.sample.spec.priority > self._lowest_priority and no_fit.may_preempt(self._ledger, shape)
