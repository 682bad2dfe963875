"""The one stand-in: it marks bound pods Ready after a delay, and finishes their deletion."""

import heapq
import ipaddress
import itertools
import logging
import threading
import time
from collections.abc import Callable, Iterator
from datetime import UTC, datetime

import msgspec

from kube_rebalancer.cluster.client.api import Api, has_status
from kube_rebalancer.cluster.watch.watch import Watch
from kube_rebalancer.model.base import Labels
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds

logger = logging.getLogger(__name__)

_WORKERS = 4
# A pod is no endpoint without an address, and loopback is refused there. These are reserved for tests.
_ADDRESSES = ipaddress.ip_network("198.18.0.0/15")
_STRATEGIC_PATCH = "application/strategic-merge-patch+json"


class _Metadata(msgspec.Struct, rename="camel"):
    name: str
    namespace: str
    uid: str
    labels: Labels = {}
    deletion_timestamp: str | None = None


class _Spec(msgspec.Struct, rename="camel"):
    node_name: str = ""


class _Status(msgspec.Struct):
    phase: str = "Pending"


class _Pod(msgspec.Struct):
    metadata: _Metadata
    spec: _Spec
    status: _Status


class Kubelet:
    def __init__(self, api: Api) -> None:
        self.start_delay = 0.1
        self.stop_delay = 0.5
        self.silent_nodes: set[str] = set()
        """Their pods neither start nor end."""
        self._api = api
        self._holds: Callable[[_Pod], bool] = lambda _: False
        self._held: list[_Pod] = []
        self._handled: set[tuple[str, bool]] = set()
        self._queue: list[tuple[float, int, _Pod]] = []
        self._order = itertools.count()
        self._started = itertools.count(1)
        self._changed = threading.Condition()
        self._stopped = False
        self._watch = Watch(api, kinds.POD.path(), _Pod, on_change=self._see, on_list=self._see_all)
        for _ in range(_WORKERS):
            threading.Thread(target=self._work, name="kubelet", daemon=True).start()

    def hold(self, which: Callable[[Labels], bool] = lambda _: True) -> None:
        """Keeps the chosen pods from starting, and lets any others that were held start."""
        self._hold(lambda pod: which(pod.metadata.labels))

    def hold_on(self, *nodes: str) -> None:
        self._hold(lambda pod: pod.spec.node_name in nodes)

    def release(self) -> None:
        self.hold(lambda _: False)

    def stop(self) -> None:
        self._watch.stop()
        with self._changed:
            self._stopped = True
            self._changed.notify_all()

    def _hold(self, which: Callable[[_Pod], bool]) -> None:
        with self._changed:
            self._holds, held, self._held = which, self._held, []
            for pod in held:
                self._schedule(pod, 0)

    def _see_all(self, pods: Iterator[_Pod]) -> None:
        for pod in pods:
            self._see(pod, False)

    def _see(self, pod: _Pod, gone: bool) -> None:
        uid, stopping = pod.metadata.uid, pod.metadata.deletion_timestamp is not None
        if gone:
            self._handled -= {(uid, False), (uid, True)}
        elif (
            pod.spec.node_name
            and (stopping or pod.status.phase == "Pending")
            and (uid, stopping) not in self._handled
        ):
            self._handled.add((uid, stopping))
            self._schedule(pod, self.stop_delay if stopping else self.start_delay)

    def _schedule(self, pod: _Pod, delay: float) -> None:
        with self._changed:
            heapq.heappush(self._queue, (time.monotonic() + delay, next(self._order), pod))
            self._changed.notify()

    def _next(self) -> _Pod | None:
        with self._changed:
            while not self._stopped:
                wait = self._queue[0][0] - time.monotonic() if self._queue else None
                if wait is None or wait > 0:
                    self._changed.wait(wait)
                    continue
                pod = heapq.heappop(self._queue)[2]
                if pod.spec.node_name in self.silent_nodes:
                    continue
                if pod.metadata.deletion_timestamp or not self._holds(pod):
                    return pod
                self._held.append(pod)
        return None

    def _work(self) -> None:
        while pod := self._next():
            try:
                self._advance(pod)
            except RebalancerError as error:
                if not (has_status(error, 404, 409, 422) or self._stopped):
                    logger.warning("The stand-in kubelet will retry %s: %s", pod.metadata.name, error)
                    self._schedule(pod, 1)

    def _advance(self, pod: _Pod) -> None:
        path, uid = kinds.POD.path(pod.metadata.namespace, pod.metadata.name), pod.metadata.uid
        if pod.metadata.deletion_timestamp:
            self._api.write("DELETE", path, {"gracePeriodSeconds": 0, "preconditions": {"uid": uid}})
            return
        now = datetime.now(UTC).isoformat(timespec="seconds")
        conditions = [
            {"type": kind, "status": "True", "lastTransitionTime": now}
            for kind in ("Ready", "ContainersReady")
        ]
        address = str(_ADDRESSES[next(self._started) % _ADDRESSES.num_addresses])
        status = {"phase": "Running", "startTime": now, "conditions": conditions, "podIP": address}
        self._api.write(
            "PATCH", f"{path}/status", {"metadata": {"uid": uid}, "status": status}, _STRATEGIC_PATCH
        )
