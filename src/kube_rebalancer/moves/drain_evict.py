"""A drain's eviction. Its pod may have any owner or none, and its workload need not be whole."""

from kube_rebalancer.cluster.client.api import ApiError, has_status, is_transient
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import ReplicaOwner
from kube_rebalancer.moves.marks import is_active
from kube_rebalancer.moves.move import Move, MoveContext, is_refusal
from kube_rebalancer.moves.outcome import MoveEnded, Outcome
from kube_rebalancer.moves.replica_set import is_ready
from kube_rebalancer.workloads import catalog

# The scheduler's longest back-off is ten seconds.
_SECOND_TRY_SECONDS = 15
_CREATION_SECONDS = 45


class _Refused(Exception):
    """In a dry run."""


class DrainEvict(Move):
    """It asks once. If it is refused, the drain decides afresh whether to ask again."""

    def __init__(
        self, context: MoveContext, pod: Pod, workload: ReplicaOwner, aim: str, unawaited: str | None
    ) -> None:
        """`unawaited` says why no replacement is waited for, if none is."""
        super().__init__(context, pod, workload, aim)
        self.unreplaced = False
        """Whether its controller, which we do not know, has turned out to make no new pod."""
        self.is_signal = False
        """Whether the eviction is sent even if it will be refused, since the pod's operator acts on it."""
        self._unawaited = unawaited

    def start(self) -> Pod:
        self._known = {each.uid for each in self.context.feed.owned_by((self.pod.owner or self.pod).uid)}
        try:
            self._stop_or_signal()
        except RebalancerError as error:
            raise self._ending_for(error) or error from None
        self.begun = True
        if self._unawaited is not None:
            raise MoveEnded(Outcome.EVICTED, self._unawaited)
        if self.owner["kind"] not in catalog.pod_owners():
            self._await_sign_of_replacement()
        self.await_creation()
        return self.await_binding()

    def _stop_or_signal(self) -> None:
        try:
            self.stop_old_pod()
        except _Refused:
            self.withdrawn = None
            self.remove()

    def ask_budgets(self) -> None:
        try:
            super().ask_budgets()
        except ApiError as error:
            if _is_denial(error) or (self.is_signal and is_refusal(error)):
                raise _Refused from error
            raise

    def undo(self) -> str:
        return ""

    def is_newcomer(self, pod: Pod) -> bool:
        return pod.owner == self.pod.owner and pod.uid not in self._known

    def watch_for_trouble(self) -> None:
        try:
            super().watch_for_trouble()
        except MoveEnded as ended:
            if self.begun and ended.outcome == Outcome.INTERRUPTED:
                raise MoveEnded(Outcome.EVICTED, str(ended)) from None
            raise

    def watch_workload(self) -> None:
        """With nothing to undo, a rollout or a new count is no reason to stop waiting."""

    def require_enough_replicas(self) -> None:
        if not (wanted := {each.uid for each in self.beside}):
            return
        shared = set.intersection(*(set(each.labels.items()) for each in self.beside))
        selector = ",".join(f"{key}={value}" for key, value in sorted(shared))
        fresh = self.context.api.items(kinds.POD.path(self.pod.namespace), labelSelector=selector)
        if not wanted <= {each["metadata"]["uid"] for each in fresh if is_active(each) and is_ready(each)}:
            raise MoveEnded(Outcome.DEFERRED, "another replica has just stopped being Ready")

    def require_fit_node(self) -> None:
        if self.aim:
            super().require_fit_node()

    def require_current_feed(self) -> None:
        if self.owner["kind"] in catalog.pod_owners():
            super().require_current_feed()

    def await_binding(self) -> Pod:
        clock, seen = self.context.clock, self.context.clock.monotonic()

        def bound() -> Pod | None:
            nonlocal seen
            pod, seen = (
                self.latest_replacement(),
                clock.monotonic() if self.context.feed.latest(self.pod) else seen,
            )
            if pod.unschedulable and not pod.node and clock.monotonic() - seen > _SECOND_TRY_SECONDS:
                raise MoveEnded(Outcome.NOT_SCHEDULED, f"the scheduler found no node for {pod.name}")
            return pod if pod.node else None

        grace = self.pod.spec.termination_grace_period_seconds
        self.replacement = self.wait(
            bound, Outcome.NOT_SCHEDULED, "the replacement was not scheduled", extra=grace
        )
        return self.replacement

    def _await_sign_of_replacement(self) -> None:
        def created() -> bool:
            self.watch_for_trouble()
            return bool(self.newcomers())

        feed, grace = self.context.feed, self.pod.spec.termination_grace_period_seconds
        feed.wait_for(lambda: created() or not feed.latest(self.pod), grace + _CREATION_SECONDS)
        if not feed.wait_for(created, _CREATION_SECONDS):
            self.unreplaced = True
            raise MoveEnded(Outcome.EVICTED, f"its {self.owner['kind']} has made no new pod")

    def _ending_for(self, error: RebalancerError) -> MoveEnded | None:
        message, self.refused = (
            error.message if isinstance(error, ApiError) else str(error),
            is_refusal(error),
        )
        if isinstance(error, ApiError) and _is_denial(error):
            self.refused = self.denied = True
            return MoveEnded(Outcome.DEFERRED, message)
        passing = is_transient(error) or has_status(error, 404, 409, 429) or "is being terminated" in message
        if (self.refused and has_status(error, 500)) or (has_status(error, 400, 403, 422) and not passing):
            return MoveEnded(Outcome.NOT_PERMITTED, message)
        return MoveEnded(Outcome.DEFERRED, message) if passing else None


def _is_denial(error: ApiError) -> bool:
    """A webhook's "not yet". Strimzi's has the code 500."""
    return has_status(error, 429, 500) and "denied the request" in error.message
