"""The pods that stay whatever the balance, as a list of named rules."""

from collections.abc import Callable
from datetime import datetime
from typing import NamedTuple

from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.duration import parse_duration
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.pod import Pod
from kube_rebalancer.model.podspec import DEFAULT_SCHEDULER, Volume
from kube_rebalancer.model.policy import Allow, PolicySpec
from kube_rebalancer.model.quantity import is_extended
from kube_rebalancer.model.selectors import selects
from kube_rebalancer.planning.reasons import Reason, Refusal
from kube_rebalancer.planning.workload import Workload
from kube_rebalancer.scheduler.ledger import Ledger

_CRITICAL_PRIORITY = 2_000_000_000
_MESH_VOLUMES = frozenset({"workload-socket", "credential-socket", "workload-certs"})
_MESH_PREFIXES = ("istio-", "linkerd-", "kuma-", "consul-connect-")
# Network interfaces are counted as devices, but are made anew for each pod.
_NETWORK_RESOURCES = "vpc.amazonaws.com/"


class Subject(NamedTuple):
    pod: Pod
    workload: Workload
    spec: PolicySpec
    ledger: Ledger

    @property
    def annotated(self) -> dict[str, dict[str, str]]:
        namespace = self.ledger.snapshot.get(kinds.NAMESPACE, "", self.pod.namespace)
        return {
            f"{self.workload.kind} {self.workload.name}": self.workload.object.metadata.annotations,
            f"namespace {self.pod.namespace}": namespace.metadata.annotations if namespace else {},
        }

    def allows(self, permission: Allow) -> bool:
        granted = (_words(annotations.get(names.ALLOW)) for annotations in self.annotated.values())
        return permission in self.spec.allow or any(permission in words for words in granted)


def protection(subject: Subject) -> Refusal | None:
    return next(filter(None, (rule(subject) for rule in _RULES)), None)


def timed_opt_out(pod: Pod, now: datetime) -> Refusal | None:
    """Karpenter's annotation may hold a duration, which protects the pod for that long after it starts."""
    value = pod.annotations.get(names.DO_NOT_DISRUPT)
    if value is None:
        return None
    try:
        span = parse_duration(value)
    except InputError:
        return None
    if span and (pod.started is None or now - pod.started < span):
        return Refusal(Reason.OPTED_OUT, f"{names.DO_NOT_DISRUPT} protects its first {value}", temporary=True)
    return None


def _not_selected(subject: Subject) -> Refusal | None:
    pod, spec = subject.pod, subject.spec
    if not selects(
        spec.namespace_selector.compile(), subject.ledger.snapshot.namespace_labels(pod.namespace)
    ):
        return Refusal(Reason.NOT_SELECTED, "the policy's namespaceSelector leaves it out")
    if not selects(spec.pod_selector.compile(), pod.labels):
        return Refusal(Reason.NOT_SELECTED, "the policy's podSelector leaves it out")
    return None


def _opted_out(subject: Subject) -> Refusal | None:
    own = subject.pod.annotations
    for place, annotations in {"the pod": own, **subject.annotated}.items():
        if names.is_on(annotations.get(names.SKIP)):
            return Refusal(Reason.OPTED_OUT, f"{place} is annotated {names.SKIP}")
    if own.get(names.SAFE_TO_EVICT) in ("false", "on-completion"):
        return Refusal(
            Reason.OPTED_OUT, f"the pod is annotated {names.SAFE_TO_EVICT}={own[names.SAFE_TO_EVICT]}"
        )
    if own.get(names.DO_NOT_DISRUPT) == "true":
        return Refusal(Reason.OPTED_OUT, f"the pod is annotated {names.DO_NOT_DISRUPT}=true")
    if names.PREFER_NO_EVICTION in own:
        return Refusal(Reason.OPTED_OUT, f"the pod is annotated {names.PREFER_NO_EVICTION}")
    return None


def _stateful(subject: Subject) -> Refusal | None:
    if subject.workload.kind == kinds.STATEFUL_SET.name and not subject.allows(Allow.STATEFUL_SETS):
        return Refusal(Reason.STATEFUL_SET, f"it belongs to StatefulSet {subject.workload.name}")
    return None


def _critical(subject: Subject) -> Refusal | None:
    spec = subject.pod.spec
    critical = spec.priority >= _CRITICAL_PRIORITY or spec.priority_class_name.startswith("system-")
    if critical and not subject.allows(Allow.SYSTEM_CRITICAL):
        return Refusal(Reason.SYSTEM_CRITICAL, "it has a system-critical priority")
    return None


def _local_storage(subject: Subject) -> Refusal | None:
    pod = subject.pod
    if not pod.spec.volumes or subject.allows(Allow.LOCAL_STORAGE):
        return None
    for volume in subject.ledger.volumes.volumes(pod):
        if volume.spec.host_path:
            return Refusal(Reason.LOCAL_STORAGE, f"volume {volume.metadata.name} is a path on its node")
    if pod.annotations.get(names.SAFE_TO_EVICT) == "true":
        return None
    disposable = {*subject.spec.protect.disposable_volumes, *_words(pod.annotations.get(names.SAFE_VOLUMES))}
    for mounted in pod.spec.volumes:
        if mounted.host_path:
            return Refusal(Reason.LOCAL_STORAGE, f"hostPath volume {mounted.name} would be left behind")
        if mounted.name not in disposable and _holds_data(mounted, subject.workload):
            advice = "list it in protect.disposableVolumes if that is fine"
            return Refusal(Reason.LOCAL_STORAGE, f"emptyDir {mounted.name} would be lost; {advice}")
    return None


def _holds_data(volume: Volume, workload: Workload) -> bool:
    if volume.empty_dir is None or volume.empty_dir.medium:
        return False
    injected = all(volume.name != stated.name for stated in workload.template.spec.volumes)
    return not (injected or volume.name in _MESH_VOLUMES or volume.name.startswith(_MESH_PREFIXES))


def _devices(subject: Subject) -> Refusal | None:
    for resource in sorted(subject.ledger.shape(subject.pod).requests):
        if is_extended(resource) and not resource.startswith(_NETWORK_RESOURCES):
            return None if subject.allows(Allow.DEVICES) else Refusal(Reason.DEVICES, f"it holds {resource}")
    return None


def _unpredictable(subject: Subject) -> Refusal | None:
    template = subject.workload.template.spec
    if template.node_name:
        return Refusal(Reason.WOULD_RETURN, "its template sets nodeName")
    why = beyond_model(subject.ledger, subject.pod)
    if template.scheduling_gates:
        why = "its replacement would wait at a scheduling gate"
    if any(volume.ephemeral for volume in template.volumes):
        why = "its replacement would need a new ephemeral volume"
    return Refusal(Reason.UNPREDICTABLE, why) if why else None


def beyond_model(ledger: Ledger, pod: Pod) -> str | None:
    """What about the pod our model of the scheduler cannot judge."""
    if pod.spec.scheduler_name != DEFAULT_SCHEDULER:
        return f"it is placed by the scheduler {pod.spec.scheduler_name}"
    if pod.spec.resource_claims:
        return "it has resource claims, which only their drivers can place"
    if any(volume.is_inline_disk for volume in pod.spec.volumes):
        return "it mounts a disk directly, without a claim"
    if unbound := [claim.metadata.name for claim in ledger.volumes.claims(pod) if not claim.bound]:
        return f"its claim {unbound[0]} is not bound"
    return None


def _words(value: str | None) -> set[str]:
    return {word.strip() for word in (value or "").split(",")}


_RULES: tuple[Callable[[Subject], Refusal | None], ...] = (
    _not_selected,
    _opted_out,
    _stateful,
    _critical,
    _local_storage,
    _devices,
    _unpredictable,
)
