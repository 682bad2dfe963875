"""All that the executor asks of whatever supplies its moves."""

from abc import ABC, abstractmethod

from kube_rebalancer.cluster.watch.feed import Feed
from kube_rebalancer.run.flight import Flight
from kube_rebalancer.run.result import MoveResult, Stop


class Source(ABC):
    """It decides, and never waits or writes. It is called from the executor's thread alone."""

    feed: Feed
    outdated = False
    """Whether the cluster must be read again. That waits for the moves in flight, and no more start."""
    waits: tuple[str, ...] = ()
    """What keeps it from starting a move, each as a sentence."""

    @abstractmethod
    def read_cluster(self) -> None: ...

    @abstractmethod
    def catch_up(self) -> Stop | None:
        """Enters what the feed has shown since the last call. Says if that ends the run."""

    @abstractmethod
    def next_move(self) -> Flight | Stop | None:
        """One that may start now, within what was accepted. None asks to be called again."""

    @abstractmethod
    def accepts(self, flight: Flight) -> bool:
        """Whether the move is still worth finishing, now that its replacement has landed."""

    @abstractmethod
    def note_start(self, flight: Flight) -> None: ...

    @abstractmethod
    def note_landing(self, flight: Flight) -> None:
        """Its replacement is bound and judged, or it has ended before that."""

    @abstractmethod
    def note_result(self, flight: Flight, result: MoveResult) -> None: ...

    def close(self) -> None:
        if hasattr(self, "feed"):
            self.feed.close()

    def wind_down(self) -> None:  # noqa: B027
        """Hears that no further move will start for now."""
