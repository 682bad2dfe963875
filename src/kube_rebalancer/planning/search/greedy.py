"""Single moves from the fullest nodes: for large pools, and for what a whole plan has left."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator

import numpy as np

from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.goals.verdicts import NO_GAIN, RETURNS
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.search.residents import Residents
from kube_rebalancer.planning.state.pools import Pool
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.scheduler.arrays import Floats
from kube_rebalancer.scheduler.landing import Certainty
from kube_rebalancer.scheduler.shape import Shape

MANY_NODES = 200
NO_GAIN_ANYWHERE = Refusal(Reason.NO_GAIN, "moving it to any node would leave the balance no better")


class Greedy:
    """One pass over a pool. It asks about each pod once, so what it refuses may be out of date at its end.

    After `most_refusals` refusals in a row of pods that are alike, it does not ask about the rest of them.
    """

    def __init__(
        self,
        judge: Judge,
        movable: Movable,
        residents: Residents,
        refusals: dict[str, Refusal],
        pool: Pool,
        *,
        tolerance: float,
        most_refusals: float,
    ) -> None:
        self._judge = judge
        self._loads = judge.state.loads
        self._movable = movable
        self._residents = residents
        self._refusals = refusals
        self._pool = pool
        self._tolerance = tolerance
        self._most_refusals = most_refusals
        self._asked: set[str] = set()
        self._landings: dict[Shape, tuple[int, list[float]]] = {}
        """For a Surge: its likeliest node, and the least load that it could land on."""
        self._refused_in_a_row: Counter[tuple[int, int]] = Counter()
        self._given_up: dict[int, dict[int, Refusal]] = defaultdict(dict)
        """By the resource in which a node is fullest, and by kind."""

    def moves(self) -> Iterator[Proposal]:
        state, nodes = self._judge.state, self._pool.nodes
        live, version = np.ones(len(nodes)), None
        while True:
            if version != state.version:
                version, excess = state.version, self._loads.excess_in(self._pool) * live
            if excess[column := int(excess.argmax())] <= self._tolerance:
                return
            if move := self._best_from(int(nodes[column])):
                self._asked.add(move.candidate.pod.uid)
                yield move
            else:
                live[column] = excess[column] = 0

    def _best_from(self, source: int) -> Proposal | None:
        """Tries a node's pods from the most promising down."""
        column = self._loads.load[:, source]
        fullest_in = int((column - self._loads.extremes(self._pool)[1][:, 0]).argmax())
        candidates, uids, kinds, sizes, surges = self._residents.on(source)
        given_up, asked, places = self._given_up[fullest_in], self._asked, []
        present = self._judge.state.ledger.pods_on[source]
        for place, uid in enumerate(uids):
            if uid in present and uid not in asked:
                if refusal := given_up.get(kinds[place]):
                    self._refusals[uid] = refusal
                else:
                    places.append(place)
        if not places:
            return None
        load, refill = column.tolist(), None
        for at, may_gain in self._by_promise(sizes.take(places, 1), surges.take(places), source):
            if not self._movable.of((each := candidates[places[at]]).pod):
                continue
            result = self._propose(each, load) if may_gain else NO_GAIN_ANYWHERE
            self._note(each, (kinds[places[at]], fullest_in), result)
            if isinstance(result, Proposal):
                if result.to not in self._judge.state.vacated_by(each.pod):
                    return result
                # It comes last, but is not refused: the next plan would make it, and so not be empty.
                refill = refill or result
        return refill

    def _propose(self, candidate: Candidate, load: list[float]) -> Proposal | Refusal:
        judge, shape = self._judge, candidate.mobility.replacement
        if refusal := self._known_refusal(candidate, load):
            return refusal
        if candidate.mobility.strategies[0] == Strategy.SURGE:
            judge.meter.charge(0.5)
            nodes = (seen := judge.foresee(candidate, Strategy.SURGE)).nodes
            if len(nodes) and self._pool.mask[nodes[0]]:
                low = self._loads.low.take(nodes if seen.certainty == Certainty.STEERED else nodes[:1], 1)
                self._landings[shape] = int(nodes[low.sum(0).argmin()]), low.min(1).tolist()
        aims = self._loads.emptiest(self._pool) if len(self._pool.nodes) > MANY_NODES else None
        return self._known_refusal(candidate, load) or judge.propose(candidate, self._tolerance, aims)

    def _known_refusal(self, candidate: Candidate, load: list[float]) -> Refusal | None:
        """From what a sibling's forecast showed, which is nearly free."""
        if not (landing := self._landings.get(candidate.mobility.replacement)):
            return None
        node, least = landing
        if any(ours - theirs > self._tolerance for ours, theirs in zip(load, least, strict=True)):
            return None
        state = self._judge.state
        certainty = (
            Certainty.STEERED if self._judge.is_steered(candidate, Strategy.SURGE) else Certainty.EXACT
        )
        objection = RETURNS if node == candidate.source else NO_GAIN
        return self._judge.refusal(objection, state.ledger.table.names[node], certainty)

    def _note(self, candidate: Candidate, alike: tuple[int, int], result: Proposal | Refusal) -> None:
        if isinstance(result, Proposal):
            self._refused_in_a_row[alike] = 0
            return
        self._asked.add(candidate.pod.uid)
        self._refusals[candidate.pod.uid] = result
        self._refused_in_a_row[alike] += 1
        if self._refused_in_a_row[alike] == self._most_refusals:
            why = f"it was not tried, as {self._most_refusals} like it on fuller nodes stay"
            self._given_up[alike[1]][alike[0]] = result._replace(
                message=f"{why}; for the last, {result.message}"
            )

    def _by_promise(self, sizes: Floats, surges: Floats, source: int) -> Iterator[tuple[int, bool]]:
        """Each pod's place, and whether it may gain: first on the emptiest nodes, then on a larger one."""
        places, sample = np.arange(len(surges)), self._loads.emptiest(self._pool)
        for nodes in (sample, np.flatnonzero(self._pool.family)):
            appeals = self._loads.best_appeals(sizes.take(places, 1), source, nodes)
            # A move that costs a replica for a while must look twice as good as a Surge to be preferred.
            worths = appeals * (1 + surges.take(places) * (appeals > 0))
            order, hopeful = np.argsort(-worths, kind="stable"), np.count_nonzero(worths > -math.inf)
            yield from ((each, True) for each in places[order[:hopeful]].tolist())
            places = places[order[hopeful:]]
            if not len(places) or np.count_nonzero(self._pool.family) == len(set(nodes.tolist())):
                break
        yield from ((each, False) for each in places.tolist())
