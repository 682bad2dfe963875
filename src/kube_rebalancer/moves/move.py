"""What the three strategies share: finding the replacement, and waiting until it serves."""

import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import dataclass
from typing import TypeVar

from kube_rebalancer.cluster.api import Api, ApiError, Json, has_status
from kube_rebalancer.cluster.decoding import decode
from kube_rebalancer.cluster.feed import Feed
from kube_rebalancer.model import kinds
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.duration import format_duration
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.policy import Limits
from kube_rebalancer.model.workloads import Deployment, StatefulSet
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.replica_set import is_ready, replicas_of

T = TypeVar("T")
WorkloadKind = kinds.Kind[Deployment] | kinds.Kind[StatefulSet]

BUDGET_LAG_SECONDS = 10
"""A budget's status trails its pods, so a refusal is believed only after this long."""


@dataclass(frozen=True, kw_only=True)
class Site:
    """What every move of a run works with."""

    api: Api
    feed: Feed
    limits: Limits
    interrupt: threading.Event


class Move(ABC):
    """`start` returns once the replacement is bound. Then `finish` is called, or `undo`, or both."""

    reversible = False
    """Whether undoing leaves the old pod running."""

    def __init__(self, site: Site, pod: Pod, workload: Deployment | StatefulSet) -> None:
        assert pod.owner, "only controlled pods are moved"
        self.site = site
        self.pod = pod
        self.workload = workload
        self.kind: WorkloadKind = kinds.DEPLOYMENT if isinstance(workload, Deployment) else kinds.STATEFUL_SET
        self.replacement: Pod | None = None
        self.path = kinds.POD.path(*pod.key)
        self.owner: Json = {"kind": pod.owner.kind, "name": pod.owner.name, "uid": pod.owner.uid}
        self._known: set[str] = set()

    @abstractmethod
    def start(self) -> Pod: ...

    def finish(self) -> None:
        self.await_serving(0)

    @abstractmethod
    def undo(self) -> str:
        """Leaves nothing of ours behind, and says what that took."""

    def require_whole(self) -> list[Json]:
        """The replicas, if all are serving and the workload is as it was when the move was decided."""
        self.require_unchanged(self.read_workload(), Outcome.DEFERRED)
        replicas, _ = replicas_of(self.site.api, self.pod.namespace, self.owner)
        uids = {each["metadata"]["uid"] for each in replicas}
        if self.pod.uid not in uids:
            raise MoveEnded(Outcome.DEFERRED, "the pod is already going")
        if not sum(map(is_ready, replicas)) == len(replicas) == self.workload.spec.replicas:
            raise MoveEnded(Outcome.DEFERRED, "not every replica is Ready")
        self._known = uids | {each.uid for each in self.site.feed.owned_by(self.owner["uid"])}
        return replicas

    def read_workload(self) -> Deployment | StatefulSet | None:
        try:
            return decode(self.site.api.get_raw(self.kind.path(*self.workload.key)), self.kind.type)
        except ApiError as error:
            if error.status == 404:
                return None
            raise

    def require_unchanged(self, latest: ApiObject | None, outcome: Outcome) -> None:
        if (
            latest is None
            or latest.metadata.uid != self.workload.metadata.uid
            or latest.metadata.deletion_timestamp
        ):
            raise MoveEnded(outcome, f"the {self.kind.name} was deleted")
        if latest.metadata.generation > self.workload.metadata.generation:
            raise MoveEnded(outcome, f"the {self.kind.name} was changed")

    def watch_for_trouble(self) -> None:
        if self.site.interrupt.is_set():
            raise MoveEnded(Outcome.INTERRUPTED, "the process was asked to stop")
        self.require_unchanged(self.site.feed.get(self.kind, self.workload.key), Outcome.WORKLOAD_CHANGED)

    def wait(self, condition: Callable[[], T | None], outcome: Outcome, what: str, *, extra: float = 0) -> T:
        def checked() -> T | None:
            self.watch_for_trouble()
            return condition()

        timeout = self.site.limits.ready_timeout
        if value := self.site.feed.wait_for(checked, timeout.total_seconds() + extra):
            return value
        raise MoveEnded(outcome, f"{what} within {format_duration(timeout)}")

    def newcomers(self) -> list[Pod]:
        return [
            pod
            for pod in self.site.feed.owned_by(self.owner["uid"])
            if pod.uid not in self._known and pod.active
        ]

    def await_creation(self) -> Pod:
        grace = self.pod.spec.termination_grace_period_seconds * (not self.reversible)
        found = self.wait(self.newcomers, Outcome.NOT_SCHEDULED, "no replacement was created", extra=grace)
        self.replacement = found[0]
        return found[0]

    def await_binding(self) -> Pod:
        def bound() -> Pod | None:
            pod = self._latest_replacement()
            # With the old pod gone there is nothing to go back to, and the scheduler will try again.
            if pod.unschedulable and not pod.node and self.reversible:
                raise MoveEnded(Outcome.NOT_SCHEDULED, f"the scheduler found no node for {pod.name}")
            return pod if pod.node else None

        self.replacement = self.wait(bound, Outcome.NOT_SCHEDULED, "the replacement was not scheduled")
        return self.replacement

    def await_serving(self, overlap: float) -> None:
        """Goes by our own clock, and starts again if the replacement's readiness lapses."""
        needed = self.workload.spec.min_ready_seconds + overlap
        since: float | None = None

        def served() -> bool:
            nonlocal since
            since = (since or time.monotonic()) if self._latest_replacement().ready else None
            return since is not None and time.monotonic() - since >= needed

        self.wait(served, Outcome.NOT_READY, "the replacement was not Ready", extra=needed)

    def evict(self, *, dry_run: bool = False) -> None:
        """One attempt, so that the caller can look at the replicas again before it repeats it."""
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": self.pod.name, "namespace": self.pod.namespace},
            "deleteOptions": {
                "preconditions": {"uid": self.pod.uid},
                **({"dryRun": ["All"]} if dry_run else {}),
            },
        }
        self.site.api.impatient().write("POST", f"{self.path}/eviction", eviction)

    def is_gone(self) -> bool:
        pod = self.site.api.find(self.path)
        return not pod or pod["metadata"]["uid"] != self.pod.uid or "deletionTimestamp" in pod["metadata"]

    def _latest_replacement(self) -> Pod:
        pod = self.replacement and self.site.feed.latest(self.replacement)
        if pod and pod.phase == "Failed":
            raise MoveEnded(Outcome.NOT_READY, f"the replacement {pod.name} failed")
        if not pod or not pod.active:
            raise MoveEnded(Outcome.WORKLOAD_CHANGED, "something else removed the replacement")
        return pod


def is_refusal(error: BaseException) -> bool:
    """Whether an eviction was turned down for now, by a budget or by a webhook."""
    return has_status(error, 429) or (
        isinstance(error, ApiError) and "more than one PodDisruptionBudget" in str(error)
    )
