"""Checks a move again just before it starts, against the cluster as it is and the moves in flight."""

from collections.abc import Collection, Iterator

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.snapshot import Key
from kube_rebalancer.planning.judge import Judge
from kube_rebalancer.planning.protections.candidates import Candidate, Candidates
from kube_rebalancer.planning.protections.strategies import Strategies, disruptions_left
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.planning.steps import Hold, Proposal, Traffic
from kube_rebalancer.scheduler.landing import Certainty
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.rules import Rule, binds_placement


def recheck(judge: Judge, candidates: Candidates, move: Proposal, traffic: Traffic) -> Proposal | Hold:
    ledger = judge.state.ledger
    others = [each for each in traffic.in_flight if each.candidate.pod.uid not in move.affinity_group]
    if any(_conflict(ledger, move.candidate, other.candidate) for other in others):
        return Hold.FOR_FLIGHT
    if not _budget_has_room(candidates, move, others):
        return Hold.FOR_FLIGHT
    pod = ledger.pods.get(move.candidate.pod.uid)
    if pod is None or not pod.active:
        return Hold.FOR_GOOD
    candidate = candidates.assess_afresh(pod)
    if isinstance(candidate, Refusal):
        return Hold.FOR_STATUS if candidate.temporary else Hold.FOR_GOOD
    if candidate.waiting or move.strategy not in candidate.mobility.strategies:
        return Hold.FOR_STATUS

    def beside(old_pods: Collection[Pod]) -> Proposal | None:
        with ledger.supposing(present=old_pods):
            seen = judge.foresee(candidate, move.strategy)
        if (
            move.affinity_group
        ):  # Only the whole of it keeps the rules, and that was judged just before its first move.
            node = ledger.table.index[move.to]
            open_to_it = seen.feasible[node] and not judge.state.destinations.barred(move.strategy)[node]
            return (
                move._replace(candidate=candidate)
                if open_to_it and seen.certainty == move.certainty
                else None
            )
        return judge.confirm(move, candidate, seen)

    if _may_take_reserved_room(judge, candidate, move):
        return Hold.FOR_OLD_PODS if traffic.going else Hold.FOR_STATUS
    checked = beside([*traffic.going, *traffic.stalled])
    if not traffic.going:
        return checked or (Hold.FOR_FLIGHT if traffic.stalled else Hold.FOR_GOOD)
    if not checked:
        return Hold.FOR_OLD_PODS
    # They may go at any moment and in any order, so the landing must not depend on which are still there.
    for remaining in _partings(checked, traffic.going):
        then = beside([*remaining, *traffic.stalled])
        if not (then and (checked.certainty == Certainty.SAMPLED or checked.possible == then.possible)):
            return Hold.FOR_OLD_PODS
    return checked


def _partings(move: Proposal, going: Collection[Pod]) -> Iterator[list[Pod]]:
    """Which may be left. A score is mostly a node's own, so each landing is set against the other nodes."""
    yield []
    if move.certainty in (Certainty.EXACT, Certainty.TIED):
        for node in move.possible:
            there = [pod for pod in going if pod.node == node]
            if 0 < len(there) < len(going):
                yield there
                yield [pod for pod in going if pod.node != node]


def _may_take_reserved_room(judge: Judge, candidate: Candidate, move: Proposal) -> bool:
    """The scheduler knows nothing of it, until it has bound the Pending pod."""
    ledger, reserved = judge.state.ledger, judge.state.reservations()
    if not reserved or move.certainty == Certainty.STEERED:
        return False
    with ledger.supposing(absent=reserved):
        landings = {
            ledger.table.names[node] for node in judge.foresee(candidate, move.strategy).nodes.tolist()
        }
    return any(pod.node in landings and pod.node not in move.possible for pod in reserved)


def _conflict(ledger: Ledger, one: Candidate, other: Candidate) -> bool:
    """Moves tied by a required rule go in turn: undoing the first could leave the second in breach."""
    same = one.mobility.workload.key == other.mobility.workload.key
    return same or not _binding_rules(ledger, one).isdisjoint(_binding_rules(ledger, other))


def _binding_rules(ledger: Ledger, candidate: Candidate) -> set[Rule]:
    shape = candidate.shape
    about = (rule for rule, _ in ledger.rules_about(shape.cohort))
    return set(filter(binds_placement, (*shape.terms, *shape.spreads, *about)))


def would_block_each_other(strategies: Strategies, move: Proposal, in_flight: Collection[Proposal]) -> bool:
    """A Rollout's Surge raises what its budget needs, and was judged as the only move under it."""

    def doubles(each: Proposal) -> bool:
        return each.strategy == Strategy.SURGE and each.candidate.mobility.workload.api is kinds.ROLLOUT

    def budgets(each: Proposal) -> set[Key]:
        return {budget.key for budget in strategies.budgets(each.candidate.pod)}

    return any((doubles(move) or doubles(other)) and budgets(move) & budgets(other) for other in in_flight)


def _budget_has_room(candidates: Candidates, move: Proposal, in_flight: Collection[Proposal]) -> bool:
    """Counts our own moves against a budget whether or not its status shows them yet."""
    if would_block_each_other(candidates.strategies, move, in_flight):
        return False
    budgets = candidates.strategies.budgets
    for budget in budgets(move.candidate.pod):
        sharing = sum(
            any(each.key == budget.key for each in budgets(other.candidate.pod)) for other in in_flight
        )
        if sharing and sharing >= disruptions_left(budget, extra=0):
            return False
    return True
