"""Steering: a webhook gates the replacement, and we nominate its node before we let it go."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.moves.marks import Mark, mark_of

_ARMED_SECONDS = 30


@dataclass
class Entry:
    expires: float
    claimed: bool = False


class Switchboard:
    """Tells the webhook which ReplicaSet's next pod to gate. Each entry is used once, and expires."""

    def __init__(self, clock: Clock) -> None:
        self._clock = clock
        self.last_claim: float | None = None
        self._entries: dict[str, Entry] = {}
        self._lock = threading.Lock()

    @contextmanager
    def armed(self, replica_set_uid: str) -> Iterator[Entry]:
        entry = self._entries[replica_set_uid] = Entry(self._clock.monotonic() + _ARMED_SECONDS)
        try:
            yield entry
        finally:
            with self._lock:
                self._entries.pop(replica_set_uid, None)

    def claim(self, replica_set_uid: str) -> bool:
        with self._lock:
            entry = self._entries.pop(replica_set_uid, None)
            if entry is None or self._clock.monotonic() > entry.expires:
                return False
            entry.claimed, self.last_claim = True, self._clock.monotonic()
            return True


def is_gated(pod: Pod) -> bool:
    return any(gate.name == names.STEERING_GATE for gate in pod.spec.scheduling_gates)


def release(api: Api, path: str, node: str | None = None) -> None:
    """Removes our gate. The scheduler tries a nominated node first, but still runs every filter on it."""

    def nominate(pod: Json) -> Json | None:
        return (
            None
            if pod["status"].get("nominatedNodeName") == node
            else {"status": {"nominatedNodeName": node}}
        )

    def ungate(pod: Json) -> Json | None:
        if mark_of(pod) != Mark.GATED:
            return None
        gates = [
            gate for gate in pod["spec"].get("schedulingGates", ()) if gate["name"] != names.STEERING_GATE
        ]
        return {"metadata": {"labels": {names.MOVE_LABEL: None}}, "spec": {"schedulingGates": gates or None}}

    try:
        if node:
            api.amend(path, nominate, subresource="status")
    finally:
        api.amend(path, ungate)
