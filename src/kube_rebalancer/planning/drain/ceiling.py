"""The harm that a drain's forecast named, which the drain then treats as a ceiling."""

from collections import Counter
from collections.abc import Iterable

from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.document import Record
from kube_rebalancer.model.policy import Strategy
from kube_rebalancer.planning.drain.evacuation import Way
from kube_rebalancer.planning.plan import Move
from kube_rebalancer.planning.reasons import Reason, Refusal

_AGAIN = "Drain again, and accept the new forecast."


class Availability(Record, kw_only=True):
    """What a drain will cost one workload."""

    namespace: str
    kind: str
    name: str
    replicas: int | None = None
    ready: int
    fewest_ready: int
    """At any moment of the drain."""
    ready_after: int
    pending: int
    """Its replacements that will not start."""
    stranded: bool = False
    """Whether it is left with no replica that can."""

    @property
    def key(self) -> str:
        return workload_key(self.namespace, self.kind, self.name)

    def floor(self, replicas: int | None) -> int:
        """Whoever scales the workload down lowers it too, but has not agreed to an outage."""
        shrunk = max((self.replicas or 0) - replicas, 0) if replicas is not None else 0
        return max(self.fewest_ready - shrunk, min(self.fewest_ready, 1))


class Ceiling:
    def __init__(self) -> None:
        self.surging: set[str] = set()
        """The UIDs of the pods that were to Surge."""
        self.workloads: dict[str, Availability] | None = None
        """None if nobody saw a forecast. Then the policy alone says what may be evicted."""
        self._left_pending: Counter[str] = Counter()

    def accept(self, moves: Iterable[Move], workloads: Iterable[Availability]) -> None:
        """What was accepted earlier for a workload stands."""
        self.surging |= {each.uid for each in moves if each.strategy == Strategy.SURGE}
        self.workloads = {each.key: each for each in workloads} | (self.workloads or {})

    def note_stranded_pod(self, workload: str) -> None:
        self._left_pending[workload] += 1

    def objection(self, way: Way, replicas: int | None) -> Refusal | None:
        """Each is "not now", since what has changed may change back. `replicas` is the count as it is now."""
        departure = way.departure
        if way.move.strategy == Strategy.SURGE or not departure.is_replaced:
            return None
        key, cause = departure.workload.key, way.trouble or departure.against_surge
        if departure.pod.uid in self.surging:
            reason = cause.reason if cause else Reason.CANNOT_SURGE
            why = cause.message if cause else departure.candidate.mobility.against_surge
            return Refusal(reason, f"it was to Surge, and cannot now: {why}", True, _AGAIN)
        if self.workloads is None:
            return None
        accepted = self.workloads.get(key)
        if way.trouble and way.strands and self._left_pending[key] >= (accepted.pending if accepted else 0):
            why = f"its replacement would stay Pending, which was not forecast: {way.trouble.message}"
            return Refusal(Reason.NO_FIT, why, True, _AGAIN)
        if not departure.is_ready_replica:
            return None
        if accepted is None:
            return Refusal(Reason.OUTDATED, "it came after the forecast, and cannot surge", remedy=_AGAIN)
        if departure.serving <= (floor := accepted.floor(replicas)):
            why = f"its eviction would leave {departure.serving - 1} Ready, and the forecast said {floor}"
            return Refusal(Reason.WORKLOAD_UNSETTLED, why, True, _AGAIN)
        return None
