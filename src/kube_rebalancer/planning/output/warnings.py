"""What a move may cost although nothing stands in its way: failed requests, or a size that is not kept."""

from collections.abc import Iterable, Iterator

from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.services import (
    Service,
    heeding_readiness,
    pre_stop_seconds,
    serving_containers,
    unprobed,
)
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.output.plan import Problem, WorkloadName
from kube_rebalancer.planning.output.remedies import patch_command, patch_template
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.steps import Proposal
from kube_rebalancer.scheduler.landing import Certainty

# A network load balancer's defaults: three checks, ten seconds apart.
_HEALTH_CHECK_SECONDS = 30
_SLEEP_SECONDS = 15
_NOT_WITHDRAWN = (
    "For want of permission to patch pods/status, pods would be stopped while they are still in their "
    "Services, and a few requests may fail."
)


def warnings_for(
    snapshot: Snapshot, spec: PolicySpec, moves: Iterable[Proposal], *, draining: bool = False
) -> list[Problem]:
    """Each once for a workload, at its first pod."""
    services, found = snapshot.by_namespace(kinds.SERVICE), dict[tuple[str, Reason], Problem]()
    for move in moves:
        pod, workload = move.candidate.pod, move.candidate.mobility.workload
        # Snapshots before format 5 have no ports, and no probes either.
        behind = [e for e in heeding_readiness(services.get(pod.namespace, ()), pod.labels) if e.spec.ports]
        for why in (*(_of_traffic(behind, spec, move, draining=draining) if behind else ()), *_of_size(move)):
            where = pod.namespace, pod.name, pod.node, WorkloadName(workload.kind, workload.name)
            found.setdefault(
                (workload.key, why.reason), Problem(*where, why.reason, why.message, why.remedy, False)
            )
    return sorted(found.values(), key=lambda each: (each.reason, each.namespace, each.pod))


def withdrawal_notes(
    snapshot: Snapshot, spec: PolicySpec, situation: Situation, moves: Iterable[Proposal]
) -> list[str]:
    if situation.may_withdraw or not spec.limits.withdrawal:
        return []
    services, pods = snapshot.by_namespace(kinds.SERVICE), (each.candidate.pod for each in moves)
    return [_NOT_WITHDRAWN] * any(heeding_readiness(services.get(e.namespace, ()), e.labels) for e in pods)


def _of_traffic(
    services: list[Service], spec: PolicySpec, move: Proposal, *, draining: bool
) -> Iterator[Refusal]:
    workload = move.candidate.mobility.workload
    template = workload.template.spec
    if move.certainty != Certainty.STEERED and (bare := unprobed(services, template)):
        container, port = bare[0]
        probe = {"name": container.name, "readinessProbe": {"tcpSocket": {"port": port}}}
        message = "it has no readiness probe, so its replacement gets requests before it listens"
        yield Refusal(
            Reason.NO_READINESS_PROBE, message, remedy=patch_template(workload, "containers", [probe])
        )
    for service in services:
        title, is_external = f"the Service {service.metadata.name}", service.spec.type == "LoadBalancer"
        if is_external and not pre_stop_seconds(services, template):
            serving = serving_containers(services, template)
            hook = {"lifecycle": {"preStop": {"sleep": {"seconds": _SLEEP_SECONDS}}}}
            patch = patch_template(
                workload, "containers", [{"name": name, **hook} for name in sorted({e.name for e in serving})]
            )
            message = (
                f"the load balancer of {title} may still send to it when it stops, as it has no preStop sleep"
            )
            yield Refusal(Reason.NO_PRE_STOP, message, remedy=patch)
        if draining and service.spec.internal_traffic_policy == "Local":  # A rebalance leaves one pod.
            message = f"{title} keeps requests on their node, so the clients here may lose it"
            remedy = patch_command("service", service.key, {"spec": {"internalTrafficPolicy": "Cluster"}})
            yield Refusal(Reason.LOCAL_TRAFFIC, message, remedy=remedy)
        is_brief = spec.limits.min_overlap.total_seconds() < _HEALTH_CHECK_SECONDS
        if is_external and service.spec.external_traffic_policy == "Local" and is_brief:
            message = f"the load balancer of {title} uses a new node only after its health checks"
            remedy = f"Set limits.minOverlap: {_HEALTH_CHECK_SECONDS}s in the policy."
            yield Refusal(Reason.LOCAL_TRAFFIC, message, remedy=remedy)


def _of_size(move: Proposal) -> Iterator[Refusal]:
    pod, mobility = move.candidate.pod, move.candidate.mobility
    if pod.resized and move.candidate.shape.requests != mobility.replacement.requests:
        sizes = [
            {
                "name": each.name,
                "resources": {"requests": each.resources.requests, "limits": each.resources.limits},
            }
            for each in pod.spec.containers
            if each.name in {own.name for own in mobility.workload.template.spec.containers}
        ]
        message = "it was resized in place, and its replacement will not have that size"
        yield Refusal(Reason.RESIZED, message, remedy=patch_template(mobility.workload, "containers", sizes))
