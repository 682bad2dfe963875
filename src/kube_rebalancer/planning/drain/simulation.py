"""Plays a drain through on paper: ours, and one by evictions alone, as kubectl makes it."""

import random
from collections import ChainMap, Counter, defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

from msgspec.structs import replace

from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.drain.budgets import budget_refusal
from kube_rebalancer.planning.drain.departures import Departure
from kube_rebalancer.planning.drain.evacuation import Evacuation, Way
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.steps import Proposal, replacement_for
from kube_rebalancer.scheduler.landing import Certainty, forecast

_SOME_BURSTS = (1, 3)
_AMPLE_NODES = 20


class Simulation:
    """One course of events. The books are changed only while it is played."""

    def __init__(self, evacuation: Evacuation, departures: list[Departure]) -> None:
        self.moves: list[Proposal] = []
        self.troubles: dict[str, Refusal] = {}
        """By UID, why a pod stays, or why its replacement does not start."""
        self.evicted: dict[str, Departure] = {}
        self.surged: set[str] = set()
        self.awaiting_nodes: set[str] = set()
        self.waits: dict[str, Refusal] = {}
        """By UID, what a pod waits for before it goes."""
        self.tight: set[str] = set()
        """The workloads for which no room is left at the end, or in our own drain little."""
        self.pending: Counter[str] = Counter()
        """By workload, the replacements that our own drain leaves Pending."""
        self.lost: Counter[str] = Counter()
        """Of those, the ones for pods that were Ready."""
        self.deepest_dip: Counter[str] = Counter()
        self._evacuation = evacuation
        self._ledger = evacuation.ledger
        self.departures = departures
        self._absent: dict[object, dict[str, Departure]] = defaultdict(dict)
        """For each budget and each workload, its Ready pods that have gone and are not replaced."""
        self._healed: Counter[object] = Counter()
        """For each of those, the pods that were not Ready, and whose replacements are."""

    def replacements_first(self) -> "Simulation":
        evacuation, waiting = self._evacuation, {each.pod.uid: each for each in self.departures}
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
            self._note_tightness(fewest=_AMPLE_NODES)
        return self

    def evictions_alone(self, dice: random.Random) -> "Simulation":
        """In the order given. The dice say how evictions, terminations and scheduling interleave."""
        waiting, pending, going = list(self.departures), list[Departure](), list[Departure]()
        burst, haste = dice.choice((*_SOME_BURSTS, len(waiting))), dice.choice((0, 0.5, 1))
        # Nobody can tell whether the replacement of a pod that is not Ready will be.
        heals = not all(each.pod.ready for each in waiting) and dice.random() < 0.5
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
                    self._note_absence(each, absent=False)
                    self._healed.update(self._groups_of(each) if heals and not each.pod.ready else ())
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
        if surges:
            self.surged.add(uid)
        else:
            self.evicted[uid] = departure
            self.pending[key] += way.strands
            self.lost[key] += way.strands and departure.pod.ready
        if way.move.to:
            self.moves.append(way.move)
            self._evacuation.state.replace(departure.pod, way.move.replacement())
        self._end(departure)
        if way.move.to:
            return True
        if way.move.certainty == Certainty.NEW_NODE:
            self.moves.append(way.move)
            self.awaiting_nodes.add(uid)
            return True
        self._note_absence(departure, absent=True)
        if way.trouble:
            self.troubles[uid] = way.trouble
        return False

    def _evict(self, departure: Departure) -> bool:
        if self._budget_refusal(departure):
            return False
        self.evicted[departure.pod.uid] = departure
        self._note_absence(departure, absent=True)
        self._ledger.put(replace(departure.pod, deleted=self._evacuation.state.situation.now))
        return True

    def _finish_terminating(self, going: list[Departure]) -> None:
        while going:
            self._end(going.pop())

    def _end(self, departure: Departure) -> None:
        if departure.never_ends:
            self._ledger.put(replace(departure.pod, deleted=self._evacuation.state.situation.now))
        else:
            self._ledger.drop(departure.pod.uid)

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
        self._note_tightness(fewest=1)

    def _note_tightness(self, *, fewest: int) -> None:
        shapes = {each.candidate.mobility.replacement: each.workload.key for each in self.departures}
        self.tight = {key for shape, key in shapes.items() if self._evacuation.options(shape) < fewest}

    def _groups_of(self, departure: Departure) -> list[object]:
        return [
            departure.workload.key,
            *(each.key for each in self._evacuation.strategies.budgets(departure.pod)),
        ]

    def _note_absence(self, departure: Departure, *, absent: bool) -> None:
        for group in self._groups_of(departure) if departure.pod.ready else ():
            if absent:
                self._absent[group][departure.pod.uid] = departure
            else:
                del self._absent[group][departure.pod.uid]

    def _budget_refusal(self, departure: Departure, *, extra: int = 0) -> Refusal | None:
        groups = self._groups_of(departure)
        absent = ChainMap(*(self._absent[group] for group in groups)).values() if len(groups) > 1 else ()
        refusal = budget_refusal(self._evacuation, departure, absent, extra=extra + self._healed[groups[-1]])
        if refusal and refusal.reason == Reason.AWAITS_OPERATOR:
            self.waits[departure.pod.uid] = refusal
            return None
        return refusal

    @contextmanager
    def _on_paper(self) -> Iterator[None]:
        try:
            with self._evacuation.state.trial():
                yield
        finally:
            for each in self.departures:
                self._ledger.drop(replacement_for(each.candidate, "").uid)
                self._ledger.put(each.pod)
            self._evacuation.state.changed()
