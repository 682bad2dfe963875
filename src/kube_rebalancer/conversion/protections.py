"""Keeps each of the evictor's protections. Where the profiles of one policy differ, the strictest counts."""

from collections.abc import Iterator, Mapping

from kube_rebalancer.conversion.descheduler_policy import DefaultEvictor, DefaultProtection
from kube_rebalancer.conversion.goals import ConvertedPlugin, unprotected
from kube_rebalancer.conversion.notes import Gravity, Note, warning
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import quoted
from kube_rebalancer.model.policy.spec import LOWEST_PRIORITY, Allow, EmptyDirs, Strategy
from kube_rebalancer.model.values.duration import format_duration

_BUILT_IN_CLASSES = {"system-cluster-critical": 2_000_000_000, "system-node-critical": 2_000_001_000}

STAYING = Note(
    "allow",
    "pods of Jobs, DaemonSets and custom controllers never move. `plan` says what it takes to move GPU pods, "
    "Argo Rollouts, pods on Karpenter's nodes, and only replicas that cannot surge",
)


def protections_for(goals: list[ConvertedPlugin], priorities: Mapping[str, int]) -> tuple[Json, list[Note]]:
    """`priorities` has the value of each PriorityClass in the file."""
    evictors = [goal.use.evictor for goal in goals]
    ages = [goal.use.min_pod_age for goal in goals if goal.use.min_pod_age is not None]
    replicas = max(each.min_replicas for each in evictors)
    priority, notes = _below_priority(evictors, {**priorities, **_BUILT_IN_CLASSES})
    settings: Json = {
        "protect.minPodAge": format_duration(max(ages)) if ages else None,
        "protect.minReplicas": replicas if replicas > 1 else None,
        "protect.belowPriority": priority,
        "protect.claims": any(each.adds("PodsWithPVC") for each in evictors) or None,
        "protect.withoutBudget": any(each.adds("PodsWithoutPDB") for each in evictors) or None,
    }
    allow = []

    # No field picks out these pods, so no move may cost any pod a replica or its data.
    gaps = list(unprotected(goals))
    if gaps:
        settings["strategy"] = Strategy.SURGE
    for topic, pods in gaps:
        text = (
            f"a policy cannot single out {pods}, which descheduler spared. So that no move costs a replica "
            "or data, strategy is Surge and protect.localStorage is on"
        )
        notes.append(Note(topic, text))

    if not gaps and all(each.lifts("PodsWithLocalStorage") for each in evictors):
        allow.append(Allow.LOCAL_STORAGE)
        which = "as in the original, a pod that moves loses its emptyDir data and leaves its hostPath behind"
        notes.append(warning("allow", which, "To keep such data, remove LocalStorage", Gravity.HARM))
    else:
        settings |= {"protect.emptyDir": EmptyDirs.ALL, "protect.localStorage": True}
        text = (
            "every pod with an emptyDir or a hostPath stays, even for a service mesh's volume. To let those "
            "move whose volumes are injected or declared disposable, remove protect.localStorage"
        )
        notes.append(Note("PodsWithLocalStorage", text))

    if all(each.lifts("SystemCriticalPods") for each in evictors):
        allow.append(Allow.SYSTEM_CRITICAL)
        which = "as in the original, system-critical pods may move"
        notes.append(warning("allow", which, "To keep them in place, remove SystemCritical", Gravity.HARM))

    if sparing := [goal.use.title for goal in goals if goal.spares_stateful_sets]:
        notes.append(Note(sparing[0], "it spared StatefulSets, so no goal moves them until they are allowed"))
    elif not gaps:
        allow.append(Allow.STATEFUL_SETS)
        which = "as in the original, pods of StatefulSets are evicted before their replacements start"
        notes.append(warning("allow", which, "To keep them in place, remove StatefulSets", Gravity.HARM))

    notes += _stricter(evictors)
    return settings | ({"allow": allow} if allow else {}), notes


def _below_priority(
    evictors: list[DefaultEvictor], classes: Mapping[str, int]
) -> tuple[int | None, list[Note]]:
    values, notes = [], []
    # Lifting SystemCriticalPods lifts the threshold too.
    for threshold in (each.priority_threshold for each in evictors if not each.lifts("SystemCriticalPods")):
        if threshold.value is not None:
            values.append(threshold.value)
        elif threshold.name in classes:
            values.append(classes[threshold.name])
        elif threshold.name:
            values.append(LOWEST_PRIORITY)
            which = (
                f"the file has no PriorityClass {quoted(threshold.name)}, "
                "so protect.belowPriority is the lowest there is and no pod moves"
            )
            remedy = "Set it to that class's value, or add `kubectl get priorityclass -o yaml` to the input"
            notes.append(warning("priorityThreshold", which, remedy, Gravity.IDLE))
    return min(values, default=None), notes


def _stricter(evictors: list[DefaultEvictor]) -> Iterator[Note]:
    configs = (each.pod_protections.config for each in evictors if each.adds("PodsWithPVC"))
    if any(each.claims.protected_storage_classes for each in configs):
        yield Note("protectedStorageClasses", "protect.claims keeps the pods with a claim of any class")
    protection: DefaultProtection
    for protection in ("PodsWithLocalStorage", "SystemCriticalPods"):
        if len({each.lifts(protection) for each in evictors}) > 1:
            yield Note(protection, "not lifted, as only some of the profiles lifted it")
    for protection in ("DaemonSetPods", "FailedBarePods"):
        if any(each.lifts(protection) for each in evictors):
            yield Note(protection, "it cannot be lifted: those pods never move")
