"""The credentials in use, renewed before they expire and when the cluster rejects them."""

import logging
import math
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import suppress
from typing import NamedTuple

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.auth.access import Access
from kube_rebalancer.cluster.auth.exec_plugin import Credential, PluginFailed
from kube_rebalancer.cluster.auth.login import Login
from kube_rebalancer.model.errors import RebalancerError

logger = logging.getLogger(__name__)

# An exec plugin may be slow, or ask the user to log in.
_LEAST_SECONDS_BETWEEN_READS = 1
_GRACE_SECONDS = 5
# Twice a plugin's timeout.
_RENEW_AHEAD_SECONDS = 120


class _Rejection(NamedTuple):
    since: float
    error: RebalancerError


class Credentials:
    """Shared by every thread, so that one renewal and one grace period serve them all.

    A renewal has a thread of its own, and only those who have no valid credential wait for it.
    """

    def __init__(self, access: Access, clock: Clock, read_again: Callable[[], Access] | None) -> None:
        self.login = Login.of(access, Credential())
        """The latest, valid or not. A request takes `current`."""
        self._clock = clock
        self.read_again = read_again
        self._lock = threading.Lock()
        self._renewal: Future[None] | None = None
        self._renewed_at = self._read_at = -math.inf
        # By the wall clock, which also runs while a laptop sleeps.
        self._renew_from = self._expiry = -math.inf if access.plugin else math.inf
        self._ever_accepted = False
        self._rejection: _Rejection | None = None

    def current(self, seconds: float) -> Login:
        """Waits that long for the plugin if it must, or at first for as long as the plugin may take."""
        with self._lock:
            if self.login.outdated:
                with suppress(RebalancerError):  # The file may be half written.
                    self.login = Login.of(self.login.access, self.login.credential)
            now = self._clock.now().timestamp()
            expired, first = now >= self._expiry, self._expiry == -math.inf
            if now >= self._renew_from and self._may_start(self._renewed_at):
                self._start_renewal(needed=expired, rejected=False)
            renewal = self._renewal
        if expired and renewal:
            self._await(renewal, None if first else seconds)
        return self.login

    def note_answer(self, status: int) -> None:
        if status != 401 and status < 500:
            with self._lock:
                self._ever_accepted, self._rejection = True, None

    def note_rejected(self, login: Login, error: RebalancerError, seconds: float) -> bool:
        """Whether there is a newer login to try. Waits that long for a plugin."""
        with self._lock:
            if login is not self.login:
                return True
            renewable = login.access.plugin or (self.read_again and self._ever_accepted)
            if renewable and self._may_start(self._read_at):
                self._start_renewal(needed=True, rejected=True)
            renewal = self._renewal if self._is_renewing else None
            # The grace begins when the first renewal ends, so that a slow plugin cannot use it up.
            since = math.inf if renewal else self._clock.monotonic()
            self._rejection = self._rejection or _Rejection(since, error)
        if renewal:
            self._await(renewal, seconds)
        return login is not self.login

    @property
    def may_recover(self) -> bool:
        """A token that is being rotated can be rejected for a moment before its successor is on disk."""
        return self._ever_accepted and self.loss is None

    @property
    def loss(self) -> RebalancerError | None:
        rejection = self._rejection
        lost = rejection and self._clock.monotonic() - rejection.since > _GRACE_SECONDS
        return rejection.error if rejection and lost else None

    @property
    def _is_renewing(self) -> bool:
        return self._renewal is not None and not self._renewal.done()

    def _may_start(self, last: float) -> bool:
        return not self._is_renewing and self._clock.monotonic() - last >= _LEAST_SECONDS_BETWEEN_READS

    def _await(self, renewal: Future[None], seconds: float | None) -> None:
        plugin = self.login.access.plugin
        if not wait([renewal], seconds).done:
            raise PluginFailed(f"{plugin.title if plugin else 'the kubeconfig'} has not answered yet")
        if failure := renewal.exception():
            raise PluginFailed(str(failure))

    def _start_renewal(self, *, needed: bool, rejected: bool) -> None:
        renewal = self._renewal = Future[None]()
        # Not an executor's thread, which would keep the process from ending while a plugin hangs.
        threading.Thread(
            target=self._renew, args=(renewal, needed, rejected), name="credentials", daemon=True
        ).start()

    def _renew(self, renewal: Future[None], needed: bool, rejected: bool) -> None:
        login, failure = None, None
        try:
            login = self._log_in(self._access_again() if rejected else self.login.access, may_ask=needed)
        except Exception as error:  # Others wait for the outcome, whatever it is.
            failure = error
            if not needed:
                logger.warning("Could not renew the credential, which is still valid: %s", error)
        with self._lock:
            self._adopt(login)
            self._renewed_at = self._clock.monotonic()
            if rejected:
                self._read_at = self._renewed_at
            if (rejection := self._rejection) and rejection.since == math.inf:
                self._rejection = rejection._replace(since=self._renewed_at)
            if failure:
                renewal.set_exception(failure)
            else:
                renewal.set_result(None)

    def _access_again(self) -> Access:
        known = self.login.access
        if self.read_again:
            with suppress(RebalancerError):  # The file may be half written.
                found = self.read_again()
                # Nor may it lead to another cluster, or to more rights than we started with.
                if (found.host, found.impersonation) == (known.host, known.impersonation):
                    return found
        return known

    def _log_in(self, access: Access, *, may_ask: bool) -> Login | None:
        if access.plugin:
            return self.login.renewed(access, access.plugin.run(may_ask=may_ask))
        with suppress(RebalancerError):  # A certificate may be half written.
            return None if access is self.login.access else Login.of(access, Credential())
        return None

    def _adopt(self, login: Login | None) -> None:
        now = self._clock.now().timestamp()
        if login:
            stated = login.credential.expiration_timestamp
            # If it seems expired already, a clock is wrong, and only the cluster can tell when it is.
            self._expiry = stated.timestamp() if stated and stated.timestamp() > now else math.inf
            self.login = login
        # By halves, since a plugin may fail, or answer from its cache until the last moment.
        self._renew_from = self._expiry - min(max(self._expiry - now, 0) / 2, _RENEW_AHEAD_SECONDS)
