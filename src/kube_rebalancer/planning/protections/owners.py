"""Finds the workload behind a pod, or says why it has none that could replace it."""

from collections.abc import Iterator

from kube_rebalancer.model import names
from kube_rebalancer.model.cooldowns import workload_key
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import Strategy
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.workloads import catalog
from kube_rebalancer.workloads.workload import Stray, Workload

_REASONS = {each.value: each for each in Reason}


def find_workload(snapshot: Snapshot, pod: Pod) -> Workload | Refusal:
    if names.MIRROR in pod.annotations or pod.annotations.get(names.CONFIG_SOURCE, "api") != "api":
        return Refusal(Reason.MIRROR_POD, "it is a static pod")
    if pod.owner is None:
        return Refusal(Reason.BARE_POD, "no controller would replace it")
    found = catalog.workload_behind(snapshot, pod.namespace, pod.owner)
    if isinstance(found, Workload):
        return found
    if pod.owner.kind in (Reason.DAEMON_SET, Reason.JOB):
        return Refusal(Reason(pod.owner.kind), found)
    if _is_handed_over(pod.owner.kind):
        return unfinished("it is being replaced by a Surge")
    return Refusal(Reason.UNKNOWN_OWNER, found)


def workload_of(snapshot: Snapshot, pod: Pod) -> Workload:
    found = find_workload(snapshot, pod)
    return found if isinstance(found, Workload) else Stray(pod)


def reason_for_kind(workload: Workload) -> Reason:
    """For a refusal that comes from the kind alone. Not every kind has a reason named after it."""
    return _REASONS.get(workload.kind, Reason.UNKNOWN_OWNER)


def unfinished(message: str) -> Refusal:
    return Refusal(Reason.WORKLOAD_UNSETTLED, message, True, "Wait for the run to end, or run `recover`.")


def unfinished_workloads(snapshot: Snapshot) -> Iterator[str]:
    """The keys of those that bear the mark of a move, themselves or on a pod."""
    for kind in catalog.api_kinds(Strategy.SCALE_CYCLE):
        for each in snapshot.all(kind):
            if names.MOVE_LABEL in each.metadata.labels:
                yield workload_key(each.metadata.namespace, kind.name, each.metadata.name)
    for pod in snapshot.pods.values():
        if pod.mark is not None and pod.active and pod.owner:
            if _is_handed_over(pod.owner.kind):
                yield workload_key(pod.namespace, pod.owner.kind, pod.owner.name)
            elif isinstance(workload := find_workload(snapshot, pod), Workload):
                yield workload.key


def _is_handed_over(owner_kind: str) -> bool:
    return any(kind.name == owner_kind for kind in catalog.api_kinds(Strategy.SURGE))
