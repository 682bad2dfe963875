"""Argo Rollouts, as far as they say whether one is at rest."""

from msgspec import field

from kube_rebalancer.model.base import Part
from kube_rebalancer.model.kube.podspec import Present
from kube_rebalancer.model.kube.workloads import ReplicaOwner, ScaledSpec, WorkloadStatus


class Canary(Part):
    max_surge: int | str = "25%"


class RolloutStrategy(Part):
    canary: Canary | None = None


class RolloutSpec(ScaledSpec):
    paused: bool = False
    strategy: RolloutStrategy = field(default_factory=RolloutStrategy)


class RolloutStatus(WorkloadStatus):
    observed_generation: str = ""  # type: ignore[assignment]
    phase: str = ""
    stable_rs: str = field(name="stableRS", default="")
    current_pod_hash: str = ""
    abort: bool = False
    controller_pause: bool = False
    pause_conditions: tuple[Present, ...] = ()


class Rollout(ReplicaOwner):
    spec: RolloutSpec = field(default_factory=RolloutSpec)
    status: RolloutStatus = field(default_factory=RolloutStatus)

    @property
    def upheaval(self) -> str | None:
        status = self.status
        if status.abort:
            return "is aborted"
        if self.spec.paused or status.controller_pause or status.pause_conditions:
            return "is paused"
        return (
            "is in a rollout" if status.stable_rs != status.current_pod_hash or not status.stable_rs else None
        )
