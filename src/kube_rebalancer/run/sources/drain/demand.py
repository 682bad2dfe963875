"""What a drain is asked to do."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.drain.accepted_harm import Ceiling
from kube_rebalancer.planning.drain.terms import Terms
from kube_rebalancer.planning.reasons import Refusal


class Demand(ABC):
    """It is asked again and again, and may change."""

    ceiling: Ceiling
    wait_seconds: float
    """For how many seconds the drain waits, with nothing in flight, for something to change."""
    patient = False
    """Whether a budget, a Job and a terminating pod are waited for without end."""
    cordoned: frozenset[str] = frozenset()
    """The nodes that were cordoned for it. The drain stops if one is uncordoned."""
    wanted_kinds: Sequence[kinds.Kind[ApiObject]] = kinds.PLANNING_KINDS

    @abstractmethod
    def pods(self, snapshot: Snapshot) -> list[tuple[Pod, Terms]]:
        """Those that have yet to go."""

    def give_up(self, pod: Pod, why: Refusal, *, failed: bool) -> None:  # noqa: B027
        """Hears of a pod that this drain will not move as things stand."""
