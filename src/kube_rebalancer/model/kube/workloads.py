"""The controllers that own pods, and the objects that limit or resize them."""

from typing import Literal

from msgspec import field

from kube_rebalancer.model import names
from kube_rebalancer.model.base import ApiObject, Condition, Count, Int32, Labels, Metadata, Part
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.kube.podspec import PodSpec, Present
from kube_rebalancer.model.kube.selectors import LabelSelector
from kube_rebalancer.model.values.quantity import ResourceList, check_resources

ZERO = (0, "0", "0%")
"""The ways in which a count or a percentage can be none."""


class TemplateMetadata(Part):
    labels: Labels = {}


class Template(Part):
    spec: PodSpec
    metadata: TemplateMetadata = field(default_factory=TemplateMetadata)


class RollingUpdate(Part):
    max_surge: int | str = "25%"
    max_unavailable: int | str = "25%"


class DeploymentStrategy(Part):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate | None = None


class ScaledSpec(Part):
    replicas: Count = 1
    min_ready_seconds: Count = 0


class DeploymentSpec(ScaledSpec):
    paused: bool = False
    strategy: DeploymentStrategy = field(default_factory=DeploymentStrategy)


class TemplatedSpec(ScaledSpec):
    selector: LabelSelector | None = None
    template: Template | None = None


class WorkloadStatus(Part):
    observed_generation: int = 0
    replicas: int = 0
    updated_replicas: int = 0
    available_replicas: int = 0
    current_revision: str = ""
    update_revision: str = ""
    conditions: tuple[Condition, ...] = ()

    def __post_init__(self) -> None:
        self.conditions = tuple(each for each in self.conditions if each.type == "ReplicaFailure")


class ManagedSpec(Part):
    replicas: Present | None = field(name="f:replicas", default=None)


class ManagedFields(Part):
    spec: ManagedSpec | None = field(name="f:spec", default=None)


class FieldManager(Part):
    manager: str = ""
    operation: str = ""
    fields: ManagedFields | None = field(name="fieldsV1", default=None)


class ScaledMetadata(Metadata):
    """For the kinds that ScaleCycle may scale."""

    resource_version: str = ""
    managed_fields: tuple[FieldManager, ...] = ()
    """Only the managers of `spec.replicas` are kept."""

    def __post_init__(self) -> None:
        super().__post_init__()
        self.managed_fields = tuple(
            each
            for each in self.managed_fields
            if each.fields and each.fields.spec and each.fields.spec.replicas
        )


class ReplicaOwner(ApiObject):
    """What keeps a number of replicas running."""

    spec: ScaledSpec = field(default_factory=ScaledSpec)
    status: WorkloadStatus = field(default_factory=WorkloadStatus)

    @property
    def upheaval(self) -> str | None:
        """What must end a move, although it leaves the generation as it is."""
        return None

    @property
    def count_owner(self) -> str | None:
        """Who, going by the object itself, would fight a change of `spec.replicas`."""
        metadata = self.metadata
        if names.ARGO_TRACKING in metadata.annotations or "argocd.argoproj.io/instance" in metadata.labels:
            return "Argo CD"
        if any(f"{tool}.toolkit.fluxcd.io/name" in metadata.labels for tool in ("kustomize", "helm")):
            return "Flux"
        if owner := metadata.controller:
            return f"{owner.kind} {owner.name}"
        for each in metadata.managed_fields if isinstance(metadata, ScaledMetadata) else ():
            if each.operation == "Apply" or each.manager in _RECONCILING_MANAGERS:
                return f"field manager {each.manager}"
        return None


_RECONCILING_MANAGERS = ("argocd-controller", "kustomize-controller", "helm-controller")


class Deployment(ReplicaOwner):
    metadata: ScaledMetadata
    spec: DeploymentSpec = field(default_factory=DeploymentSpec)


class TemplatedController(ReplicaOwner):
    spec: TemplatedSpec = field(default_factory=TemplatedSpec)


class ReplicaSet(TemplatedController):
    pass


class StatefulSetSpec(TemplatedSpec):
    pod_management_policy: str = "OrderedReady"


class StatefulSet(TemplatedController):
    spec: StatefulSetSpec = field(default_factory=StatefulSetSpec)


class BudgetSpec(Part):
    selector: LabelSelector | None = None
    min_available: int | str | None = None
    max_unavailable: int | str | None = None
    unhealthy_pod_eviction_policy: str = "IfHealthyBudget"


class BudgetCondition(Condition):
    message: str = ""


class BudgetStatus(Part):
    observed_generation: int = 0
    disruptions_allowed: Int32 = 0
    current_healthy: Count = 0
    desired_healthy: Count = 0
    expected_pods: Count = 0
    conditions: tuple[BudgetCondition, ...] = ()

    def __post_init__(self) -> None:
        self.conditions = tuple(each for each in self.conditions if each.reason == "SyncFailed")

    @property
    def sync_failure(self) -> str | None:
        """Why it cannot be computed. It then allows nothing, and its other counts are stale."""
        return next((each.message or each.reason for each in self.conditions), None)


class Budget(ApiObject):
    spec: BudgetSpec = field(default_factory=BudgetSpec)
    status: BudgetStatus = field(default_factory=BudgetStatus)


class Target(Part):
    name: str
    kind: str = "Deployment"


class ScalerSpec(Part):
    scale_target_ref: Target


class Scaler(ApiObject):
    """What owns a replica count: a KEDA ScaledObject, and the base of a HorizontalPodAutoscaler."""

    spec: ScalerSpec

    @property
    def target_key(self) -> str:
        target = self.spec.scale_target_ref
        return workload_key(self.metadata.namespace, target.kind, target.name)


class Limit(Part):
    type: str = ""
    default: ResourceList = {}
    default_request: ResourceList = {}
    min: ResourceList = {}
    max: ResourceList = {}

    def __post_init__(self) -> None:
        check_resources(self.default, self.default_request, self.min, self.max)


class LimitRangeSpec(Part):
    limits: tuple[Limit, ...] = ()


class LimitRange(ApiObject):
    spec: LimitRangeSpec = field(default_factory=LimitRangeSpec)


class ScopeExpression(Part):
    scope_name: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"] = "Exists"
    values: tuple[str, ...] = ()


class ScopeSelector(Part):
    match_expressions: tuple[ScopeExpression, ...] = ()


class QuotaSpec(Part):
    scopes: tuple[str, ...] = ()
    scope_selector: ScopeSelector = field(default_factory=ScopeSelector)


class QuotaStatus(Part):
    hard: ResourceList = {}
    used: ResourceList = {}

    def __post_init__(self) -> None:
        check_resources(self.hard, self.used)


class ResourceQuota(ApiObject):
    spec: QuotaSpec = field(default_factory=QuotaSpec)
    status: QuotaStatus = field(default_factory=QuotaStatus)
