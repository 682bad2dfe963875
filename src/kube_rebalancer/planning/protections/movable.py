"""The pods that may move at this point of a plan or a run."""

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.planning.protections.candidates import Candidate, Candidates
from kube_rebalancer.planning.reasons import Refusal
from kube_rebalancer.planning.state.cluster_state import ClusterState


class Movable:
    def __init__(self, state: ClusterState, assessed: Candidates | None = None) -> None:
        self.candidates = assessed or Candidates(state.ledger, state.pools, state.spec, state.situation)
        self.settled_pods: set[str] = set()
        """UIDs that are not to be moved (again)."""
        self.settled_workloads: frozenset[str] = frozenset()
        self.closed_pools = set(state.situation.held_pools)
        self.ignore_waiting = False
        self._state = state

    def of(self, pod: Pod) -> Candidate | None:
        if pod.uid in self.settled_pods:
            return None
        candidate = self.candidates.assess(pod)
        if isinstance(candidate, Refusal) or (candidate.waiting and not self.ignore_waiting):
            return None
        if self.settled_workloads and candidate.mobility.workload.key in self.settled_workloads:
            return None
        if self.closed_pools and self._state.pools.of(candidate.source).key in self.closed_pools:
            return None
        return candidate

    def on(self, node: int) -> list[Candidate]:
        return [each for pod in self._state.ledger.pods_on[node].values() if (each := self.of(pod))]
