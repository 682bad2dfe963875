"""No pod is older than `maxPodAge`, or keeps restarting while a sibling does not."""

from collections import Counter
from collections.abc import Iterator

import numpy as np

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import RecycleSpec
from kube_rebalancer.model.values.words import a_few
from kube_rebalancer.planning.goals.goal import Effect, Goal, Project
from kube_rebalancer.planning.output.findings import Findings
from kube_rebalancer.planning.protections.candidates import Candidate, Movable
from kube_rebalancer.planning.reasons import Purpose
from kube_rebalancer.planning.state.cluster_state import ClusterState
from kube_rebalancer.scheduler.arrays import Ints


class Recycle(Goal):
    purpose = Purpose.RECYCLING
    objection = None
    in_place = True

    def __init__(self, state: ClusterState) -> None:
        super().__init__(state)
        limits = state.spec.recycle
        self._born_by = state.situation.now - limits.max_pod_age if limits.max_pod_age else None
        self._most_restarts = limits.max_restarts

    @classmethod
    def is_on(cls, state: ClusterState) -> bool:
        return state.spec.recycle != RecycleSpec()

    def effect(self, candidate: Candidate, at: Ints, tolerance: float) -> Effect:
        return np.full(len(at), -1) if self.is_in_focus and self._is_due(candidate) else None

    def projects(self, movable: Movable) -> Iterator[Project]:
        """The ailing first, and then the oldest. Workloads take turns, so that their moves can overlap."""
        suspects = [
            pod for pod in self.state.ledger.pods.values() if self._is_old(pod) or self._restarts(pod)
        ]
        due = [each for pod in suspects if pod.active and (each := movable.of(pod)) and self._is_due(each)]
        due.sort(key=lambda each: (not each.ailing, str(each.pod.created), each.pod.key))
        seen, turns = Counter[str](), {}
        for each in due:
            turns[each.pod.uid] = seen[each.mobility.workload.key]
            seen[each.mobility.workload.key] += 1
        for each in sorted(due, key=lambda each: turns[each.pod.uid]):
            pod = self.state.ledger.pods_on[each.source].get(each.pod.uid)
            if candidate := pod and movable.of(pod):
                yield Project(each.source, [candidate])

    def report(self, findings: Findings, movable: Movable) -> None:
        restarting = (
            movable.candidates.assess(pod) for pod in self.state.ledger.pods.values() if self._restarts(pod)
        )
        alike = sorted(
            {
                f"{each.pod.namespace}/{each.mobility.workload.name}"
                for each in restarting
                if isinstance(each, Candidate) and not each.ailing
            }
        )
        if alike:
            findings.notes.append(
                f"No replica of {a_few(alike)} is well, so a new one would restart too; none is recycled."
            )

    def _is_due(self, candidate: Candidate) -> bool:
        return candidate.ailing or self._is_old(candidate.pod)

    def _is_old(self, pod: Pod) -> bool:
        return bool(self._born_by and pod.created and pod.created < self._born_by)

    def _restarts(self, pod: Pod) -> bool:
        return bool(self._most_restarts and pod.restarts >= self._most_restarts and pod.active)
