"""The rules that say "never": the pod stays until someone changes something."""

from collections.abc import Iterator

from kube_rebalancer.model import names
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.pod import Pod
from kube_rebalancer.model.kube.podspec import DEFAULT_SCHEDULER, DEVICE_CLAIM, PACKING_SCHEDULER
from kube_rebalancer.model.kube.selectors import selects
from kube_rebalancer.model.policy.spec import Allow
from kube_rebalancer.model.values.quantity import is_extended
from kube_rebalancer.model.values.words import counted
from kube_rebalancer.planning.protections.owners import reason_for_kind
from kube_rebalancer.planning.protections.subject import Subject
from kube_rebalancer.planning.reasons import Lever, Lift, Reason, Refusal
from kube_rebalancer.scheduler.ledger import Ledger
from kube_rebalancer.scheduler.volumes import claim_names

_CRITICAL_PRIORITY = 2_000_000_000
_MOST_FIELDS_NAMED = 3
_LONGEST_PATH = 200
_PACKED = f"this cluster packs its nodes on purpose, with the scheduler {PACKING_SCHEDULER}"
# Network interfaces are counted as devices, but are made anew for each pod.
_NETWORK_RESOURCES = "vpc.amazonaws.com/"
# Any one of these in a namespace may limit or resize any of its pods.
_GOVERNING_KINDS = {
    kind.name
    for kind in (kinds.BUDGET, kinds.HPA, kinds.SCALED_OBJECT, kinds.VPA, kinds.LIMIT_RANGE, kinds.QUOTA)
}


def other_namespace(subject: Subject) -> Iterator[Refusal]:
    namespaces = subject.setting.situation.namespaces
    if namespaces and subject.pod.namespace not in namespaces:
        yield Refusal(Reason.NOT_SELECTED, "--namespace leaves it out", remedy="Add its namespace.")


def not_selected(subject: Subject) -> Iterator[Refusal]:
    pod, setting, snapshot = subject.pod, subject.setting, subject.ledger.snapshot
    selector = setting.namespace_selector
    if selector and not selects(selector, snapshot.namespace_labels(pod.namespace)):
        yield Refusal(Reason.NOT_SELECTED, "the policy's namespaceSelector leaves it out")
    if setting.pod_selector and not selects(setting.pod_selector, pod.labels):
        yield Refusal(Reason.NOT_SELECTED, "the policy's podSelector leaves it out")


def skipped(subject: Subject) -> Iterator[Refusal]:
    for place, annotations in {"the pod": subject.pod.annotations, **subject.annotated}.items():
        if annotations and names.is_on(annotations.get(names.SKIP)):
            yield Refusal(Reason.OPTED_OUT, f"{place} is annotated {names.SKIP}")


def opted_out(subject: Subject) -> Iterator[Refusal]:
    own = subject.pod.annotations
    yield from skipped(subject)
    if (safe := own.get(names.SAFE_TO_EVICT)) in ("false", "on-completion"):
        yield Refusal(Reason.OPTED_OUT, f"the pod is annotated {names.SAFE_TO_EVICT}={safe}")
    if own.get(names.DO_NOT_DISRUPT) == "true":
        yield Refusal(Reason.OPTED_OUT, f"the pod is annotated {names.DO_NOT_DISRUPT}=true")
    if names.PREFER_NO_EVICTION in own:
        yield Refusal(Reason.OPTED_OUT, f"the pod is annotated {names.PREFER_NO_EVICTION}")
    if responders := subject.pod.spec.eviction_responders:
        message = f"its eviction responder {responders[0].name} wants a say before it goes"
        yield Refusal(Reason.OPTED_OUT, message, remedy="Move it with an EvictionRequest.")


def protected_by_policy(subject: Subject) -> Iterator[Refusal]:
    """Someone has asked for each of these by name, so neither `allow` nor advice lifts one."""
    pod, workload, protect = subject.pod, subject.workload, subject.spec.protect
    if protect.min_replicas is not None and workload.replicas < protect.min_replicas:
        has = f"{workload.title} has {counted(workload.replicas, 'replica')}"
        yield Refusal(Reason.FEW_REPLICAS, f"{has}, and protect.minReplicas is {protect.min_replicas}")
    if protect.below_priority is not None and pod.spec.priority >= protect.below_priority:
        message = (
            f"its priority is {pod.spec.priority}, and protect.belowPriority is {protect.below_priority}"
        )
        yield Refusal(Reason.HIGH_PRIORITY, message)
    if protect.claims and claim_names(pod):
        yield Refusal(Reason.HAS_CLAIM, "it has a PersistentVolumeClaim, and protect.claims is on")
    if protect.without_budget and not subject.setting.has_budget(pod):
        yield Refusal(Reason.NO_BUDGET, "no PodDisruptionBudget selects it, and protect.withoutBudget is on")
    if protect.local_storage and (local := [v.name for v in pod.spec.volumes if v.empty_dir or v.host_path]):
        message = f"its volume {local[0]} is on its node, and protect.localStorage is on"
        yield Refusal(Reason.HAS_LOCAL_VOLUME, message)


def _unless_allowed(subject: Subject, permission: Allow, reason: Reason, message: str) -> Iterator[Refusal]:
    if not subject.allows(permission):
        yield Refusal(reason, message, lift=Lift(Lever.ALLOW, permission))


def guarded_kind(subject: Subject) -> Iterator[Refusal]:
    workload, permission = subject.workload, subject.workload.needs
    if permission and not subject.allows(permission):
        message, lift = f"it belongs to {workload.title}", Lift(Lever.ALLOW, permission)
        yield Refusal(reason_for_kind(workload), message, remedy=f"Allow {permission}.", lift=lift)


def critical(subject: Subject) -> Iterator[Refusal]:
    spec = subject.pod.spec
    if spec.priority >= _CRITICAL_PRIORITY or spec.priority_class_name.startswith("system-"):
        message = "it has a system-critical priority"
        yield from _unless_allowed(subject, Allow.SYSTEM_CRITICAL, Reason.SYSTEM_CRITICAL, message)


def devices(subject: Subject) -> Iterator[Refusal]:
    requests = subject.ledger.shape(subject.pod).requests
    if held := sorted(
        each for each in requests if is_extended(each) and not each.startswith(_NETWORK_RESOURCES)
    ):
        yield from _unless_allowed(subject, Allow.DEVICES, Reason.DEVICES, f"it holds {held[0]}")


def unpredictable(subject: Subject) -> Iterator[Refusal]:
    template = subject.workload.template.spec
    if template.node_name:
        yield Refusal(Reason.WOULD_RETURN, "its template sets nodeName", remedy="Remove nodeName.")
    why = beyond_model(subject.ledger, subject.pod)
    if template.scheduling_gates:
        why = "its replacement would wait at a scheduling gate"
    if template.has_ephemeral_volume:
        why = "its replacement would need a new ephemeral volume"
    if why:
        remedy = "Use GKE's autoscaling profile balanced." if why == _PACKED else ""
        yield Refusal(Reason.UNPREDICTABLE, why, remedy=remedy)


def under_unreadable_rule(subject: Subject) -> Iterator[Refusal]:
    namespace = subject.pod.namespace
    titles = (
        each.title
        for each in subject.ledger.snapshot.unreadable
        if (each.namespace == namespace and each.kind in _GOVERNING_KINDS)
        or (each.kind, each.name) == (kinds.NAMESPACE.name, namespace)  # It may have opted out.
    )
    for title in sorted(titles):
        message = f"{title} may apply to it, and cannot be read"
        yield Refusal(Reason.UNPREDICTABLE, message, remedy="Mend that object.")


def is_queued(pod: Pod) -> bool:
    return "kueue.x-k8s.io/managed" in pod.labels or "kueue.x-k8s.io/queue-name" in pod.labels


def beyond_model(ledger: Ledger, pod: Pod) -> str | None:
    """What about the pod our model of the scheduler cannot judge."""
    if pod.spec.scheduler_name == PACKING_SCHEDULER:
        return _PACKED
    if pod.spec.scheduler_name != DEFAULT_SCHEDULER:
        return f"it is placed by the scheduler {pod.spec.scheduler_name}"
    if is_queued(pod):
        return "Kueue admits each of its pods from a quota of its own"
    if pod.spec.scheduling_group or pod.spec.workload_ref:
        return "it is scheduled together with its pod group"
    if DEVICE_CLAIM in pod.spec.resource_claims:
        return "it got its devices through a resource claim, which only their driver can place"
    if pod.spec.resource_claims:
        return "it has resource claims, which only their drivers can place"
    if any(volume.is_inline_disk for volume in pod.spec.volumes):
        return "it mounts a disk directly, without a claim"
    if unbound := [claim.metadata.name for claim in ledger.volumes.claims(pod) if not claim.bound]:
        return f"its claim {unbound[0]} is not bound"
    if unknown := pod.spec.unknown_fields:
        fields = ", ".join(repr(path[:_LONGEST_PATH]) for path in unknown[:_MOST_FIELDS_NAMED])
        more = " and more" if len(unknown) > _MOST_FIELDS_NAMED else ""
        return f"its spec has {fields}{more}, which this release does not know"
    return None
