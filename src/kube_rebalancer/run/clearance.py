"""Whether a move may start now: the planner checks it again, and the run adds what only it knows."""

from collections.abc import Collection

import msgspec

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.model import kinds
from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.model.workloads import ResourceQuota
from kube_rebalancer.moves.steering import Steering
from kube_rebalancer.planning.steps import Hold, Proposal, StepSource, Traffic
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.scorecard import Scorecard
from kube_rebalancer.run.tracker import Tracker
from kube_rebalancer.scheduler.forecast import Certainty
from kube_rebalancer.scheduler.quota import exceeded_quota


class Clearance:
    def __init__(
        self,
        api: Api,
        steps: StepSource,
        tracker: Tracker,
        score: Scorecard,
        *,
        steering: Steering | None,
        with_quota: Collection[str],
    ) -> None:
        self._api = api
        self._steps = steps
        self._tracker = tracker
        self._score = score
        self._steering = steering
        self._with_quota = with_quota
        self._vetted: set[str] = set()

    def check(self, move: Proposal, flights: Collection[Flight], slow: Collection[Flight]) -> Proposal | Hold:
        lingering, slow_pods = self._tracker.lingering(), {each.move.pod.uid for each in slow}
        stalled = [each for each in lingering if each.uid in slow_pods and each.active]
        going = [each for each in lingering if each not in stalled]
        answer = self._steps.recheck(move, Traffic([each.proposal for each in flights], going, stalled))
        if isinstance(answer, Hold):
            return answer
        if answer.certainty == Certainty.STEERED and not self._is_steerable(answer):
            return Hold.FOR_NEW_STEP
        reversible = answer.strategy == Strategy.SURGE
        if reversible and self._over_quota(answer):
            return Hold.FOR_OLD_PODS if going else Hold.FOR_FLIGHT if stalled else Hold.FOR_STATUS
        nodes = [answer.to] if reversible and answer.certainty == Certainty.SAMPLED else answer.possible
        return (
            answer if self._score.proving.has_room(nodes, flights, reversible=reversible) else Hold.FOR_FLIGHT
        )

    def _is_steerable(self, move: Proposal) -> bool:
        workload = move.candidate.mobility.workload.key
        if self._steering and workload not in self._vetted:
            self._vetted.add(workload)
            if why := self._steering.objection(self._api, move.candidate.pod):
                self._score.unsteerable[workload] = why
        return workload not in self._score.unsteerable

    def _over_quota(self, move: Proposal) -> bool:
        return move.candidate.pod.namespace in self._with_quota and over_quota(self._api, move) is not None


def over_quota(api: Api, surge: Proposal) -> str | None:
    """Quotas are not watched, so they are read afresh."""
    replacement = surge.replacement()
    quotas = msgspec.convert(api.items(kinds.QUOTA.path(replacement.namespace)), list[ResourceQuota])
    return exceeded_quota(quotas, replacement.spec)
