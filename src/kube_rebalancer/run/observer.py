"""How the caller follows a run, and stops it."""

from kube_rebalancer.planning.output.plan import PlannedMove
from kube_rebalancer.run.result import MoveResult, Stop


class Observer:
    """Called from the run's own thread."""

    def should_stop(self) -> Stop | None:
        """Asked before each move. Moves in flight then finish, and no more start."""
        return None

    def gives_way_to(self) -> str | None:
        """What is more urgent than the run. Moves in flight then get a little time, and are cut short."""
        return None

    def move_started(self, move: PlannedMove) -> None:
        pass

    def move_ended(self, result: MoveResult) -> None:
        pass

    def planned(self, seconds: float) -> None:
        pass

    def waiting(self, waits: list[str], news: list[str]) -> None:
        """What is slow or out of reach, each as a sentence. Called when that changes, also to nothing."""
