"""The harm that a drain's forecast named, which the drain then treats as a ceiling."""

from collections import Counter

from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.planning.drain.departures import Departure
from kube_rebalancer.planning.drain.evacuation import Way
from kube_rebalancer.planning.drain.forecast import Availability, DrainPlan
from kube_rebalancer.planning.reasons import Reason, Refusal

_AGAIN = "Drain again, and accept the new forecast."


class Ceiling:
    def __init__(self) -> None:
        self.surging: set[str] = set()
        """The UIDs of the pods that were to Surge."""
        self.workloads: dict[str, Availability] | None = None
        """None if nobody saw a forecast. Then the policy alone says what may be evicted."""
        self._left_pending: Counter[str] = Counter()
        self._volumes: set[tuple[str, str, str]] = set()
        self._bare: set[tuple[str, str]] = set()

    def accept(self, plan: DrainPlan, *, with_dips: bool = True) -> None:
        """What was accepted earlier for a workload stands."""
        self.surging |= {each.uid for each in plan.moves if each.strategy == Strategy.SURGE}
        self.workloads = {each.key: each for each in plan.workloads if with_dips} | (self.workloads or {})
        self._volumes |= {(each.namespace, each.pod, each.volume) for each in plan.lost_volumes}
        self._bare |= {(each.namespace, each.pod) for each in plan.problems if each.reason == Reason.BARE_POD}

    def note_stranded_pod(self, workload: str) -> None:
        self._left_pending[workload] += 1

    def objection(self, way: Way, replicas: int | None) -> Refusal | None:
        """Each is "not now", since what has changed may change back. `replicas` is the count as it is now."""
        departure = way.departure
        if self.workloads is not None and (loss := self._unforeseen_loss(departure)):
            return loss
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

    def _unforeseen_loss(self, departure: Departure) -> Refusal | None:
        pod = departure.pod
        if pod.active and not pod.owner and pod.key not in self._bare:
            return Refusal(Reason.BARE_POD, "it has lost its controller since the forecast", True, _AGAIN)
        for name in (each for each in departure.lost_volumes if (*pod.key, each) not in self._volumes):
            # A task needs none of its volumes once it has finished.
            reason = Reason.JOB if pod.is_task else Reason.LOCAL_STORAGE
            return Refusal(reason, f"it would lose its emptyDir {name}, which was not forecast", True, _AGAIN)
        return None
