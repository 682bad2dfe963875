"""What a run asks of a way to send a replacement to a chosen node."""

from abc import ABC, abstractmethod
from typing import ClassVar

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.cluster.permissions import TO_NOMINATE, Permission
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import ReplicaOwner
from kube_rebalancer.model.snapshot import minor_of
from kube_rebalancer.moves.move import MoveContext
from kube_rebalancer.moves.surge import Surge

_FIRST_WITH_GATES = 27
_TESTED = range(31, 35)


class Steering(ABC):
    permissions: ClassVar[tuple[Permission, ...]] = (TO_NOMINATE,)
    """Beyond those of a Surge."""

    @abstractmethod
    def surge(self, context: MoveContext, pod: Pod, workload: ReplicaOwner, aim: str) -> Surge: ...

    def objection(self, api: Api, pod: Pod) -> str | None:
        """Why this pod's replacement cannot be steered, although it can Surge."""
        return None


def check_version(server_version: str) -> str | None:
    """Refuses a Kubernetes on which steering cannot work, and gives a warning if it is untested."""
    minor = minor_of(server_version)
    if minor is not None and minor < _FIRST_WITH_GATES:
        raise RebalancerError(
            f"steering needs the scheduling gates of Kubernetes 1.{_FIRST_WITH_GATES} or later, "
            f"and the server is {server_version}"
        )
    if minor in _TESTED:
        return None
    return (
        f"Steering is tested on Kubernetes 1.{_TESTED[0]} to 1.{_TESTED[-1]}, and the server is "
        f"{server_version}. If its scheduler ignores nominated nodes, a run stops after three moves."
    )
