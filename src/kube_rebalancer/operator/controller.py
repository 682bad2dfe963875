"""The one loop that acts: it takes the Lease, recovers, and tends each policy in turn."""

import logging
import math
import threading
from contextlib import suppress

from kube_rebalancer.cluster.client.api import has_status, is_transient
from kube_rebalancer.cluster.lease.lease import Lease, LeaseLost
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.operator.guard.drains import Drains
from kube_rebalancer.operator.memory import return_free_memory
from kube_rebalancer.operator.policy.reconciler import PolicyReconciler
from kube_rebalancer.operator.server.webhook import label_leader
from kube_rebalancer.operator.services import Services
from kube_rebalancer.run.executor import clean_up

logger = logging.getLogger(__name__)

_TICK_SECONDS = 1
# A watch that has just opened again has yet to tell what it missed, such as a cordon.
_CATCH_UP_SECONDS = 1
_SWEEP_SECONDS = 5
# A pod that the webhook gated may be stored as late as the API server's own timeout allows.
_GATES_MAY_APPEAR_FOR_SECONDS = 90
_TASK = "the controller"


class Controller:
    def __init__(self, lease: Lease, services: Services) -> None:
        self._lease = lease
        self._services = services
        self._clock = services.api.clock
        self._reconcilers: dict[str, PolicyReconciler] = {}
        self._drains = Drains(
            services, lambda: {each.name: each.status for each in self._reconcilers.values()}
        )
        services.urgent = self._urgent
        services.guard.on_demand = services.policies.on_change = self.wake
        self._wake = threading.Event()
        self._seen_policies: list[Json] | None = None
        self._needs_recovery = True
        self._labelled = self._was_in_trouble = self._has_garbage = False
        self._last_error = ""
        self._caught_up_at = -math.inf
        self._swept = self._clock.monotonic()

    def wake(self) -> None:
        self._wake.set()

    def health_changed(self) -> None:
        """From any thread."""
        self._was_in_trouble = True
        for reconciler in list(self._reconcilers.values()):
            reconciler.health_changed()
        self.wake()

    def write_owed_statuses(self) -> None:
        """From any thread."""
        for reconciler in list(self._reconcilers.values()):
            reconciler.status.write_if_owed()

    def run(self) -> None:
        try:
            while not self._services.interrupt.is_set():
                self._wake.clear()
                try:
                    self._tick()
                    self._services.health.succeeded(_TASK)
                    self._last_error = ""
                except RebalancerError as error:
                    self._note_failure(error)
                    self._clock.wait(self._services.interrupt, _TICK_SECONDS)
                self._clock.wait(self._wake, _TICK_SECONDS)
        finally:
            self._step_down()

    def _note_failure(self, error: RebalancerError) -> None:
        if str(error) != self._last_error:
            logger.log(logging.WARNING if isinstance(error, LeaseLost) else logging.ERROR, "%s", error)
        self._last_error = str(error)
        if has_status(error, 401, 403) or is_transient(error):
            self._services.health.failed(_TASK, str(error))
        else:
            self._services.health.succeeded(_TASK)

    def _tick(self) -> None:
        in_trouble = self._services.health.trouble is not None
        if in_trouble:
            self._was_in_trouble = True
        elif self._was_in_trouble:
            self._catch_up()
        if self._lease.held and self._lease.requested and not self._drains.guard_needs_a_turn:
            self._stand_aside()
        if not self._lease.held and not self._take_over():
            self._guard_from_the_side()
            return
        if self._services.guard.serving and not self._labelled:
            label_leader(self._lease.api, leading=True)
            self._labelled = True
        self._sweep()
        self._update_reconcilers()
        may_act = not in_trouble and self._clock.monotonic() >= self._caught_up_at
        for event, node in self._services.nodes.take_events():
            for reconciler in self._reconcilers.values():
                reconciler.note(event, node)
        if may_act and self._tend_drains():
            self._has_garbage = True
            self.wake()
            return
        for uid, reconciler in list(self._reconcilers.items()):
            if not self._services.interrupt.is_set() and reconciler.tend(may_act=may_act):
                # To the back of the queue, so that a busy policy cannot starve the others.
                others = {key: each for key, each in self._reconcilers.items() if key != uid}
                self._reconcilers = {**others, uid: reconciler}
                for other in others.values():
                    other.look_again(after=reconciler)
                self._needs_recovery |= bool(reconciler.error)
                self._has_garbage = True
                self.wake()
                return
        # A collection pauses every thread, so it waits while the guard has evictions to answer.
        if self._has_garbage and not self._services.guard.holds.wanted():
            self._has_garbage = False
            return_free_memory()

    def _stand_aside(self) -> None:
        """We keep the leader's label, so that evictions still come here."""
        logger.info("Standing aside for a drain from the command line.")
        self._services.guard.stay_armed()
        with suppress(RebalancerError):  # The command does the same.
            clean_up(self._lease.api.impatient())
        self._lease.release()

    def _guard_from_the_side(self) -> None:
        """Holding an eviction writes nothing. For the Surge, we ask to have the Lease back."""
        lease, guard = self._lease, self._services.guard
        if guard.is_in_charge and (lease.holder.startswith("drain") or not lease.holder):
            guard.stay_armed()
            if self._drains.guard_needs_a_turn:
                lease.ask()

    def _tend_drains(self) -> bool:
        try:
            return self._drains.tend()
        except RebalancerError:
            self._needs_recovery = True
            raise

    def _urgent(self) -> str | None:
        return "a drain has begun" if self._lease.requested or self._drains.are_pressing else None

    def _catch_up(self) -> None:
        """With access back, nothing waits out a delay that the want of it has caused."""
        self._was_in_trouble, self._needs_recovery = False, True
        self._caught_up_at = self._clock.monotonic() + _CATCH_UP_SECONDS
        for reconciler in self._reconcilers.values():
            reconciler.retry_soon()

    def _take_over(self) -> bool:
        self._retire(set(self._reconcilers))
        for _ in self._services.nodes.take_events():
            pass  # Gaining the Lease makes a run due anyway.
        leading = self._lease.try_acquire()
        if leading:
            logger.info("Leading, as %s.", self._lease.identity)
            self._needs_recovery, self._seen_policies = True, None
            self._labelled, self._swept = False, 0
        return leading

    def _sweep(self) -> None:
        now, webhook_steering = self._clock.monotonic(), self._services.webhook_steering
        last_claim = webhook_steering.last_claim if webhook_steering else None
        gates_possible = last_claim is not None and now - last_claim < _GATES_MAY_APPEAR_FOR_SECONDS
        if (self._needs_recovery or gates_possible) and now - self._swept > _SWEEP_SECONDS:
            self._swept = now
            try:
                clean_up(self._lease.api)
                self._needs_recovery = False
            except RebalancerError as error:  # Each run tries again first, and reports it in the status.
                logger.error("%s", error)

    def _update_reconcilers(self) -> None:
        stored = self._services.policies.stored
        if stored is None or stored is self._seen_policies:
            return
        current = {each["metadata"]["uid"]: each for each in stored}
        self._retire(self._reconcilers.keys() - current.keys())
        for uid, policy in current.items():
            if uid not in self._reconcilers:
                # Afresh: a status from just before our predecessor's last write would repeat its work.
                latest = self._lease.api.find(kinds.POLICY.path(name=policy["metadata"]["name"]))
                if not latest or latest["metadata"]["uid"] != uid:
                    continue
                self._reconcilers[uid] = PolicyReconciler(self._services, latest)
            self._reconcilers[uid].update(policy, stored)
        self._seen_policies = stored

    def _retire(self, uids: set[str]) -> None:
        for uid in uids:
            self._reconcilers.pop(uid).retire()

    def _step_down(self) -> None:
        for reconciler in self._reconcilers.values() if self._lease.held else ():
            reconciler.stop()
        if self._lease.held and self._services.guard.serving:
            with suppress(RebalancerError):  # Our successor does the same.
                clean_up(self._lease.api.impatient())
                label_leader(self._lease.api.impatient(), leading=False)
        self._lease.release()
