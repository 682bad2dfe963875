"""The HorizontalPodAutoscaler, as far as it decides what an extra pod would do to it."""

from msgspec import field

from kube_rebalancer.model.base import Count, Int32, Part
from kube_rebalancer.model.kube.workloads import Scaler, ScalerSpec
from kube_rebalancer.model.values.quantity import Quantity, parse_milli


class Level(Part):
    """A target, or a reading."""

    type: str = ""
    value: Quantity | None = None
    average_value: Quantity | None = None
    average_utilization: Int32 | None = None

    def __post_init__(self) -> None:
        _check_quantities(self.value, self.average_value)


class MetricName(Part):
    name: str = ""


class MetricSource(Part):
    """The fields of all five types of metric. The spec has `target`, and the status has `current`."""

    name: str = ""
    container: str = ""
    metric: MetricName | None = None
    target: Level | None = None
    current: Level | None = None


class Metric(Part):
    resource: MetricSource | None = None
    container_resource: MetricSource | None = None
    pods: MetricSource | None = None
    object: MetricSource | None = None
    external: MetricSource | None = None

    @property
    def source(self) -> MetricSource:
        return (
            self.resource
            or self.container_resource
            or self.pods
            or self.object
            or self.external
            or MetricSource()
        )


class ScalingRules(Part):
    select_policy: str = ""
    tolerance: Quantity | None = None

    def __post_init__(self) -> None:
        _check_quantities(self.tolerance)


class Behavior(Part):
    scale_up: ScalingRules = field(default_factory=ScalingRules)
    scale_down: ScalingRules = field(default_factory=ScalingRules)


class HpaSpec(ScalerSpec):
    max_replicas: Count | None = None
    metrics: tuple[Metric, ...] = ()
    behavior: Behavior | None = None


class HpaStatus(Part):
    current_metrics: tuple[Metric, ...] = ()


class HorizontalPodAutoscaler(Scaler):
    spec: HpaSpec
    status: HpaStatus = field(default_factory=HpaStatus)

    def reading(self, index: int) -> Level | None:
        """Of `spec.metrics[index]`. The status has the spec's order, but lags behind an edit."""
        if index >= len(self.status.current_metrics):
            return None
        wanted, found = self.spec.metrics[index].source, self.status.current_metrics[index].source
        same = (wanted.name, wanted.container, wanted.metric) == (found.name, found.container, found.metric)
        return found.current if same else None


def _check_quantities(*quantities: Quantity | None) -> None:
    for quantity in quantities:
        if quantity is not None:
            parse_milli(quantity)
