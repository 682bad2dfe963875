"""Keeps each of the evictor's protections, or warns of the pods that lose it.

Where the profiles of one policy differ, the strictest counts.
"""

from collections.abc import Iterator

from kube_rebalancer.conversion.goals import Goal
from kube_rebalancer.conversion.notes import Note, listed, warning
from kube_rebalancer.conversion.original import DefaultEvictor, DefaultProtection
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.duration import format_duration
from kube_rebalancer.model.errors import quoted
from kube_rebalancer.model.policy import Allow, EmptyDirs

_CRITICAL_PRIORITY = 2_000_000_000
_CRITICAL_CLASSES = ("system-cluster-critical", "system-node-critical")

STAYING = (
    Note(
        "allow",
        "these stay until it names them: an only replica that cannot surge (Downtime), and pods with a GPU "
        "(Devices), of Argo Rollouts (Rollouts), of bare ReplicaSets (ReplicaSets) or on Karpenter's nodes "
        "(ConsolidatedNodes)",
    ),
    Note(
        "DefaultEvictor",
        "pods of Jobs, DaemonSets and custom controllers, and those with resource claims or with nowhere "
        "better to go, never move. The annotation descheduler.alpha.kubernetes.io/evict frees no pod",
    ),
)


def protections_for(goals: list[Goal]) -> tuple[Json, list[Note]]:
    evictors = [goal.use.evictor for goal in goals]
    settings: Json = {}
    allow, notes = [], [note for evictor in evictors for note in _lost(evictor)]
    if ages := [goal.use.min_pod_age for goal in goals if goal.use.min_pod_age is not None]:
        settings["protect.minPodAge"] = format_duration(max(ages))

    if all(each.lifts("PodsWithLocalStorage") for each in evictors):
        allow.append(Allow.LOCAL_STORAGE)
        which = "as in the original, a pod that moves loses its emptyDir data and leaves its hostPath behind"
        notes.append(warning("allow", which, "To keep such data, remove LocalStorage"))
    else:
        settings["protect.emptyDir"] = EmptyDirs.ALL
        which = (
            "pods become movable if each of their emptyDirs is in memory, injected or a service mesh's, "
            f"or if {names.SAFE_TO_EVICT} or {names.SAFE_VOLUMES} frees their volumes"
        )
        notes.append(warning("PodsWithLocalStorage", which))

    if all(each.lifts("SystemCriticalPods") for each in evictors):
        allow.append(Allow.SYSTEM_CRITICAL)
        which = "as in the original, system-critical pods may move"
        notes.append(warning("allow", which, "To keep them in place, remove SystemCritical"))

    # Most pods with claims are a StatefulSet's, so this keeps most of that protection.
    if any(each.adds("PodsWithPVC") for each in evictors):
        notes.append(Note("PodsWithPVC", "every StatefulSet stays, even one with no claim, until allowed"))
    elif sparing := [goal.use.title for goal in goals if goal.spares_stateful_sets]:
        notes.append(Note(sparing[0], "it spared StatefulSets, so no goal moves them until they are allowed"))
    else:
        allow.append(Allow.STATEFUL_SETS)
        which = "as in the original, pods of StatefulSets are evicted before their replacements start"
        notes.append(warning("allow", which, "To keep them in place, remove StatefulSets"))

    notes += _not_lifted(evictors)
    return settings | ({"allow": allow} if allow else {}), notes


def _lost(evictor: DefaultEvictor) -> Iterator[Note]:
    if evictor.adds("PodsWithPVC"):
        classes = [each.name for each in evictor.pod_protections.config.claims.protected_storage_classes]
        of = f" of the class {listed(classes)}, or of none," if classes else ""
        yield warning("PodsWithPVC", f"pods of Deployments with a PersistentVolumeClaim{of} become movable")
    if evictor.adds("PodsWithoutPDB"):
        yield warning("PodsWithoutPDB", "pods that no PodDisruptionBudget covers become movable")
    if priority := _protected_priority(evictor):
        which = f"pods become movable from {priority} up to the system-critical classes"
        yield warning("priorityThreshold", which)
    if evictor.min_replicas > 1:
        which = (
            f"pods of workloads with fewer than {evictor.min_replicas} replicas become movable, "
            "an only replica by starting its replacement first"
        )
        yield warning("minReplicas", which)
    # Without nodeFit, this selector has no effect.
    if evictor.node_fit and evictor.node_selector:
        which = f"pods that fit no other node with {quoted(evictor.node_selector)} become movable"
        remedy = "To move pods only among those nodes, add it to the policy's nodeSelector"
        yield warning("DefaultEvictor's nodeSelector", which, remedy)


def _protected_priority(evictor: DefaultEvictor) -> str | None:
    threshold = evictor.priority_threshold
    if evictor.lifts("SystemCriticalPods"):  # That lifts the threshold too.
        return None
    if threshold.value is not None and threshold.value < _CRITICAL_PRIORITY:
        return f"priority {threshold.value}"
    if threshold.name and threshold.name not in _CRITICAL_CLASSES:
        return f"the priority of {quoted(threshold.name)}"
    return None


def _not_lifted(evictors: list[DefaultEvictor]) -> Iterator[Note]:
    protection: DefaultProtection
    for protection in ("PodsWithLocalStorage", "SystemCriticalPods"):
        if len({each.lifts(protection) for each in evictors}) > 1:
            yield Note(protection, "not lifted, as only some of the profiles lifted it")
    for protection in ("DaemonSetPods", "FailedBarePods"):
        if any(each.lifts(protection) for each in evictors):
            yield Note(protection, "it cannot be lifted: those pods never move")
