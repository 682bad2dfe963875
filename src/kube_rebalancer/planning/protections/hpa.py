"""Whether the extra pod of a Surge would make a HorizontalPodAutoscaler add a replica.

Outside its tolerance, the HPA asks for reading / target times the number of pods that it finds by label.
A Surge makes that one more than the replica count, so even a reading below the target can scale up:
four replicas at 85% of their target become ceil(0.85 * 5) = 5.
"""

import math
from dataclasses import dataclass

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.autoscalers import (
    Behavior,
    HorizontalPodAutoscaler,
    Level,
    Metric,
    ScalingRules,
)
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.quantity import CPU, Quantity, parse_milli
from kube_rebalancer.workloads.workload import Workload

# A flag of kube-controller-manager, which the API does not show.
_DEFAULT_TOLERANCE = 0.1


class Autoscalers:
    def __init__(self, snapshot: Snapshot) -> None:
        self._by_workload: dict[str, list[HorizontalPodAutoscaler]] = {}
        for hpa in snapshot.all(kinds.HPA):
            self._by_workload.setdefault(hpa.target_key, []).append(hpa)

    def tipped_by_surge(self, workload: Workload) -> str | None:
        """The name of an HPA that would add a replica."""
        for hpa in self._by_workload.get(workload.key, ()):
            if would_tip(hpa, workload.replicas):
                return hpa.metadata.name
        return None


def would_tip(hpa: HorizontalPodAutoscaler, replicas: int) -> bool:
    behavior = hpa.spec.behavior or Behavior()
    most = math.inf if hpa.spec.max_replicas is None else hpa.spec.max_replicas
    if replicas >= most or behavior.scale_up.select_policy == "Disabled":
        return False
    lowest, highest = 1 - _tolerance(behavior.scale_down), 1 + _tolerance(behavior.scale_up)
    calculator = _Calculator(replicas, most, lowest, highest)
    for index, metric in enumerate(hpa.spec.metrics):
        target, reading = _compared(metric, hpa.reading(index) or Level())
        if target is None or target <= 0:
            continue
        shared = metric.source.name == CPU
        if reading is None:
            if not shared:  # At any count, some reading would tip it.
                return True
        elif calculator.tips(reading, target, shared=shared):
            return True
    return False


@dataclass(frozen=True, slots=True)
class _Calculator:
    """Whole readings and floating-point ratios, as in the controller, so that the edges fall alike."""

    replicas: int
    most: float
    lowest: float
    highest: float

    def tips(self, reading: int, target: int, *, shared: bool) -> bool:
        """A shared load is spread over one more pod. Any other may also grow by up to one pod's worth."""
        count, pods = self.replicas, self.replicas + 1
        least = reading * count // pods
        # The reading was rounded down, so the true load may be almost one unit a pod higher.
        greatest = ((reading + 1) * count - 1) // pods if shared else reading
        # The answer rises with the reading on each side of the tolerance, so only the tops of both matter.
        edge = math.floor(self.lowest * target)
        tops = (each for each in (edge - 1, edge, greatest) if least <= each <= greatest)
        anyway = self._asks_for(reading / target, count)
        return any(self._asks_for(each / target, pods) > anyway for each in tops)

    def _asks_for(self, ratio: float, pods: int) -> float:
        if self.lowest <= ratio <= self.highest:
            return self.replicas
        return min(max(math.ceil(ratio * pods), self.replicas), self.most)


def _compared(metric: Metric, current: Level) -> tuple[int | None, int | None]:
    """The target and the reading, in percent or in thousandths. Neither, if pods are not counted."""
    target = metric.source.target or Level()
    if metric.object or metric.external:
        # An average is taken over the Deployment's status.replicas, which leaves out a handed-over pod.
        averaged = target.type == "AverageValue" if metric.object else target.average_value is not None
        return (None, None) if averaged else (_milli(target.value), _milli(current.value))
    if target.average_value is not None:
        return _milli(target.average_value), _milli(current.average_value)
    return target.average_utilization, current.average_utilization


def _milli(quantity: Quantity | None) -> int | None:
    return None if quantity is None else parse_milli(quantity)


def _tolerance(rules: ScalingRules) -> float:
    return _DEFAULT_TOLERANCE if rules.tolerance is None else parse_milli(rules.tolerance) / 1000
