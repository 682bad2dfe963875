"""Whether a move may start now: the planner checks it again, and the run adds what only it knows."""

from collections.abc import Collection

import msgspec

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.model import kinds
from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.model.workloads import ResourceQuota
from kube_rebalancer.planning.steps import Hold, Proposal, StepSource, Traffic
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.proving import Proving
from kube_rebalancer.run.tracker import Tracker
from kube_rebalancer.scheduler.forecast import Certainty
from kube_rebalancer.scheduler.quota import exceeded_quota


class Clearance:
    def __init__(
        self, api: Api, steps: StepSource, tracker: Tracker, proving: Proving, *, with_quota: Collection[str]
    ) -> None:
        self._api = api
        self._steps = steps
        self._tracker = tracker
        self._proving = proving
        self._with_quota = with_quota

    def check(self, move: Proposal, flights: Collection[Flight], slow: Collection[Flight]) -> Proposal | Hold:
        lingering, slow_pods = self._tracker.lingering(), {each.move.pod.uid for each in slow}
        stalled = [each for each in lingering if each.uid in slow_pods and each.active]
        going = [each for each in lingering if each not in stalled]
        answer = self._steps.recheck(move, Traffic([each.proposal for each in flights], going, stalled))
        if isinstance(answer, Hold):
            return answer
        reversible = answer.strategy == Strategy.SURGE
        if reversible and self._over_quota(answer):
            return Hold.FOR_OLD_PODS if going else Hold.FOR_FLIGHT if stalled else Hold.FOR_STATUS
        nodes = [answer.to] if reversible and answer.certainty == Certainty.SAMPLED else answer.possible
        return answer if self._proving.has_room(nodes, flights, reversible=reversible) else Hold.FOR_FLIGHT

    def _over_quota(self, move: Proposal) -> bool:
        replacement = move.replacement()
        if replacement.namespace not in self._with_quota:
            return False
        quotas = msgspec.convert(
            self._api.items(kinds.QUOTA.path(replacement.namespace)), list[ResourceQuota]
        )
        return exceeded_quota(quotas, replacement.spec) is not None
