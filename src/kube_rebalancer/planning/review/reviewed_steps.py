"""Supplies the steps of a reviewed plan that still hold, and never any other."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.affinity_group import move_group, tied_groups, why_group_stays
from kube_rebalancer.planning.output.plan import (
    Imbalance,
    PlannedMove,
    Skipped,
    describe_dropped,
    plan_id,
    to_points,
)
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.reasons import Purpose, Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.step_supply import StepSupply
from kube_rebalancer.planning.steps import Hold, Proposal, Step, Traffic
from kube_rebalancer.scheduler.landing import Certainty
from kube_rebalancer.scheduler.ledger import Ledger

_NO_GAIN = Refusal(Reason.NO_GAIN, "moving it would no longer help", remedy="Make a new plan.")
_GIVEN_UP = Refusal(Reason.OUTDATED, "it no longer held when it was about to start")
_WORKLOAD_GIVEN_UP = Refusal(
    Reason.WORKLOAD_UNSETTLED, "another move of its workload has not succeeded, or could not start", True
)
_POOL_HELD = Refusal(Reason.NOT_REACHED, "maintenance has begun in its pool", True)
_NOT_REACHED = Refusal(Reason.NOT_REACHED, "the run ended before its turn")


class ReviewedMoves:
    """It outlives a snapshot, so that no move is made twice when the cluster is read again."""

    def __init__(self, moves: Sequence[PlannedMove]) -> None:
        self.id = plan_id(moves)
        self.moves = {move.uid: move for move in moves}
        self.emptied = {move.source for move in moves if move.reason == Purpose.PACKING}
        self.booked: set[str] = set()
        self.refusals: dict[str, Refusal] = {}
        """By UID, as of the last look."""
        self._steps: list[list[PlannedMove]] = []
        for move in moves:
            if move.same_step and self._steps:
                self._steps[-1].append(move)
            else:
                self._steps.append([move])

    def open_steps(self) -> list[list[PlannedMove]]:
        remainders = ([move for move in step if move.uid not in self.booked] for step in self._steps)
        return [step for step in remainders if step]

    def skipped(self, started: set[str]) -> list[Skipped]:
        return [
            describe_dropped(move, self.refusals.get(uid, _NOT_REACHED))
            for uid, move in self.moves.items()
            if uid not in started
        ]


class ReviewedSteps(StepSupply):
    def __init__(
        self, ledger: Ledger, spec: PolicySpec, situation: Situation, reviewed: ReviewedMoves
    ) -> None:
        super().__init__(ledger, spec, situation)
        self._reviewed = reviewed
        self._pass: Iterator[list[PlannedMove]] = iter(())
        self._pass_began = -1

    def next_step(self) -> Step | None:
        """A step that does not hold is looked at again after any change: another may have made room."""
        while True:
            for moves in self._pass:
                if step := self._examine(moves):
                    return step
            if self._pass_began == self.state.version:
                return None
            self._pass, self._pass_began = iter(self._reviewed.open_steps()), self.state.version

    def recheck(self, move: Proposal, traffic: Traffic) -> Proposal | Hold:
        answer = super().recheck(move, traffic)
        if isinstance(answer, Hold) or _lands_as_reviewed(answer, self._as_reviewed(move)):
            return answer
        return Hold.FOR_FLIGHT if traffic.stalled else Hold.FOR_GOOD

    def accepts(self, move: Proposal, node: str) -> bool:
        reviewed = self._as_reviewed(move)
        return (
            reviewed.certainty == move.certainty == Certainty.SAMPLED or node in _nodes_of(reviewed)
        ) and super().accepts(move, node)

    def note_move(self, move: Proposal, replacement: Pod) -> None:
        self._reviewed.booked.add(move.candidate.pod.uid)
        super().note_move(move, replacement)

    def _as_reviewed(self, move: Proposal) -> PlannedMove:
        return self._reviewed.moves[move.candidate.pod.uid]

    def _examine(self, moves: list[PlannedMove]) -> Step:
        refusals = self._reviewed.refusals
        with self.state.trial():
            step = self._try(moves)
        if isinstance(step, dict):
            culprit = next(move for move in moves if move.uid in step)
            joined = Refusal(Reason.OUTDATED, f"it was to move together with {culprit.pod}, which is skipped")
            for move in moves:
                own = step.get(move.uid) or self._candidate(move)
                refusals[move.uid] = own if isinstance(own, Refusal) else joined
            return ()
        for move in moves:
            refusals.pop(move.uid, None)
        return step

    def _try(self, moves: list[PlannedMove]) -> Step | dict[str, Refusal]:
        """Books them. If they do not hold, gives the refusals by UID."""
        proposals: list[Proposal] = []
        index, reason = self.state.ledger.table.index, moves[0].reason
        emptied = self._reviewed.emptied if reason == Purpose.PACKING else ()
        self.judge.focus_on(reason, [index[each] for each in emptied if each in index])
        if moves[0].together:
            return self._try_group(moves)
        for move in moves:
            if isinstance(proposal := self._propose(move), Refusal):
                return {move.uid: proposal}
            if not proposals:
                pool = self.state.pools.of(proposal.candidate.source)
                costs = self.judge.costs(pool)
            proposals.append(proposal)
            self.state.replace(proposal.candidate.pod, proposal.replacement())
        last = proposals[-1]._replace(purpose=moves[-1].reason) if self.state.focus else proposals[-1]
        each_helps = not self.state.focus and all(each.purpose != Purpose.EXCHANGE for each in proposals)
        is_only_begun = self.state.focus and len(moves) >= self.state.spec.limits.max_moves
        if not (
            each_helps
            or (is_only_begun and all(each.tolerance is not None for each in proposals))
            or (
                (proposals[-1].tolerance is not None or not self.state.focus)
                and self.judge.lowers_a_goal(last, pool, costs)
            )
        ):
            return {move.uid: _NO_GAIN for move in moves}
        return tuple(each._replace(purpose=move.reason) for each, move in zip(proposals, moves, strict=True))

    def _try_group(self, moves: list[PlannedMove]) -> Step | dict[str, Refusal]:
        found = {move.uid: self._candidate(move) for move in moves}
        if refusals := {uid: each for uid, each in found.items() if isinstance(each, Refusal)}:
            return refusals
        group, ledger = [each for each in found.values() if isinstance(each, Candidate)], self.state.ledger
        whole = any(
            {pod.uid for pod in pods} == found.keys() for pods in tied_groups(ledger, group[0].source)
        )
        node = ledger.table.index.get(moves[0].to)
        if (
            whole
            and node is not None
            and not why_group_stays(self.judge, group)
            and self.movable.settled_pods.isdisjoint(found)
        ):
            return move_group(self.judge, group, node) or dict.fromkeys(found, _NO_GAIN)
        return dict.fromkeys(found, _GIVEN_UP)

    def _propose(self, move: PlannedMove) -> Proposal | Refusal:
        if isinstance(candidate := self._candidate(move), Refusal):
            return candidate
        if move.strategy not in candidate.mobility.strategies:
            return Refusal(Reason.OUTDATED, f"it can no longer move by {move.strategy}")
        if (node := self.state.ledger.table.index.get(move.to)) is None:
            return Refusal(Reason.OUTDATED, f"there is no node {move.to} any more")
        result = self.judge.review(candidate, move.strategy, node)
        if isinstance(result, Proposal) and not _lands_as_reviewed(result, move):
            others = [each for each in result.possible if each not in _nodes_of(move)]
            result = Refusal(Reason.OUTDATED, f"its replacement may now land on {others[0]}, not {move.to}")
        if isinstance(result, Refusal) and (why := self.judge.why_unsteered(candidate, move.strategy)):
            return result._replace(message=f"{result.message}; it cannot be steered: {why}")
        if isinstance(result, Proposal) and move.uid in self.movable.settled_pods:
            return _GIVEN_UP
        return result

    def _candidate(self, move: PlannedMove) -> Candidate | Refusal:
        movable, pod = self.movable, self.state.ledger.pods.get(move.uid)
        if pod is None or not pod.active or (*pod.key, pod.node) != (move.namespace, move.pod, move.source):
            return Refusal(Reason.GONE, "the pod is gone")
        candidate = movable.candidates.assess(pod)
        given_up = (
            isinstance(candidate, Candidate) and candidate.mobility.workload.key in movable.settled_workloads
        )
        if given_up or pod.uid in movable.settled_pods:
            candidate = movable.candidates.assess_afresh(pod)  # That may tell why.
        if isinstance(candidate, Refusal):
            return candidate
        if self.state.pools.of(candidate.source).key in movable.closed_pools:
            return _POOL_HELD
        return candidate.waiting or (_WORKLOAD_GIVEN_UP if given_up else candidate)


class Outlook(NamedTuple):
    """What a reviewed plan would do if it were carried out now."""

    holding: list[PlannedMove]
    skipped: list[Skipped]
    imbalance: Imbalance


def look_ahead(
    snapshot: Snapshot, spec: PolicySpec, situation: Situation, moves: Sequence[PlannedMove]
) -> Outlook:
    reviewed = ReviewedMoves(moves)
    supply = ReviewedSteps(Ledger(snapshot), spec, situation, reviewed)
    before, holding = supply.state.loads.imbalance(), list[PlannedMove]()
    while step := supply.next_step():
        if len(holding) + len(step) > spec.limits.max_moves:
            break
        for proposal in step:
            holding.append(reviewed.moves[proposal.candidate.pod.uid])
            supply.note_move(proposal, proposal.replacement())
    imbalance = Imbalance(to_points(before), to_points(supply.state.loads.imbalance()))
    return Outlook(holding, reviewed.skipped(reviewed.booked), imbalance)


def _nodes_of(move: PlannedMove) -> list[str]:
    return move.candidates or [move.to]


def _lands_as_reviewed(proposal: Proposal, reviewed: PlannedMove) -> bool:
    """Where the scheduler samples, no node was promised, and the reviewer was told so."""
    if proposal.certainty == reviewed.certainty == Certainty.SAMPLED:
        return True
    return set(proposal.possible) <= set(_nodes_of(reviewed))
