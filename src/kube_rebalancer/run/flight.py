"""One move in flight: carries it through, or undoes it, and reports how it went."""

import logging
import threading
from collections.abc import Callable
from concurrent.futures import Future

from msgspec.structs import asdict

from kube_rebalancer.cluster.client.api import has_status
from kube_rebalancer.cluster.events import post_event
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.moves.evict import Evict
from kube_rebalancer.moves.move import Move, MoveContext
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.scale_cycle import ScaleCycle
from kube_rebalancer.moves.steering.method import Steering
from kube_rebalancer.moves.surge import Surge
from kube_rebalancer.planning.output.plan import describe_move
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.run.result import MoveResult
from kube_rebalancer.scheduler.landing import Certainty
from kube_rebalancer.workloads.workload import Stray

logger = logging.getLogger(__name__)

_MOVES: dict[Strategy, type[Move]] = {
    Strategy.SURGE: Surge,
    Strategy.EVICT: Evict,
    Strategy.SCALE_CYCLE: ScaleCycle,
}
_SIGNS_OF_A_LOST_NODE = (Outcome.NOT_SCHEDULED, Outcome.NOT_READY, Outcome.WORKLOAD_CHANGED)


def move_for(context: MoveContext, proposal: Proposal, steering: Steering | None) -> Move:
    candidate = proposal.candidate
    givens = context, candidate.pod, candidate.mobility.workload.object, proposal.to
    steered = steering.surge(*givens) if steering and proposal.certainty == Certainty.STEERED else None
    move = steered or _MOVES[proposal.strategy](*givens)
    move.awaits_node = proposal.certainty == Certainty.NEW_NODE
    move.lenient |= candidate.ailing
    return move


class Flight:
    """It has two legs, each in a thread, since they mostly wait. Between them its landing is judged."""

    def __init__(self, proposal: Proposal, move: Move, *, tentative: bool = False) -> None:
        self.proposal = proposal
        self.planned = describe_move(proposal)
        self.move = move
        self.tentative = tentative
        """Whether it will be tried again if it cannot begin, and so counts as a move only once it has."""
        self.launched = move.context.clock.monotonic()
        self.announced = self.judged = False
        self.as_predicted: bool | None = None
        """Of its landing, if that says anything about the prediction."""
        self.left_behind = False
        """Whether it had to be undone, and could not be."""
        self.ended: MoveEnded | None = None
        """Set once it is known that the move will not count as a success."""
        self._leg: Future[MoveResult | None] = Future()

    @property
    def workload_key(self) -> str:
        return self.proposal.candidate.mobility.workload.key

    @property
    def bound(self) -> bool:
        return bool(self.move.replacement and self.move.replacement.node)

    @property
    def is_idle(self) -> bool:
        return self._leg.done()

    @property
    def is_void(self) -> bool:
        harmless = self.ended and not (self.ended.outcome.failed or self.move.begun or self.announced)
        return bool(self.tentative and harmless)

    def launch(self) -> None:
        self._fly(lambda: self._attempt(self.move.start))

    def go_on(self) -> None:
        self.judged = True
        self._fly(self._complete)

    def take_result(self) -> MoveResult | None:
        """Of one that is idle. None after its first leg."""
        return self._leg.result()

    def _fly(self, leg: Callable[[], MoveResult | None]) -> None:
        future = self._leg = Future()

        def fly() -> None:
            try:
                future.set_result(leg())
            except BaseException as error:
                future.set_exception(error)
            self.move.context.feed.wake()

        threading.Thread(target=fly, name="move").start()

    def _complete(self) -> MoveResult:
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
            mispredicted=self.as_predicted is False,
            message=message,
        )
        if not self.is_void:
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
        if self.move.affinity_group:
            self.move.affinity_group.break_up()
        try:
            undone = self.move.undo()
            if self.move.begun:
                self.move.remove_failed_replacements()
            return undone
        except RebalancerError as error:
            self.left_behind = True
            return f"not yet undone: {error}"

    def _announce(self, result: MoveResult) -> None:
        logger.log(logging.WARNING if result.outcome.failed else logging.INFO, "%s", result.summary())
        if isinstance(self.proposal.candidate.mobility.workload, Stray):
            return
        metadata = self.move.workload.metadata
        post_event(
            self.move.context.api,
            self.move.kind,
            name=metadata.name,
            namespace=metadata.namespace,
            uid=metadata.uid,
            reason="Rebalanced" if result.outcome == Outcome.MOVED else f"Rebalance{result.outcome}",
            message=f"{result.summary()} (reason for the move: {result.reason})",
            warning=result.outcome.failed,
        )
