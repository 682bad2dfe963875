"""Checks a proposed move again, against the cluster as it is now and the moves still in flight."""

from collections.abc import Collection
from enum import Enum, auto

import msgspec

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.model import kinds
from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.model.workloads import ResourceQuota
from kube_rebalancer.planning.protections.candidates import Candidate
from kube_rebalancer.planning.protections.strategies import disruptions_left
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.planning.search.judge import Proposal
from kube_rebalancer.planning.search.search import Search
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.proving import Proving
from kube_rebalancer.run.tracker import Tracker
from kube_rebalancer.scheduler.forecast import Certainty
from kube_rebalancer.scheduler.quota import exceeded_quota
from kube_rebalancer.scheduler.rules import Rule, binds_placement


class Hold(Enum):
    FOR_FLIGHT = auto()
    """Until a move in flight ends."""
    FOR_OLD_PODS = auto()
    """Until the old pods of earlier moves are gone, since they change where this one would land."""
    FOR_STATUS = auto()
    """Until a status catches up, if that is all it is."""
    FOR_GOOD = auto()


class Clearance:
    def __init__(self, api: Api, search: Search, tracker: Tracker, proving: Proving) -> None:
        self._api = api
        self._search = search
        self._tracker = tracker
        self._proving = proving

    def check(
        self, proposal: Proposal, flights: Collection[Flight], slow: Collection[Flight]
    ) -> Proposal | Hold:
        answer = self._check(
            proposal, [each.proposal for each in flights], {each.move.pod.uid for each in slow}
        )
        if isinstance(answer, Hold):
            return answer
        reversible = answer.strategy == Strategy.SURGE
        by_chance = reversible and answer.certainty == Certainty.SAMPLED
        nodes = [answer.destination] if by_chance else answer.possible.tolist()
        names = self._search.ledger.table.names
        room = self._proving.has_room((names[node] for node in nodes), flights, reversible=reversible)
        return answer if room else Hold.FOR_FLIGHT

    def _check(
        self, proposal: Proposal, in_flight: Collection[Proposal], stalled: set[str]
    ) -> Proposal | Hold:
        """`stalled` has the UIDs of the old pods of slow moves."""
        search = self._search
        if any(self._conflict(proposal.candidate, other.candidate) for other in in_flight):
            return Hold.FOR_FLIGHT
        if not self._budget_has_room(proposal, in_flight):
            return Hold.FOR_FLIGHT
        pod = search.ledger.pods.get(proposal.candidate.pod.uid)
        if pod is None or not pod.active:
            return Hold.FOR_GOOD
        candidate = search.candidates.assess_afresh(pod)
        if isinstance(candidate, Refusal):
            return Hold.FOR_STATUS if candidate.temporary else Hold.FOR_GOOD
        if candidate.waiting or proposal.strategy not in candidate.mobility.strategies:
            return Hold.FOR_STATUS
        lingering = self._tracker.lingering()
        staying = [each for each in lingering if each.uid in stalled and each.active]
        going = len(lingering) > len(staying)
        if proposal.strategy == Strategy.SURGE and self._over_quota(candidate):
            return Hold.FOR_OLD_PODS if going else Hold.FOR_FLIGHT if staying else Hold.FOR_STATUS
        with search.ledger.supposing(present=lingering):
            seen = search.judge.foresee(candidate, proposal.strategy)
        checked = search.judge.confirm(proposal, candidate, seen)
        if not going:
            return checked or (Hold.FOR_FLIGHT if staying else Hold.FOR_GOOD)
        # They may go at any moment, so the landing must be the same with them and without.
        with search.ledger.supposing(present=staying):
            seen_without = search.judge.foresee(candidate, proposal.strategy)
        without = search.judge.confirm(proposal, candidate, seen_without)
        if (
            checked
            and without
            and (seen.chances is not None or checked.possible.tolist() == without.possible.tolist())
        ):
            return checked
        return Hold.FOR_OLD_PODS

    def _conflict(self, one: Candidate, other: Candidate) -> bool:
        """Moves tied by a required rule go in turn: undoing the first could leave the second in breach."""
        same = one.mobility.workload.key == other.mobility.workload.key
        return same or not self._binding_rules(one).isdisjoint(self._binding_rules(other))

    def _binding_rules(self, candidate: Candidate) -> set[Rule]:
        shape = candidate.shape
        about = (rule for rule, _ in self._search.ledger.rules_about(shape.cohort))
        return set(filter(binds_placement, (*shape.terms, *shape.spreads, *about)))

    def _budget_has_room(self, proposal: Proposal, in_flight: Collection[Proposal]) -> bool:
        """Counts our own moves against a budget whether or not its status shows them yet."""
        budgets = self._search.candidates.strategies.budgets
        for budget in budgets(proposal.candidate.pod):
            sharing = sum(
                any(each.key == budget.key for each in budgets(other.candidate.pod)) for other in in_flight
            )
            if sharing and sharing >= disruptions_left(budget, extra=0):
                return False
        return True

    def _over_quota(self, candidate: Candidate) -> bool:
        namespace = candidate.pod.namespace
        if not self._search.candidates.strategies.has_quota(namespace):
            return False
        quotas = msgspec.convert(self._api.items(kinds.QUOTA.path(namespace)), list[ResourceQuota])
        return exceeded_quota(quotas, candidate.mobility.replacement.sample.spec) is not None
