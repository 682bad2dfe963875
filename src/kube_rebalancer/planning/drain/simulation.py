"""Plays a drain through on paper: ours, and one by evictions alone, as kubectl makes it."""

import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.snapshot import Key
from kube_rebalancer.planning.drain.departures import BY_BUDGETS, Departure
from kube_rebalancer.planning.drain.evacuation import Evacuation, Way
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.steps import Proposal, replacement_for
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.landing import forecast

_SOME_BURSTS = (1, 3)


class Simulation:
    """One course of events. The books are changed only while it is played."""

    def __init__(self, evacuation: Evacuation, departures: list[Departure]) -> None:
        self.moves: list[Proposal] = []
        self.troubles: dict[str, Refusal] = {}
        """By UID, why a pod stays, or why its replacement does not start."""
        self.evicted: dict[str, Departure] = {}
        self.tight: set[str] = set()
        """The workloads for which no room is left at the end."""
        self.pending: Counter[str] = Counter()
        """By workload, the replacements that our own drain leaves Pending."""
        self.lost: Counter[str] = Counter()
        """Of those, the ones for pods that were Ready."""
        self.deepest_dip: Counter[str] = Counter()
        self._evacuation = evacuation
        self._ledger = evacuation.ledger
        self._departures = departures
        self._missing: Counter[Key] = Counter()
        """For each budget, its pods that have gone and are not replaced."""

    def replacements_first(self) -> "Simulation":
        evacuation, waiting = self._evacuation, {each.pod.uid: each for each in self._departures}
        difficulties = {uid: evacuation.difficulty(each) for uid, each in waiting.items()}
        with self._on_paper():
            patient = True
            while waiting:
                busy, before = set[str](), len(waiting)
                for departure, way in evacuation.turns(list(waiting.values()), difficulties, busy=busy):
                    if patient and (way.temporary if isinstance(way, Refusal) else way.is_last_resort):
                        continue
                    del waiting[departure.pod.uid]
                    if self._follow(departure, way):
                        busy.add(departure.workload.key)
                patient = len(waiting) < before
        return self

    def evictions_alone(self, dice: random.Random) -> "Simulation":
        """In the order given. The dice say how evictions, terminations and scheduling interleave."""
        waiting, pending, going = list(self._departures), list[Departure](), list[Departure]()
        burst, haste = dice.choice((*_SOME_BURSTS, len(waiting))), dice.choice((0, 0.5, 1))
        with self._on_paper():
            while waiting or pending:
                refused, landed, count = list[Departure](), list[Departure](), len(waiting) + len(pending)
                for start in range(0, len(waiting), burst):
                    batch = [(each, self._evict(each)) for each in waiting[start : start + burst]]
                    refused += [each for each, evicted in batch if not evicted]
                    going += (fresh := [each for each, evicted in batch if evicted])
                    if gone := dice.random() < haste:
                        self._finish_terminating(going)
                    for each in (each for each in fresh if each.is_replaced):
                        exists = gone or not each.candidate.mobility.replaced_late
                        (landed if exists and self._schedule(each, dice) else pending).append(each)
                self._finish_terminating(going)
                tried = [(each, self._schedule(each, dice)) for each in pending]
                waiting, pending = refused, [each for each, placed in tried if not placed]
                # A refused eviction is tried again seconds later, and by then these are Ready.
                for each in (*landed, *(each for each, placed in tried if placed)):
                    self._count_missing(each, -1)
                if len(waiting) + len(pending) == count:
                    break
            self._note_endings(waiting, pending)
        return self

    def _follow(self, departure: Departure, way: Way | Refusal) -> bool:
        """Whether a replacement starts."""
        uid = departure.pod.uid
        if isinstance(way, Refusal):
            self.troubles[uid] = way
            return False
        surges = way.move.strategy == Strategy.SURGE
        refusal, key = self._budget_refusal(departure, extra=int(surges)), departure.workload.key
        # One that a budget holds back is evicted as soon as the budget lets it.
        if not surges and departure.pod.ready and (departure.against_surge or not refusal):
            self.deepest_dip[key] = self.lost[key] + 1
        if refusal:
            self.troubles[uid] = refusal.along_with(way.trouble or departure.against_surge)
            return False
        if not surges:
            self.evicted[uid] = departure
            self.pending[key] += way.strands
            self.lost[key] += way.strands and departure.pod.ready
        if way.move.to:
            self.moves.append(way.move)
            self._evacuation.state.replace(departure.pod, way.move.replacement())
            return True
        self._ledger.drop(uid)
        self._count_missing(departure, 1)
        if way.trouble:
            self.troubles[uid] = way.trouble
        return False

    def _evict(self, departure: Departure) -> bool:
        if self._budget_refusal(departure):
            return False
        self.evicted[departure.pod.uid] = departure
        self._count_missing(departure, 1)
        self._ledger.put(replace(departure.pod, deleted=self._evacuation.state.situation.now))
        return True

    def _finish_terminating(self, going: list[Departure]) -> None:
        while going:
            self._ledger.drop(going.pop().pod.uid)

    def _schedule(self, departure: Departure, dice: random.Random) -> bool:
        seen = forecast(self._ledger, departure.candidate.mobility.replacement)
        if len(seen.nodes):
            if trouble := self._evacuation.trouble_with(departure, seen):
                self.troubles[departure.pod.uid] = trouble
            node = self._ledger.table.names[dice.choice(seen.nodes.tolist())]
            self._ledger.put(replacement_for(departure.candidate, node))
        return bool(len(seen.nodes))

    def _note_endings(self, blocked: list[Departure], pending: list[Departure]) -> None:
        for each in blocked:
            if refusal := self._budget_refusal(each):
                self.troubles[each.pod.uid] = refusal
        for each in pending:
            seen = forecast(self._ledger, each.candidate.mobility.replacement)
            if trouble := self._evacuation.trouble_with(each, seen):
                self.troubles[each.pod.uid] = trouble
        shapes = {each.candidate.mobility.replacement: each.workload.key for each in self._departures}
        self.tight = {key for shape, key in shapes.items() if not filters.feasible(self._ledger, shape).any()}

    def _count_missing(self, departure: Departure, change: int) -> None:
        for budget in self._evacuation.strategies.budgets(departure.pod) if departure.pod.ready else ():
            self._missing[budget.key] += change

    def _budget_refusal(self, departure: Departure, *, extra: int = 0) -> Refusal | None:
        """As the Eviction API decides."""
        pod, against = departure.pod, departure.against_surge
        budgets = self._evacuation.strategies.budgets(pod) if pod.phase == "Running" else []
        if len(budgets) > 1:
            both = " and ".join(budget.metadata.name for budget in budgets)
            return Refusal(
                Reason.MULTIPLE_BUDGETS, f"the budgets {both} select it, so no eviction can succeed"
            )
        if against and against.reason in BY_BUDGETS and not against.temporary:
            return against
        for budget in budgets:
            status = budget.status
            healthy = status.current_healthy - self._missing[budget.key] + extra
            spare = healthy - status.desired_healthy if status.expected_pods else status.disruptions_allowed
            always = budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            if spare < 1 and (pod.ready or not (always or healthy >= status.desired_healthy > 0)):
                counts = f"needs {status.desired_healthy} healthy pods, and would have {healthy - pod.ready}"
                message = f"PodDisruptionBudget {budget.metadata.name} {counts}"
                return Refusal(
                    Reason.DISRUPTION_BUDGET, message, status.current_healthy < status.expected_pods
                )
        return None

    @contextmanager
    def _on_paper(self) -> Iterator[None]:
        try:
            with self._evacuation.state.trial():
                yield
        finally:
            for each in self._departures:
                self._ledger.drop(replacement_for(each.candidate, "").uid)
                self._ledger.put(each.pod)
            self._evacuation.state.changed()
