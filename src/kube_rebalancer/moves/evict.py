"""Evict: the Eviction API, then wait for the replacement."""

from kube_rebalancer.cluster.client.api import ApiError, has_status, is_transient
from kube_rebalancer.cluster.client.retry import retrying
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.moves.move import BUDGET_LAG_SECONDS, Move, is_refusal
from kube_rebalancer.moves.outcome import MoveEnded, Outcome


class Evict(Move):
    _has_asked = False

    def start(self) -> Pod:
        self.stop_within_budget()
        self.await_creation()
        return self.await_binding()

    def undo(self) -> str:
        return ""

    def remove(self) -> None:
        self.begun = self._has_asked = True
        try:
            super().remove()
        except ApiError as error:
            self.begun = error.status >= 500  # Anything else is a clear no.
            raise

    def stop_within_budget(self) -> None:
        def attempt() -> None:
            if not (self._has_asked and self.is_gone()):  # Then the answer was lost, not the eviction.
                self.stop_old_pod()

        try:
            retrying(
                self.context.clock,
                lambda error: is_transient(error) or has_status(error, 404, 409, 429),
                BUDGET_LAG_SECONDS,
            )(attempt)
        except ApiError as error:
            if is_refusal(error):
                raise MoveEnded(Outcome.DEFERRED, error.message) from None
            raise
