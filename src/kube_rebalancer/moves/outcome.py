"""How a move ends. The names are public; docs/policy.md lists them."""

from enum import StrEnum


class Outcome(StrEnum):
    MOVED = "Moved"
    EVICTED = "Evicted"
    DEFERRED = "Deferred"
    WORKLOAD_CHANGED = "WorkloadChanged"
    INTERRUPTED = "Interrupted"
    MISSED = "Missed"
    DESTINATION_LOST = "DestinationLost"
    BAD_LANDING = "BadLanding"
    NOT_SCHEDULED = "NotScheduled"
    NOT_READY = "NotReady"
    WRONG_POD = "WrongPod"
    NOT_PERMITTED = "NotPermitted"
    API_ERROR = "ApiError"

    @property
    def failed(self) -> bool:
        return self not in (self.MOVED, self.EVICTED, self.INTERRUPTED, self.MISSED) and not self.overtaken

    @property
    def overtaken(self) -> bool:
        """Whether the cluster changed under the move."""
        return self in (self.DEFERRED, self.WORKLOAD_CHANGED, self.DESTINATION_LOST)


class MoveEnded(Exception):
    """The move cannot go on. Whoever catches this undoes it."""

    def __init__(self, outcome: Outcome, message: str) -> None:
        super().__init__(message)
        self.outcome = outcome
