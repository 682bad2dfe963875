"""The credentials in use, read again when the cluster rejects them."""

import threading
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NamedTuple

from kube_rebalancer.clock import Clock
from kube_rebalancer.model.errors import RebalancerError

_CONNECTIONS = 32
# An exec plugin may be slow, or ask the user to log in.
_LEAST_SECONDS_BETWEEN_READS = 1
_GRACE_SECONDS = 5


class Login(NamedTuple):
    configuration: Any
    client: Any
    """A client certificate belongs to its connections, so each login has a client of its own."""

    @classmethod
    def of(cls, configuration: Any) -> "Login":
        # Imported here, since it takes half a second that offline commands should not pay.
        from kubernetes.client import ApiClient

        configuration.retries = False
        configuration.connection_pool_maxsize = _CONNECTIONS
        return cls(configuration, ApiClient(configuration))

    def headers(self) -> dict[str, str]:
        return {each["key"]: each["value"] for each in self.configuration.auth_settings().values()}


class _Rejection(NamedTuple):
    since: float
    error: RebalancerError


class Credentials:
    """Shared by every thread, so that one grace period serves them all."""

    def __init__(self, configuration: Any, clock: Clock, read_again: Callable[[], Any] | None) -> None:
        self.login = Login.of(configuration)
        self._clock = clock
        self._read_again = read_again
        self._read_at = -float(_LEAST_SECONDS_BETWEEN_READS)
        self._reading = threading.Lock()
        self._ever_accepted = False
        self._rejection: _Rejection | None = None

    def note_accepted(self) -> None:
        self._ever_accepted, self._rejection = True, None

    def note_rejected(self, login: Login, error: RebalancerError) -> bool:
        """Whether there is a newer login to try."""
        with self._reading:
            if login is self.login:
                self._rejection = self._rejection or _Rejection(self._clock.monotonic(), error)
                self._renew()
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

    def _renew(self) -> None:
        due = self._clock.monotonic() - self._read_at >= _LEAST_SECONDS_BETWEEN_READS
        if not (self._read_again and self._ever_accepted and due):
            return
        with suppress(RebalancerError):  # The file may be half written.
            configuration = self._read_again()
            if configuration.host == self.login.configuration.host:
                self.login = Login.of(configuration)
        self._read_at = self._clock.monotonic()
