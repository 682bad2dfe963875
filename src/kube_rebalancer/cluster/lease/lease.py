"""The one Lease that every writer holds, so that two never act at once."""

import logging
import math
import secrets
import socket
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from kube_rebalancer.cluster.client.api import Api, ApiError, Unreachable, is_transient
from kube_rebalancer.cluster.client.retry import poll_until, retrying
from kube_rebalancer.cluster.lease import location
from kube_rebalancer.cluster.lease.other_leases import OtherLeases
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds

logger = logging.getLogger(__name__)

DURATION = 15
# Writes stop here. With their own timeout they have ended before anyone may take over.
_TRUSTED_FOR = 9
_RENEW_EVERY = 2
# Early enough that the trouble can still be written down.
_OVERDUE_AFTER = 6
_REQUEST_STANDS_FOR = 6


class LeaseLost(RebalancerError):
    pass


class LeaseHeld(RebalancerError):
    pass


class Lease:
    def __init__(self, api: Api, role: str, *, move_to: str = "", name: str = names.LEASE_NAME) -> None:
        """It is taken where the cluster has it. With `move_to`, it is brought there once it is free."""
        self.namespace = move_to or location.state_namespace(api)
        self.identity = f"{role}@{socket.gethostname()}/{secrets.token_hex(3)}"
        self.holder = ""
        self.api = api.guarded(self.check)
        """The only way to write anything else to the cluster."""
        self.api.state_home = self.namespace
        self._api = api.impatient(timeout=3)
        self._path = kinds.LEASE.path(self.namespace, name)
        self._name = name
        self._title = f"the Lease {self.namespace}/{name}"
        self._others = OtherLeases(self._api, self.namespace, self._is_free, may_retire=bool(move_to))
        self._clock = api.clock
        self.held = False
        self._renewed, self._renewed_on_the_wall = 0.0, api.clock.now()
        self._last_error = ""
        self._seen: dict[str, tuple[Json, float]] = {}
        self._request: tuple[str, float] = ("", 0.0)
        self._writing = threading.Lock()
        self._released = threading.Event()

    @property
    def trusted(self) -> bool:
        """Whether it is certain that nobody else holds it."""
        return self.held and self._age <= _TRUSTED_FOR

    @property
    def failure(self) -> str | None:
        """Why renewals are overdue, if they are."""
        if self.held and self._age > _OVERDUE_AFTER:
            return f"{self._title} could not be renewed: {self._last_error or 'no answer'}"
        return None

    @property
    def requested(self) -> bool:
        """Whether another process keeps asking for it. It is then left to that one."""
        request, seen = self._request
        fresh = self._clock.monotonic() - seen < _REQUEST_STANDS_FOR
        return bool(request) and fresh and not request.startswith(self.identity)

    @property
    def is_requested_by_operator(self) -> bool:
        return self.requested and self._request[0].startswith("operator")

    @property
    def _age(self) -> float:
        """Of the last renewal. A monotonic clock stops while a laptop sleeps; a wall clock may be set."""
        on_the_wall = self._clock.now() - self._renewed_on_the_wall
        return max(self._clock.monotonic() - self._renewed, on_the_wall.total_seconds())

    def check(self) -> None:
        if not self.held:
            raise LeaseLost(f"{self._title} was lost to {self.holder or 'another process'}")
        if not self.trusted:
            # Not final: if a renewal succeeds after all, nobody else has acted in between.
            raise Unreachable(self.failure or f"{self._title} could not be renewed")

    def try_acquire(self) -> bool:
        if not self._claim():
            return False
        self.api.marked_pods.complete = False  # Others may have held it meanwhile.
        self._released.set()
        self._released = threading.Event()
        threading.Thread(target=self._renew, args=(self._released,), name="lease", daemon=True).start()
        return True

    @contextmanager
    def briefly(
        self, keep_asking: Callable[[], bool] | None = None, *, after_anyone: bool = False
    ) -> Iterator[Api]:
        """For one command. It outwaits a holder that has died, and gives way to one that still renews.

        With `keep_asking`, an operator that holds it is asked to stand aside, for as long as that says so.
        `after_anyone` waits as long for another command, as suits one that has begun and paused.
        """
        sightings: list[tuple[Json, float] | None] = []

        def settled() -> bool:
            if retrying(self._clock, is_transient, DURATION)(self.try_acquire):
                return True
            if keep_asking and self.holder.startswith("operator"):
                self.ask()
                return not keep_asking()
            if keep_asking and (after_anyone or (self.requested and not self.holder)):
                return not keep_asking()
            sightings.append(self._seen.get(self.namespace))
            return sightings[0] != sightings[-1]

        poll_until(self._clock, settled, math.inf if keep_asking else 4 * DURATION)
        if not self.held:
            runs_itself = self.holder.startswith("operator") and not keep_asking
            advice = f"; to start a run, annotate the policy with {names.RUN}" * runs_itself
            raise LeaseHeld(f"{self._title} is held by {self.holder}{advice}")
        try:
            yield self.api
        finally:
            self.release()

    def release(self) -> None:
        self._released.set()
        with self._writing, suppress(RebalancerError):  # Failing that, it expires.
            self.held = False
            retrying(self._clock, is_transient, _RENEW_EVERY)(self._vacate)

    def ask(self) -> None:
        """Each request differs from the last, so that the others can tell that we are still here."""
        with suppress(RebalancerError):
            current = self._api.get(self._path)
            annotations = current["metadata"].setdefault("annotations", {})
            annotations[names.LEASE_REQUEST] = f"{self.identity} {int(self._clock.monotonic())}"
            self._api.write("PUT", self._path, current)

    def _vacate(self, *, retiring: bool = False) -> None:
        current = self._api.find(self._path)
        if current and current["spec"].get("holderIdentity") == self.identity:
            vacant = {**current, "spec": {**current["spec"], "holderIdentity": ""}}
            self._api.write("PUT", self._path, location.retired(current) if retiring else vacant)

    def _renew(self, released: threading.Event) -> None:
        while not self._clock.wait(released, _RENEW_EVERY) and self.held:
            try:
                self._claim(renewing=True)
            except RebalancerError as error:
                if str(error) != self._last_error:
                    logger.warning("Could not renew %s: %s", self._title, error)
                self._last_error = str(error)

    def _claim(self, *, renewing: bool = False) -> bool:
        with self._writing:
            if renewing and not self.held:
                return False
            started, on_the_wall = self._clock.monotonic(), self._clock.now()
            current = self._api.find(self._path)
            spec = current.get("spec", {}) if current else {}
            self.holder = spec.get("holderIdentity", "")
            self._note_request(current)
            free = (current and location.is_retired(current)) or self._is_free(self.namespace, spec)
            if self.holder != self.identity and (renewing or not free or self.requested):
                self.held = False
                return False
            # Only the Lease for moves can be in another namespace as well.
            has_rivals = not renewing and self._name == names.LEASE_NAME
            if has_rivals and (rival := self._others.in_the_way()):
                self.holder, self.held = location.holder_of(rival), False
                return False
            try:
                self._store(current, spec)
                if has_rivals and not self._stand_alone(current, started):
                    return False
            except ApiError as error:
                if error.status == 409:
                    return False
                raise
            self._renewed, self._renewed_on_the_wall, self._last_error = started, on_the_wall, ""
            self.holder, self.held = self.identity, True
            return True

    def _stand_alone(self, before: Json | None, claimed_at: float) -> bool:
        """Failing that, our claim is withdrawn, so that it leaves no second Lease in use."""

        def check_claim() -> None:
            if self._clock.monotonic() - claimed_at > _TRUSTED_FOR:
                raise Unreachable(f"{self._title} took too long to gain")

        alone = False
        try:
            alone = self._others.retire_all(self._api.guarded(check_claim))
        finally:
            if not alone:
                with suppress(RebalancerError):
                    self._vacate(retiring=before is None or location.is_retired(before))
        return alone

    def _note_request(self, current: Json | None) -> None:
        """And takes it off the record that is about to be stored: whoever still wants it asks again."""
        request = current["metadata"].get("annotations", {}).pop(names.LEASE_REQUEST, "") if current else ""
        if request and request != self._request[0]:
            self._request = request, self._clock.monotonic()

    def _is_free(self, namespace: str, spec: Json) -> bool:
        """Expiry goes by our own clock, from when we saw the record change: clocks may disagree."""
        now = self._clock.monotonic()
        if namespace not in self._seen or spec != self._seen[namespace][0]:
            self._seen[namespace] = spec, now
        expired: bool = now - self._seen[namespace][1] > spec.get("leaseDurationSeconds", DURATION)
        return expired or not spec.get("holderIdentity")

    def _store(self, current: Json | None, spec: Json) -> None:
        now = self._clock.now().strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        spec = {**spec, "holderIdentity": self.identity, "leaseDurationSeconds": DURATION, "renewTime": now}
        if self.holder != self.identity:
            spec |= {"acquireTime": now, "leaseTransitions": spec.get("leaseTransitions", -1) + 1}
        if current:
            self._api.write("PUT", self._path, {**current, "spec": spec})
        else:
            body = {"metadata": {"name": self._name}, "spec": spec}
            self._api.write("POST", kinds.LEASE.path(self.namespace), body)
