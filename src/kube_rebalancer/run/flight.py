"""One move in flight: carries it through, or undoes it, and reports how it went."""

import logging
from collections.abc import Callable

from msgspec.structs import asdict

from kube_rebalancer.cluster.api import has_status
from kube_rebalancer.cluster.events import post_event
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.moves.evict import Evict
from kube_rebalancer.moves.move import Move, Site
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.scale_cycle import ScaleCycle
from kube_rebalancer.moves.steering import Steering
from kube_rebalancer.moves.surge import Surge
from kube_rebalancer.planning.plan import describe_move
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.run.result import MoveResult
from kube_rebalancer.scheduler.forecast import Certainty

logger = logging.getLogger(__name__)

_MOVES: dict[Strategy, type[Move]] = {
    Strategy.SURGE: Surge,
    Strategy.EVICT: Evict,
    Strategy.SCALE_CYCLE: ScaleCycle,
}
_SIGNS_OF_A_LOST_NODE = (Outcome.NOT_SCHEDULED, Outcome.NOT_READY, Outcome.WORKLOAD_CHANGED)


class Flight:
    def __init__(self, site: Site, proposal: Proposal, steering: Steering | None) -> None:
        self.proposal = proposal
        self.planned = describe_move(proposal)
        self.launched = site.clock.monotonic()
        self.mispredicted = False
        self.left_behind = False
        """Whether it had to be undone, and could not be."""
        self.ended: MoveEnded | None = None
        """Set once it is known that the move will not count as a success."""
        pod, workload = proposal.candidate.pod, proposal.candidate.mobility.workload.object
        self.move: Move
        if steering and proposal.certainty == Certainty.STEERED:
            self.move = steering.surge(site, pod, workload, self.planned.to)
        else:
            self.move = _MOVES[proposal.strategy](site, pod, workload, self.planned.to)
        self.move.lenient |= proposal.candidate.ailing

    @property
    def workload_key(self) -> str:
        return self.proposal.candidate.mobility.workload.key

    @property
    def bound(self) -> bool:
        return bool(self.move.replacement and self.move.replacement.node)

    def start(self) -> None:
        self._attempt(self.move.start)

    def complete(self) -> MoveResult:
        """Runs in a thread of its own, since nearly all of it is waiting."""
        # After a bad landing that cannot be taken back, the workload must still be whole before we go on.
        if self.bound and not (self.ended and self.move.reversible):
            self._attempt(self.move.finish)
        # A node that goes takes its pods along, and leaves the scheduler other choices than we foresaw.
        if self.ended and self.ended.outcome in _SIGNS_OF_A_LOST_NODE and (why := self.move.node_trouble()):
            self.ended = MoveEnded(Outcome.DESTINATION_LOST, why)
        message = "; ".join(filter(None, (str(self.ended), self._undo()))) if self.ended else ""
        replacement = self.move.replacement
        result = MoveResult(
            **asdict(self.planned),
            outcome=self.ended.outcome if self.ended else Outcome.MOVED,
            landed_on=replacement.node if replacement else "",
            replacement=replacement.name if replacement else "",
            mispredicted=self.mispredicted,
            message=message,
        )
        self._announce(result)
        return result

    def _attempt(self, step: Callable[[], object]) -> None:
        try:
            step()
        except MoveEnded as ended:
            self.ended = self.ended or ended
        except RebalancerError as error:
            self.ended = MoveEnded(
                Outcome.NOT_PERMITTED if has_status(error, 403) else Outcome.API_ERROR, str(error)
            )

    def _undo(self) -> str:
        if self.move.convoy:
            self.move.convoy.break_up()
        try:
            return self.move.undo()
        except RebalancerError as error:
            self.left_behind = True
            return f"not yet undone: {error}"

    def _announce(self, result: MoveResult) -> None:
        logger.log(logging.WARNING if result.outcome.failed else logging.INFO, "%s", result.summary())
        metadata = self.move.workload.metadata
        post_event(
            self.move.site.api,
            self.move.kind,
            name=metadata.name,
            namespace=metadata.namespace,
            uid=metadata.uid,
            reason="Rebalanced" if result.outcome == Outcome.MOVED else f"Rebalance{result.outcome}",
            message=f"{result.summary()} (reason for the move: {result.reason})",
            warning=result.outcome.failed,
        )
