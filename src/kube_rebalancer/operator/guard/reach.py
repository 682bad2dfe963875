"""Proves that the API server can reach /evict. The webhook fails open, so nothing else would show it."""

import os
import secrets
import threading
from collections.abc import Callable
from contextlib import suppress

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.moves.move import eviction_of

_ROUND_SECONDS = 0.2
_RETRY_SECONDS, _PROOF_SECONDS = 1, 60
_MISSES_BELIEVED = 5


class Reach:
    """Admission sees the dry run of an eviction before anybody looks for the pod, so ours need not exist."""

    def __init__(self, api: Api) -> None:
        # The chart's webhook leaves out the operator's own namespace.
        namespace = "kube-system" if os.environ.get("POD_NAMESPACE") == "default" else "default"
        self.probe = namespace, f"{names.PRODUCT}-probe-{secrets.token_hex(4)}"
        self.is_proven: bool | None = None
        """None until it is known."""
        self.calls = 0
        self._api = api

    def keep(self, interrupt: threading.Event, is_wanted: Callable[[], bool]) -> None:
        clock, misses, due = self._api.clock, 0, 0.0
        while not clock.wait(interrupt, _ROUND_SECONDS):
            if not is_wanted():
                self.is_proven, misses, due = None, 0, 0.0
            elif clock.monotonic() >= due:
                misses = 0 if self._arrives() else misses + 1
                if not 0 < misses < _MISSES_BELIEVED:
                    self.is_proven = not misses
                due = clock.monotonic() + (_RETRY_SECONDS if misses else _PROOF_SECONDS)

    def _arrives(self) -> bool:
        before, path = self.calls, f"{kinds.POD.path(*self.probe)}/eviction"
        with suppress(RebalancerError):
            self._api.impatient().write(
                "POST", path, eviction_of(*self.probe, {}, dry_run=True), dryRun="All"
            )
        return self.calls > before
