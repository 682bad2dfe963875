"""What a kind of workload says about itself. The defaults suit a controller of identical pods."""

from collections.abc import Collection
from typing import ClassVar

from kube_rebalancer.model.base import Metadata
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.kube.kinds import Kind
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.workloads import ReplicaOwner, Template, TemplatedController, TemplateMetadata
from kube_rebalancer.model.policy.spec import Allow, Strategy


class Workload:
    """A subclass is a kind. An instance is one workload, with the template that one of its pods came from."""

    api: ClassVar[Kind[ReplicaOwner]]
    """The object that users write, annotate and scale."""
    pod_owner: ClassVar[Kind[TemplatedController]]
    """What controls the pods and holds their template: `api` itself, or something that `api` controls."""
    short_name: ClassVar[str] = ""
    """As kubectl has it."""
    strategies: ClassVar[tuple[Strategy, ...]] = (Strategy.EVICT,)
    """Surge hands the old pod from `pod_owner` to `api`, so they must differ. ScaleCycle needs a
    `pod_owner` that honours deletion costs."""
    needs: ClassVar[Allow | None] = None
    """Without this in `allow`, its pods stay."""
    keeps_pod_names: ClassVar[bool] = False
    """Then a replacement has the old pod's labels too, and is created only once that has gone."""
    steerable: ClassVar[bool] = True
    """The webhook and the admission policy know only the pods of Deployments."""
    watched: ClassVar[bool] = True
    """Otherwise a run sees a change only when it reads the object afresh, just before a move."""
    stateful: ClassVar[bool] = False
    """Whether each replica holds something that the others do not."""

    def __init__(self, found: ReplicaOwner, template: Template) -> None:
        self.object = found
        self.template = template
        self.kind = self.api.name
        self.name = found.metadata.name
        self.key = workload_key(found.metadata.namespace, self.kind, self.name)

    @classmethod
    def accepts(cls, found: ReplicaOwner) -> bool:
        """Whether this object of `api` is a workload in its own right."""
        return True

    def has_made(self, pod: Pod) -> bool:
        """Whether the pod surely came from `template`, so that all else in it is admission's doing."""
        return self.api is not self.pod_owner or self.object.metadata.generation <= 1

    @property
    def title(self) -> str:
        return f"{self.kind} {self.name}"

    @property
    def replicas(self) -> int:
        return self.object.spec.replicas

    @property
    def unsettled(self) -> str | None:
        """Why it is not at rest and whole, in words that follow its title."""
        return "is in a rollout" if self.in_rollout else self.shortage

    @property
    def in_rollout(self) -> bool:
        status = self.object.status
        behind = status.observed_generation < self.object.metadata.generation
        return behind or status.updated_replicas < status.replicas or status.replicas > self.replicas

    @property
    def shortage(self) -> str | None:
        available = self.object.status.available_replicas
        return f"has {available} of {self.replicas} replicas available" if available < self.replicas else None

    @property
    def against_surge(self) -> str | None:
        """What in its own settings forbids an extra pod, although its kind permits one."""
        return None

    @property
    def rolls_out_all_at_once(self) -> bool:
        """Whether a rollout may stop every replica before a new one is Ready."""
        return False

    def holds_back(self, pod: Pod, siblings: Collection[Pod]) -> str | None:
        """Why it would not create this pod's replacement now. `siblings` include the pod."""
        return None


class Stray(Workload):
    """The pod itself is the best guess at its replacement."""

    def __init__(self, pod: Pod) -> None:
        self.kind, self.name = (pod.owner.kind, pod.owner.name) if pod.owner else ("Pod", pod.name)
        self.object = ReplicaOwner(Metadata(self.name, pod.namespace))
        self.template = Template(pod.spec, TemplateMetadata(pod.labels))
        self.key = workload_key(pod.namespace, self.kind, self.name)

    def has_made(self, pod: Pod) -> bool:
        return False
