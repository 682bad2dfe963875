"""What a reader of the plan should know."""

from collections.abc import Iterable, Iterator

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.podspec import PACKING_SCHEDULER
from kube_rebalancer.model.kube.versions import newer_than_tested
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.model.values.quantity import CPU, MEMORY, PODS
from kube_rebalancer.planning.output.setting_warnings import idle_annotations, idle_policy_values
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.state.pools import Pools
from kube_rebalancer.scheduler.ledger import Ledger

_MOST_OF_A_KIND = 5
_PACKS = (
    "This cluster packs its nodes on purpose, with GKE's autoscaling profile optimize-utilization, so the "
    "pods that it places stay. To spread them, use the profile balanced, which Autopilot does not offer."
)


def cluster_notes(ledger: Ledger, pools: Pools, spec: PolicySpec) -> list[str]:
    """They speak of the cluster as it is, so they are taken before any move is booked."""
    return [
        *future_notes(ledger),
        *accounting_notes(ledger),
        *_resources_not_offered(ledger, pools, spec),
        *_some(_full_nodes(ledger, pools, spec)),
        *_some(idle_policy_values(ledger, spec)),
        *_some(idle_annotations(ledger)),
    ]


def snapshot_notes(snapshot: Snapshot) -> list[str]:
    unreadable = sorted(f"{each.title} cannot be read: {each.error}." for each in snapshot.unreadable)
    return [*snapshot.notes, *_some(unreadable)]


def accounting_notes(ledger: Ledger) -> list[str]:
    notes = snapshot_notes(ledger.snapshot)
    requests = (ledger.shape(pod).requests for pod in ledger.pods.values())
    if unsized := sum(CPU not in each and MEMORY not in each for each in requests):
        counted = f"{unsized} of {len(ledger.pods)} pods request no CPU or memory, and so count as no load"
        notes.append(f"{counted}: every figure is of requests, not of usage.")
    return notes


def _some(notes: Iterable[str]) -> list[str]:
    found = list(notes)
    rest = len(found) - _MOST_OF_A_KIND
    return found if rest <= 1 else [*found[:_MOST_OF_A_KIND], f"There are {rest} more like these."]


def _resources_not_offered(ledger: Ledger, pools: Pools, spec: PolicySpec) -> Iterator[str]:
    for resource in dict.fromkeys(spec.balance.resources) if pools.pools else ():
        if not ledger.table.allocatable(resource)[pools.pooled].any():
            yield f"No node in any pool offers {resource}, so it is not balanced."


def pools_not_selected(ledger: Ledger, spec: PolicySpec, staying: list[tuple[Pod, Refusal]]) -> Iterator[str]:
    leaving = [pod for pod, why in staying if why.reason == Reason.WOULD_LEAVE_POOL]
    for key in spec.balance.pool_by:
        domain = ledger.table.topology(key).domain
        loose = sum(
            bool((domain[ledger.shape(pod).placement.allowed] != domain[ledger.table.index[pod.node]]).any())
            for pod in leaving
        )
        if loose:
            yield (
                f"balance.poolBy names {key}, but {loose} pods do not select nodes by it, so the scheduler "
                "would put their replacements in other pools. Turn on steering."
            )


def _full_nodes(ledger: Ledger, pools: Pools, spec: PolicySpec) -> Iterator[str]:
    table, held = ledger.table, ledger.staying[PODS]
    limits = table.allocatable(PODS)
    for node in (pools.pooled & (limits > 0) & (held >= limits)).nonzero()[0].tolist():
        if PODS not in spec.balance.resources:
            yield (
                f"{table.names[node]} is at its limit of {limits[node]} pods; "
                "add pods to balance.resources to even that out."
            )


def future_notes(ledger: Ledger) -> list[str]:
    # kubectl's output has no server version, but no kubelet is newer than its server.
    version = ledger.snapshot.server_version or f"1.{ledger.minor_version}"
    packs = any(pod.spec.scheduler_name == PACKING_SCHEDULER for pod in ledger.pods.values())
    return [note for note in (newer_than_tested(version), _PACKS if packs else None) if note]
