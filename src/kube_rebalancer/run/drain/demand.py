"""What a drain is asked to do."""

from abc import ABC, abstractmethod

from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.drain.terms import Terms
from kube_rebalancer.planning.reasons import Refusal


class Demand(ABC):
    """It is asked again and again, and may change."""

    nodes: frozenset[str] = frozenset()
    """If they are known from the start."""
    patient = False
    """Whether a budget that refuses is waited for without end."""

    @abstractmethod
    def pods(self, snapshot: Snapshot) -> list[tuple[Pod, Terms]]:
        """Those that have yet to go."""

    def give_up(self, pod: Pod, why: Refusal, *, failed: bool) -> None:  # noqa: B027
        """Hears of a pod that this drain will not move."""
