"""What all moves share: finding the replacement, waiting until it serves, and stopping the old pod."""

import math
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import TypeVar

import msgspec

from kube_rebalancer.clock import Clock
from kube_rebalancer.cluster.client.api import Api, ApiError, has_status
from kube_rebalancer.cluster.client.retry import poll_until
from kube_rebalancer.cluster.watch.feed import Feed
from kube_rebalancer.model import names
from kube_rebalancer.model.base import ApiObject, Json
from kube_rebalancer.model.decoding import decode_fresh
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.selectors import selects
from kube_rebalancer.model.kube.workloads import Budget, ReplicaOwner
from kube_rebalancer.model.policy.spec import Limits
from kube_rebalancer.model.values.duration import format_duration
from kube_rebalancer.moves import destination
from kube_rebalancer.moves.affinity_group import AffinityGroup
from kube_rebalancer.moves.marks import mark_first_to_go, mark_of
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.pod_problems import why_not_ready
from kube_rebalancer.moves.replica_set import controlled_by, is_ready, owner_of, selected_by
from kube_rebalancer.moves.withdrawal import is_withdrawn, withdrawn
from kube_rebalancer.workloads import catalog

T = TypeVar("T")

BUDGET_LAG_SECONDS = 10
"""A budget's status trails its pods, so a refusal is believed only after this long."""
_LOOK_SECONDS = 2
_CATCH_UP_SECONDS = 3


class _ReplacementFailed(MoveEnded):
    pass


@dataclass(frozen=True, kw_only=True)
class MoveContext:
    """What every move of a run works with."""

    api: Api
    feed: Feed
    limits: Limits
    interrupt: threading.Event
    draining: bool = False
    """The old pod goes in any case. So a move is worth making even beside a replica that is not Ready."""
    grace_period: int | None = None
    """In seconds, in place of each pod's own."""
    unprobed: Collection[str] = ()
    """The UIDs of the workloads whose replacements get no startup probe, as their port did not open."""

    @property
    def clock(self) -> Clock:
        return self.api.clock


class Move(ABC):
    """`start` returns once the replacement is bound. Then `finish` is called, or `undo`, or both."""

    reversible = False
    """Whether undoing leaves the old pod running."""
    needs_every_sibling = False
    """To be Ready, even in a drain."""

    def __init__(self, context: MoveContext, pod: Pod, workload: ReplicaOwner, aim: str) -> None:
        self.context = context
        self.pod = pod
        self.workload = workload
        self.aim = aim
        """The node on which the replacement is expected."""
        self.replacement: Pod | None = None
        self.begun = False
        """Whether the workload may have felt it."""
        self.hindrance = ""
        """What keeps the old pod from going, although its replacement serves."""
        self.refused = False
        """Whether it ended because a budget or a webhook would not let the old pod go."""
        self.denied = False
        """Whether that was a webhook, which a dry run may not have shown."""
        self.awaits_node = False
        """Whether the replacement may be Pending, since that is what brings its node."""
        self.deadline = math.inf
        """Of what it is waiting for, by the monotonic clock."""
        self.path = kinds.POD.path(*pod.key)
        self.needed = workload.spec.replicas
        """How many replicas must be available throughout."""
        self.lenient = context.draining
        """Whether it may start beside replicas that are not Ready."""
        self.beside: Collection[Pod] = ()
        """In a drain, the replicas that must still serve when the old pod goes."""
        self.withdrawn: Json | None = None
        """The old pod, once it has been out of its Services for long enough."""
        self.port_stayed_shut = False
        """Whether it ended on a probe of ours, and so is worth another try without."""
        self.affinity_group: AffinityGroup | None = None
        self._known: set[str] = set()
        self._cancelled: MoveEnded | None = None
        self._unfit = destination.unfit
        if context.draining:
            # A pod that tolerates a cordon goes to such a node in any case, and had better surge there.
            node = context.feed.get(kinds.NODE, ("", aim))
            self._unfit = destination.lost if node and node.draining else destination.closed

    @cached_property
    def kind(self) -> kinds.Kind[ReplicaOwner]:
        return catalog.api_kind_of(self.workload)

    @cached_property
    def owner(self) -> Json:
        return owner_of(self.pod)

    @abstractmethod
    def start(self) -> Pod: ...

    def finish(self) -> None:
        self.await_serving(0)

    @abstractmethod
    def undo(self) -> str:
        """Leaves nothing of ours behind, and says what that took."""

    def stop_old_pod(self) -> None:
        """The one way in which an old pod goes. One attempt, so that a repeat looks at the replicas again."""
        self.watch_for_trouble()
        self.require_enough_replicas()
        self.single_out()
        self.require_fit_node()
        context, self.withdrawn = self.context, None
        has_waited = False

        def ask_budgets() -> None:
            nonlocal has_waited
            self.ask_budgets()
            has_waited = True

        pod = context.api, self.path, self.pod.uid, context.limits.withdrawal
        with withdrawn(*pod, ask_budgets=ask_budgets, watch=self._watch_while_out) as self.withdrawn:
            if has_waited:
                self.require_enough_replicas()
                self._require_budgets_met()
                self.require_fit_node()
            self.remove()

    def require_still_withdrawn(self) -> None:
        """For a removal by the controller, which can have no precondition. A conflict is tried again."""
        if self.withdrawn and (pod := self.context.api.find(self.path)) and is_ready(pod):
            raise ApiError(409, b"the kubelet has put the pod back in its Services", f"GET {self.path}")

    def ask_budgets(self) -> None:
        evict(self.context, self.pod, dry_run=True)

    def _watch_while_out(self) -> None:
        self.watch_for_trouble()
        if self.reversible and not self.serving:
            raise MoveEnded(Outcome.NOT_READY, "the replacement stopped being Ready")

    def counts_as_ready(self, pod: Json) -> bool:
        return is_ready(pod) or (pod["metadata"]["uid"] == self.pod.uid and is_withdrawn(pod))

    def _require_budgets_met(self) -> None:
        """Without the withdrawn pod. A budget may let an unready pod go whatever has happened meanwhile."""
        listed = self.context.api.items(kinds.BUDGET.path(self.pod.namespace))
        for budget in msgspec.convert(listed, list[Budget]):
            selector, status = budget.spec.selector, budget.status
            covers = selector is not None and selects(selector.compile(), self.pod.labels)
            if covers and status.current_healthy < status.desired_healthy:
                self.refused = True
                raise MoveEnded(Outcome.DEFERRED, f"the disruption budget {budget.metadata.name} has closed")

    def require_enough_replicas(self) -> None:
        self.require_whole()

    def single_out(self) -> None:  # noqa: B027
        """For a move that leaves the removal to the pod's controller."""

    def remove(self) -> None:
        # Should the kubelet have just put it back in service, this fails, and it is withdrawn again.
        version = self.withdrawn["metadata"]["resourceVersion"] if self.withdrawn else None
        evict(self.context, self.pod, version=version)

    def make_first_to_go(self) -> bool:
        """A controller asks no budget. A dry-run eviction does, and any webhook that guards evictions too."""
        evict(self.context, self.pod, dry_run=True)
        return mark_first_to_go(self.context.api, self.path, self.pod.uid)

    def remove_failed_replacements(self) -> None:
        """A pod that its kubelet has rejected would stay for good. An eviction needs no right to delete."""
        owned = (
            self.context.feed.owned_by(self.pod.owner.uid) if self.pod.owner and not self.pod.is_task else ()
        )
        for pod in owned:
            if pod.phase == "Failed" and pod.uid not in self._known:
                with suppress(RebalancerError):
                    evict(self.context, pod)

    def cancel(self, outcome: Outcome, message: str) -> None:
        """From any thread. The move ends at its next wait."""
        self._cancelled = MoveEnded(outcome, message)

    @property
    def node(self) -> str:
        return (self.replacement and self.replacement.node) or self.aim

    @property
    def serving(self) -> bool:
        latest = self.replacement and self.context.feed.latest(self.replacement)
        return bool(latest and latest.serving)

    def symptom(self) -> str:
        """Why the replacement does not serve, as far as one quick look can tell."""
        with suppress(RebalancerError):
            api = self.context.api.impatient(_LOOK_SECONDS)
            if self.replacement and (pod := api.find(kinds.POD.path(*self.replacement.key))):
                return why_not_ready(pod)
        return ""

    def node_trouble(self) -> str | None:
        """As the watch has it. Once the old pod is gone, a node that merely gets no more pods will do."""
        check = self._unfit if self.reversible or not self.begun else destination.lost
        return check(self.node, self.context.feed.get(kinds.NODE, ("", self.node))) if self.node else None

    def require_fit_node(self) -> None:
        """The last thing to be done before an old pod goes, so not left to a watch."""
        if trouble := self._unfit(self.node, destination.read_node(self.context.api, self.node)):
            raise MoveEnded(Outcome.DESTINATION_LOST, trouble)

    def require_whole(self) -> list[Json]:
        """The replicas, if all are serving and the workload is as it was when the move was decided."""
        workload = self.read_workload()
        self.require_unchanged(workload, Outcome.DEFERRED)
        pods, _ = selected_by(self.context.api, self.pod.namespace, self.owner)
        relatives = controlled_by(pods, self.owner["uid"], self.workload.metadata.uid)
        if (workload and names.MOVE_LABEL in workload.metadata.labels) or any(
            mark_of(each) for each in relatives if each["metadata"]["uid"] != self.pod.uid
        ):
            raise MoveEnded(Outcome.DEFERRED, "an earlier move of it is not finished")
        replicas = controlled_by(pods, self.owner["uid"])
        uids = {each["metadata"]["uid"] for each in replicas}
        if self.pod.uid not in uids:
            raise MoveEnded(Outcome.DEFERRED, "the pod is already going")
        ready = sum(map(self.counts_as_ready, replicas))
        if self.lenient and not self.needs_every_sibling:
            self.needed = ready
        if ready < self.needed or len(replicas) != self.workload.spec.replicas:
            raise MoveEnded(Outcome.DEFERRED, "not every replica is Ready")
        self._known = uids | {each.uid for each in self.context.feed.owned_by(self.owner["uid"])}
        return replicas

    def read_workload(self) -> ReplicaOwner | None:
        try:
            return decode_fresh(self.context.api.get_raw(self.kind.path(*self.workload.key)), self.kind.type)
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
        if isinstance(latest, ReplicaOwner) and (upheaval := latest.upheaval):
            raise MoveEnded(outcome, f"the {self.kind.name} {upheaval}")

    def watch_for_trouble(self) -> None:
        if self.context.interrupt.is_set():
            raise MoveEnded(Outcome.INTERRUPTED, "the process was asked to stop")
        if self._cancelled:
            raise self._cancelled
        if self.affinity_group:
            self.affinity_group.check()
        self.watch_workload()
        if self.replacement and self.replacement.node and (trouble := self.node_trouble()):
            raise MoveEnded(Outcome.DESTINATION_LOST, trouble)

    def watch_workload(self) -> None:
        self.require_unchanged(self.context.feed.get(self.kind, self.workload.key), Outcome.WORKLOAD_CHANGED)

    def wait(self, condition: Callable[[], T | None], outcome: Outcome, what: str, *, extra: float = 0) -> T:
        def checked() -> T | None:
            self.watch_for_trouble()
            return condition()

        timeout = self.context.limits.ready_timeout
        self.deadline = self.context.clock.monotonic() + timeout.total_seconds() + extra
        try:
            if value := self.context.feed.wait_for(checked, timeout.total_seconds() + extra):
                return value
        except _ReplacementFailed as failed:  # Here, since a condition must not wait for the API.
            raise MoveEnded(failed.outcome, ": ".join(filter(None, (str(failed), self.symptom())))) from None
        self.require_current_feed()
        if value := checked():
            return value
        raise MoveEnded(
            outcome, ": ".join(filter(None, (f"{what} within {format_duration(timeout)}", self.symptom())))
        )

    def require_current_feed(self) -> None:
        """A watch can stall without a word, and then what it has not shown says nothing about a pod."""

        def agrees() -> bool:
            controllers = self.owner["uid"], self.workload.metadata.uid
            fresh = controlled_by(
                selected_by(self.context.api, self.pod.namespace, self.owner)[0], *controllers
            )
            watched = (pod for uid in controllers for pod in self.context.feed.owned_by(uid))
            return {(each.uid, each.node, each.ready) for each in watched if each.active} == {
                (each["metadata"]["uid"], each["spec"].get("nodeName", ""), is_ready(each)) for each in fresh
            }

        if not poll_until(self.context.clock, agrees, _CATCH_UP_SECONDS):
            self.context.feed.discredit()
            self.context.feed.check_alive()

    def newcomers(self) -> list[Pod]:
        return [
            pod
            for pod in self.context.feed.owned_by(self.owner["uid"])
            if pod.uid not in self._known and pod.active
        ]

    def await_creation(self) -> Pod:
        grace = self.pod.spec.termination_grace_period_seconds * (not self.reversible)
        found = self.wait(self.newcomers, Outcome.NOT_SCHEDULED, "no replacement was created", extra=grace)
        self.replacement = found[0]
        return found[0]

    def await_binding(self) -> Pod:
        def bound() -> Pod | None:
            pod = self.latest_replacement()
            # With the old pod gone there is nothing to go back to, and the scheduler will try again.
            if pod.unschedulable and not pod.node and self.reversible and not self.awaits_node:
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
            since = (since or self.context.clock.monotonic()) if self.latest_replacement().ready else None
            return since is not None and self.context.clock.monotonic() - since >= needed

        self.wait(served, Outcome.NOT_READY, "the replacement was not Ready", extra=needed)

    def is_gone(self) -> bool:
        pod = self.context.api.find(self.path)
        return not pod or pod["metadata"]["uid"] != self.pod.uid or "deletionTimestamp" in pod["metadata"]

    def latest_replacement(self) -> Pod:
        pod = self.replacement and self.context.feed.latest(self.replacement)
        if pod and pod.phase == "Failed":
            raise _ReplacementFailed(Outcome.NOT_READY, f"the replacement {pod.name} failed")
        if not pod or not pod.active:
            raise MoveEnded(Outcome.WORKLOAD_CHANGED, "something else removed the replacement")
        return pod


def evict(context: MoveContext, pod: Pod, *, dry_run: bool = False, version: str | None = None) -> None:
    preconditions = {"uid": pod.uid} | ({"resourceVersion": version} if version else {})
    eviction = eviction_of(*pod.key, preconditions, dry_run=dry_run)
    if context.grace_period is not None:
        eviction["deleteOptions"]["gracePeriodSeconds"] = context.grace_period
    context.api.impatient().write("POST", f"{kinds.POD.path(*pod.key)}/eviction", eviction)


def eviction_of(namespace: str, name: str, preconditions: Json, *, dry_run: bool = False) -> Json:
    return {
        "apiVersion": "policy/v1",
        "kind": "Eviction",
        "metadata": {"name": name, "namespace": namespace, "annotations": {names.OWN_EVICTION: "true"}},
        "deleteOptions": {"preconditions": preconditions, **({"dryRun": ["All"]} if dry_run else {})},
    }


def is_refusal(error: BaseException) -> bool:
    """Whether an eviction was turned down for now, by a budget or by a webhook."""
    return has_status(error, 429) or (
        isinstance(error, ApiError) and "more than one PodDisruptionBudget" in str(error)
    )
