"""VerticalPodAutoscalers, as far as they size a new pod."""

from msgspec import field

from kube_rebalancer.model.base import ApiObject, Part
from kube_rebalancer.model.quantity import ResourceList, check_resources


class VpaTarget(Part):
    name: str
    kind: str = "Deployment"


class ContainerPolicy(Part):
    container_name: str = ""
    min_allowed: ResourceList = {}
    max_allowed: ResourceList = {}
    controlled_values: str = "RequestsAndLimits"

    def __post_init__(self) -> None:
        check_resources(self.min_allowed, self.max_allowed)


class ResourcePolicy(Part):
    container_policies: tuple[ContainerPolicy, ...] = ()


class UpdatePolicy(Part):
    update_mode: str = "Recreate"


class VpaSpec(Part):
    target_ref: VpaTarget | None = None
    update_policy: UpdatePolicy = field(default_factory=UpdatePolicy)
    resource_policy: ResourcePolicy = field(default_factory=ResourcePolicy)


class ContainerRecommendation(Part):
    container_name: str = ""
    target: ResourceList = {}

    def __post_init__(self) -> None:
        check_resources(self.target)


class Recommendation(Part):
    container_recommendations: tuple[ContainerRecommendation, ...] = ()


class VpaStatus(Part):
    recommendation: Recommendation = field(default_factory=Recommendation)


class VerticalPodAutoscaler(ApiObject):
    spec: VpaSpec = field(default_factory=VpaSpec)
    status: VpaStatus = field(default_factory=VpaStatus)
