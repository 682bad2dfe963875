"""The kinds that planning reads. The API reader, the file reader and the permission check share this list."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from kube_rebalancer.model import names, usage
from kube_rebalancer.model.base import ApiObject
from kube_rebalancer.model.kube import autoscalers, jobs, rollouts, storage, workloads
from kube_rebalancer.model.kube.node import Node
from kube_rebalancer.model.kube.pod import ApiPod
from kube_rebalancer.model.kube.services import Service
from kube_rebalancer.model.kube.vertical_autoscalers import VerticalPodAutoscaler


@dataclass(frozen=True)
class Resource:
    """Where a kind lives in the API."""

    name: str
    api_version: str
    plural: str
    namespaced: bool = True
    custom: bool = False
    """Defined by a CRD that a cluster need not have."""
    optional: bool = False
    """Without the permission to list it we only do less, and nothing unsafe."""

    @property
    def group(self) -> str:
        return self.api_version.rpartition("/")[0]

    def path(self, namespace: str = "", name: str = "") -> str:
        root = f"/apis/{self.api_version}" if self.group else f"/api/{self.api_version}"
        scope = f"/namespaces/{namespace}" if namespace and self.namespaced else ""
        return f"{root}{scope}/{self.plural}/{name}".rstrip("/")


T_co = TypeVar("T_co", bound=ApiObject, covariant=True)


@dataclass(frozen=True, kw_only=True)
class Kind(Resource, Generic[T_co]):
    type: type[T_co]


NODE = Kind("Node", "v1", "nodes", False, type=Node)
NAMESPACE = Kind("Namespace", "v1", "namespaces", False, type=ApiObject)
POD = Kind("Pod", "v1", "pods", type=ApiPod)
SERVICE = Kind("Service", "v1", "services", type=Service)
DEPLOYMENT = Kind("Deployment", "apps/v1", "deployments", type=workloads.Deployment)
REPLICA_SET = Kind("ReplicaSet", "apps/v1", "replicasets", type=workloads.ReplicaSet)
STATEFUL_SET = Kind("StatefulSet", "apps/v1", "statefulsets", type=workloads.StatefulSet)
BUDGET = Kind("PodDisruptionBudget", "policy/v1", "poddisruptionbudgets", type=workloads.Budget)
LIMIT_RANGE = Kind("LimitRange", "v1", "limitranges", type=workloads.LimitRange)
QUOTA = Kind("ResourceQuota", "v1", "resourcequotas", type=workloads.ResourceQuota)
CLAIM = Kind("PersistentVolumeClaim", "v1", "persistentvolumeclaims", type=storage.Claim)
VOLUME = Kind("PersistentVolume", "v1", "persistentvolumes", False, type=storage.PersistentVolume)
STORAGE_CLASS = Kind("StorageClass", "storage.k8s.io/v1", "storageclasses", False, type=storage.StorageClass)
CSI_NODE = Kind("CSINode", "storage.k8s.io/v1", "csinodes", False, type=storage.CsiNode)
ATTACHMENT = Kind(
    "VolumeAttachment", "storage.k8s.io/v1", "volumeattachments", False, type=storage.VolumeAttachment
)
HPA = Kind(
    "HorizontalPodAutoscaler",
    "autoscaling/v2",
    "horizontalpodautoscalers",
    type=autoscalers.HorizontalPodAutoscaler,
)
SCALED_OBJECT = Kind("ScaledObject", "keda.sh/v1alpha1", "scaledobjects", type=workloads.Scaler, custom=True)
VPA = Kind(
    "VerticalPodAutoscaler",
    "autoscaling.k8s.io/v1",
    "verticalpodautoscalers",
    type=VerticalPodAutoscaler,
    custom=True,
)
ROLLOUT = Kind(
    "Rollout", "argoproj.io/v1alpha1", "rollouts", type=rollouts.Rollout, custom=True, optional=True
)

PLANNING_KINDS: tuple[Kind[ApiObject], ...] = (
    NODE,
    NAMESPACE,
    POD,
    DEPLOYMENT,
    REPLICA_SET,
    STATEFUL_SET,
    BUDGET,
    SERVICE,
    LIMIT_RANGE,
    QUOTA,
    CLAIM,
    VOLUME,
    STORAGE_CLASS,
    CSI_NODE,
    ATTACHMENT,
    HPA,
    SCALED_OBJECT,
    VPA,
    ROLLOUT,
)

JOB = Kind("Job", "batch/v1", "jobs", type=jobs.Job, optional=True)
# A rebalance moves no pod of a Job, and clusters keep finished ones by the thousand.
DRAIN_KINDS: tuple[Kind[ApiObject], ...] = (*PLANNING_KINDS, JOB)

POD_METRICS = Kind("PodMetrics", "metrics.k8s.io/v1beta1", "pods", type=usage.PodMetrics)
NODE_METRICS = Kind("NodeMetrics", "metrics.k8s.io/v1beta1", "nodes", False, type=usage.NodeMetrics)

POLICY = Resource("RebalancePolicy", names.API_VERSION, "rebalancepolicies", False)
LEASE = Resource("Lease", "coordination.k8s.io/v1", "leases")
CONFIG_MAP = Resource("ConfigMap", "v1", "configmaps")
EVENT = Resource("Event", "v1", "events")
