"""Surges that end together: no old pod goes until every replacement serves."""

from kube_rebalancer.moves.outcome import MoveEnded, Outcome


class AffinityGroup:
    def __init__(self, pods: tuple[str, ...]) -> None:
        self.pods = pods
        self.launched = 0
        self._arrived: set[str] = set()
        self._is_broken = False

    def has_arrived(self, uid: str) -> bool:
        """Notes that this pod's replacement serves, and says whether all do."""
        self._arrived.add(uid)
        self.check()
        return len(self._arrived) == len(self.pods)

    def break_up(self) -> None:
        """Once all have arrived, the others had better go on."""
        self._is_broken = len(self._arrived) < len(self.pods)

    def check(self) -> None:
        if self._is_broken:
            raise MoveEnded(Outcome.DEFERRED, "a pod that it is tied to could not move")
