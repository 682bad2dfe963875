"""Evict: the Eviction API, then wait for the replacement."""

from kube_rebalancer.cluster.api import ApiError, has_status, is_transient
from kube_rebalancer.cluster.patience import retrying
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.moves.move import BUDGET_LAG_SECONDS, Move, is_refusal
from kube_rebalancer.moves.outcome import MoveEnded, Outcome


class Evict(Move):
    def start(self) -> Pod:
        self.evict_if_whole(dry_run=False)
        self.await_creation()
        return self.await_binding()

    def undo(self) -> str:
        return ""

    def evict_if_whole(self, *, dry_run: bool) -> None:
        sent = False

        def attempt() -> None:
            nonlocal sent
            if sent and not dry_run and self.is_gone():
                return  # The answer was lost, not the eviction.
            self.watch_for_trouble()
            self.require_whole()
            self.require_fit_node()
            sent, self.begun = True, not dry_run
            try:
                self.evict(dry_run=dry_run)
            except ApiError as error:
                self.begun &= error.status >= 500  # Anything else is a clear no.
                raise

        try:
            retrying(
                self.site.clock,
                lambda error: is_transient(error) or has_status(error, 404, 409, 429),
                BUDGET_LAG_SECONDS,
            )(attempt)
        except ApiError as error:
            if is_refusal(error):
                raise MoveEnded(Outcome.DEFERRED, error.message) from None
            raise
