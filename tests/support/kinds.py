"""A kind of workload that the product does not have, to show what adding one takes."""

from kube_rebalancer.model import kinds
from kube_rebalancer.workloads import catalog
from kube_rebalancer.workloads.workload import Workload


class BareReplicaSet(Workload):
    api = pod_owner = kinds.REPLICA_SET

    @classmethod
    def accepts(cls, found):
        return found.metadata.controller is None

    @property
    def unsettled(self):
        return self.shortage  # It has no rollouts.


def register(monkeypatch, kind):
    monkeypatch.setattr(catalog, "KINDS", (*catalog.KINDS, kind))
