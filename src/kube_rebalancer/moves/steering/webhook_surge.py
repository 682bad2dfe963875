"""Steering by webhook: it gates the ReplicaSet's own replacement, and we nominate that pod's node."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kube_rebalancer.clock import Clock
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import ReplicaOwner
from kube_rebalancer.moves.move import MoveContext
from kube_rebalancer.moves.replica_set import find_controller
from kube_rebalancer.moves.steering import gate
from kube_rebalancer.moves.steering.method import Steering
from kube_rebalancer.moves.steering.startup_probe import StartupProbe
from kube_rebalancer.moves.surge import Surge

_ARMED_SECONDS = 30
_GATED_POD_SECONDS = 5


@dataclass
class Entry:
    expires: float
    probe: StartupProbe | None
    claimed: bool = False


class WebhookSteering(Steering):
    """Tells the webhook which ReplicaSet's next pod to gate. Each entry is used once, and expires."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.last_claim: float | None = None
        self._entries: dict[str, Entry] = {}
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[type, tuple[Clock]]:
        return type(self), (self._clock,)  # Another process only plans, and needs no entries.

    def surge(self, context: MoveContext, pod: Pod, workload: ReplicaOwner, aim: str) -> Surge:
        return WebhookSurge(context, pod, workload, aim, self)

    @contextmanager
    def armed(self, replica_set_uid: str, probe: StartupProbe | None = None) -> Iterator[Entry]:
        entry = self._entries[replica_set_uid] = Entry(self._clock.monotonic() + _ARMED_SECONDS, probe)
        try:
            yield entry
        finally:
            with self._lock:
                self._entries.pop(replica_set_uid, None)

    def claim(self, replica_set_uid: str) -> Entry | None:
        with self._lock:
            entry = self._entries.pop(replica_set_uid, None)
            if entry is None or self._clock.monotonic() > entry.expires:
                return None
            entry.claimed, self.last_claim = True, self._clock.monotonic()
            return entry


class WebhookSurge(Surge):
    def __init__(
        self,
        context: MoveContext,
        pod: Pod,
        workload: ReplicaOwner,
        aim: str,
        webhook_steering: WebhookSteering,
    ) -> None:
        super().__init__(context, pod, workload, aim)
        self._webhook_steering = webhook_steering

    def start_replacement(self, replicas: list[Json]) -> None:
        probe = self.choose_probe(find_controller(self.context.api, self.pod.namespace, self.owner))
        with self._webhook_steering.armed(self.owner["uid"], probe) as entry:
            super().start_replacement(replicas)
        if entry.claimed and (gated := self.context.feed.wait_for(self._gated_newcomers, _GATED_POD_SECONDS)):
            self.replacement, self.steered, self.probe = gated[0], True, probe
            path = kinds.POD.path(*gated[0].key)
            try:
                gate.nominate(self.context.api, path, self.aim)
            finally:
                gate.release(self.context.api, path)

    def _gated_newcomers(self) -> list[Pod]:
        return [pod for pod in self.newcomers() if gate.is_gated(pod)]
