"""The pods that may bear the mark of a move. Annotations cannot be selected, so this spares a search."""

import threading

from kube_rebalancer.clock import Clock

# A write whose answer was lost may still be stored, until its timeout.
_MAY_STILL_LAND_SECONDS = 15


class MarkedPodIndex:
    """Only the holder of the Lease marks pods. So after one search, it knows of every mark."""

    def __init__(self, clock: Clock) -> None:
        self.complete = False
        """Whether all pods have been searched since the Lease was gained."""
        self._clock = clock
        self._noted: dict[str, float] = {}
        self._lock = threading.Lock()

    @property
    def paths(self) -> list[str]:
        with self._lock:
            return list(self._noted)

    def note(self, *paths: str) -> None:
        """Before the write that marks them."""
        with self._lock:
            self._noted |= dict.fromkeys(paths, self._clock.monotonic())

    def clear(self, path: str, *, read_at: float) -> None:
        """For a pod that was found gone or unmarked."""
        with self._lock:
            if read_at - self._noted.get(path, read_at) > _MAY_STILL_LAND_SECONDS:
                del self._noted[path]
