"""VerticalPodAutoscalers, as far as they size a new pod."""

from msgspec import field

from kube_rebalancer.model.base import ApiObject, Count, Part
from kube_rebalancer.model.values.quantity import CPU, Quantity, ResourceList, check_resources, parse_milli


class VpaTarget(Part):
    name: str
    kind: str = "Deployment"


class CpuBoost(Part):
    type: str = "Factor"
    factor: Count = 1
    quantity: Quantity = 0

    def __post_init__(self) -> None:
        check_resources({CPU: self.quantity})

    def applied_to(self, milli: int) -> int:
        return milli + parse_milli(self.quantity) if self.type == "Quantity" else milli * max(self.factor, 1)


class StartupBoost(Part):
    cpu: CpuBoost | None = None


class ContainerPolicy(Part):
    container_name: str = ""
    min_allowed: ResourceList = {}
    max_allowed: ResourceList = {}
    controlled_values: str = "RequestsAndLimits"
    mode: str = "Auto"
    startup_boost: StartupBoost | None = None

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
    startup_boost: StartupBoost | None = None

    @property
    def recommends(self) -> bool:
        return self.update_policy.update_mode != "Off"

    @property
    def acts(self) -> bool:
        """A boost applies in the mode Off too."""
        policies = self.resource_policy.container_policies
        return bool(self.recommends or self.startup_boost or any(each.startup_boost for each in policies))

    def policy_for(self, container: str) -> ContainerPolicy:
        policies = {policy.container_name: policy for policy in self.resource_policy.container_policies}
        return policies.get(container) or policies.get("*") or ContainerPolicy()

    def boost_for(self, container: str) -> CpuBoost | None:
        policy = self.policy_for(container)
        boost = policy.startup_boost or self.startup_boost
        return boost.cpu if boost and policy.mode != "Off" else None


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
