"""A plan that someone has reviewed, and what has become of each of its moves."""

from collections.abc import Sequence

from kube_rebalancer.planning.output.plan import PlannedMove, Skipped, describe_dropped, plan_id
from kube_rebalancer.planning.reasons import Reason, Refusal

_NOT_REACHED = Refusal(Reason.NOT_REACHED, "the run ended before its turn")


class Agenda:
    """It outlives a snapshot, so that no move is made twice when the cluster is read again."""

    def __init__(self, moves: Sequence[PlannedMove]) -> None:
        self.id = plan_id(moves)
        self.moves = {move.uid: move for move in moves}
        self.booked: set[str] = set()
        self.refusals: dict[str, Refusal] = {}
        """By UID, as of the last look."""
        self._steps: list[list[PlannedMove]] = []
        for move in moves:
            if move.same_step and self._steps:
                self._steps[-1].append(move)
            else:
                self._steps.append([move])

    def open_steps(self) -> list[list[PlannedMove]]:
        remainders = ([move for move in step if move.uid not in self.booked] for step in self._steps)
        return [step for step in remainders if step]

    def skipped(self, started: set[str]) -> list[Skipped]:
        return [
            describe_dropped(move, self.refusals.get(uid, _NOT_REACHED))
            for uid, move in self.moves.items()
            if uid not in started
        ]
