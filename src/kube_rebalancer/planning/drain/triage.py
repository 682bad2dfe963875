"""The quick look by which the guard lets an eviction through at once. A doubt is left to the drain."""

from datetime import datetime

from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.snapshot import Snapshot
from kube_rebalancer.planning.drain.departures import is_worth_withdrawing, never_surges
from kube_rebalancer.planning.drain.terms import Cause
from kube_rebalancer.planning.protections.owners import find_workload
from kube_rebalancer.planning.protections.subject import Setting, Subject
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.situation import Situation
from kube_rebalancer.planning.state.node_autoscalers import is_autoscaled
from kube_rebalancer.scheduler import filters
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.replacement import Admission
from kube_rebalancer.scheduler.rules import Rule, binds_placement
from kube_rebalancer.workloads import catalog


def why_not_held(
    ledger: Ledger, admission: Admission, pod: Pod, spec: PolicySpec, now: datetime, *, fit: bool
) -> Refusal | None:
    """`fit` says whether the books know every node."""
    if pod.mark is not None:
        return None  # Its Surge is under way.
    workload = find_workload(ledger.snapshot, pod)
    if isinstance(workload, Refusal):
        return None if workload.temporary or has_unknown_owner(ledger.snapshot, pod) else workload
    subject = Subject(pod, workload, spec, ledger, Setting(ledger.snapshot, spec, Situation(now=now)))
    if is_worth_withdrawing(subject):
        return None
    if refusal := never_surges(subject, Cause.EVICTION):
        return refusal
    shape = ledger.shape(admission.replacement(pod, workload))
    # Such a rule may come to hold when another pod has moved.
    rules: tuple[Rule, ...] = (*shape.terms, *shape.spreads)
    if not fit or any(map(binds_placement, rules)):
        return None
    fitting = filters.feasible(ledger, shape)
    if int(fitting.sum()) > fitting[ledger.table.index[pod.node]] or is_autoscaled(ledger.snapshot, spec):
        return None
    return Refusal(Reason.NO_FIT, "its replacement fits nowhere")


def has_unknown_owner(snapshot: Snapshot, pod: Pod) -> bool:
    """ReplicaSets are not watched, so one may be newer than the snapshot."""
    kind = catalog.pod_owners().get(pod.owner.kind) if pod.owner else None
    if not (pod.owner and kind and pod.owner.api_version == kind.api_version):
        return False
    found = snapshot.get(kind, pod.namespace, pod.owner.name)
    return not (found and pod.owner.may_name(found.metadata.uid))
