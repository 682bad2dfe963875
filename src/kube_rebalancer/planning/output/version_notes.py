"""What a plan says, once, of a cluster whose scheduler is not one that we have tested."""

from kube_rebalancer.model.kube.podspec import PACKING_SCHEDULER
from kube_rebalancer.model.kube.versions import newer_than_tested
from kube_rebalancer.scheduler.ledger import Ledger

_PACKS = (
    "This cluster packs its nodes on purpose, with GKE's autoscaling profile optimize-utilization, so the "
    "pods that it places stay. To spread them, use the profile balanced, which Autopilot does not offer."
)


def future_notes(ledger: Ledger) -> list[str]:
    # kubectl's output has no server version, but no kubelet is newer than its server.
    version = ledger.snapshot.server_version or f"1.{ledger.minor_version}"
    packs = any(pod.spec.scheduler_name == PACKING_SCHEDULER for pod in ledger.pods.values())
    return [note for note in (newer_than_tested(version), _PACKS if packs else None) if note]
