"""What each plugin becomes. One that would act on quite other pods here is left out instead."""

from collections.abc import Iterator
from datetime import timedelta
from math import ceil
from typing import NamedTuple

import msgspec

from kube_rebalancer.conversion import descheduler_policy as theirs
from kube_rebalancer.conversion.notes import Gravity, Note, listed, warning
from kube_rebalancer.conversion.profiles import Use
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import quoted
from kube_rebalancer.model.policy.spec import Load, Mode, Prometheus
from kube_rebalancer.model.values.duration import format_duration

ALL_OFF: Json = {
    "balance.tolerancePoints": 100,
    "balance.spreadReplicas": False,
    "balance.repairRules": False,
}
"""For the goals that are on by default."""

_LONGEST_AGE = 8760 * 3600
_MOST_RESTARTS = 1_000_000
_RULES = {
    "required": "required node affinity",
    "preferred": "preferred node affinity",
    "anti-affinity": "required pod anti-affinity",
    "soft anti-affinity": "preferred pod anti-affinity",
    "affinity": "pod affinity",
    "DoNotSchedule": "DoNotSchedule spread constraints",
    "ScheduleAnyway": "ScheduleAnyway spread constraints",
    "PreferNoSchedule": "PreferNoSchedule taints",
}


class ConvertedPlugin(NamedTuple):
    use: Use
    settings: Json
    """By their paths in the spec, with None for the default. Empty if the plugin is left out."""
    notes: tuple[Note, ...] = ()
    rules: tuple[str, ...] = ()
    """The kinds of rule that the plugin repaired."""
    spares_stateful_sets: bool = False
    node_limit: int | None = None
    spared: tuple[tuple[str, str], ...] = ()
    """Pods that the plugin never took and that the goal may, each after the argument that spared them."""
    takes_any_pod: bool = False
    """Whether the plugin, given the occasion, evicted whatever its selectors and its evictor let it."""


def goal_of(use: Use, original: theirs.Original) -> ConvertedPlugin:
    repair = {"balance.repairRules": True}
    match plugin := use.plugin:
        case theirs.LowNodeUtilization():
            return _spread(use, plugin, original)
        case theirs.HighNodeUtilization():
            return _pack(use, plugin)
        case theirs.RemoveDuplicates():
            return _duplicates(use, plugin)
        case theirs.RemovePodsViolatingTopologySpreadConstraint():
            return ConvertedPlugin(use, repair, rules=plugin.constraints or ("DoNotSchedule",))
        case theirs.RemovePodsViolatingInterPodAntiAffinity():
            return ConvertedPlugin(use, repair, rules=("anti-affinity",))
        case theirs.RemovePodsViolatingNodeAffinity():
            return ConvertedPlugin(
                use, repair, rules=tuple(each.split("During")[0] for each in plugin.node_affinity_type)
            )
        case theirs.RemovePodsViolatingNodeTaints():
            return _taints(use, plugin)
        case theirs.RemovePodsHavingTooManyRestarts():
            return _restarts(use, plugin)
        case theirs.PodLifeTime():
            return _lifetime(use, plugin)
    assert isinstance(plugin, theirs.RemoveFailedPods)
    return _left_out(use, "failed pods are never removed. Keep descheduler for them")


def further_rules(goals: list[ConvertedPlugin]) -> Iterator[Note]:
    """One switch stands for every kind of rule."""
    if _repairs_rules(goals):
        repaired = {rule for goal in goals for rule in goal.rules}
        others = ", ".join(text for rule, text in _RULES.items() if rule not in repaired)
        yield warning(
            "balance.repairRules", f"pods now also move for {others}", "To stop all repairs, turn it off"
        )


def unprotected(goals: list[ConvertedPlugin]) -> Iterator[tuple[str, str]]:
    """The pods that no plugin would ever have evicted, and that no field of a policy can keep in place."""
    if not any(goal.takes_any_pod for goal in goals):
        yield from (each for goal in goals for each in goal.spared)
        if _repairs_rules(goals):
            yield "balance.repairRules", "pods that break only other kinds of rule"
    for goal in goals:
        # Without nodeFit, the evictor's selector has no effect.
        evictor = goal.use.evictor
        if evictor.node_fit and evictor.node_selector:
            yield "nodeFit", f"pods that fit no other node with {quoted(evictor.node_selector)}"
        elif evictor.node_fit and any(path.startswith("recycle.") for path in goal.settings):
            yield "nodeFit", "pods that are due for recycling but fit no other node"


def _repairs_rules(goals: list[ConvertedPlugin]) -> bool:
    return any("balance.repairRules" in goal.settings for goal in goals)


def _left_out(use: Use, why: str) -> ConvertedPlugin:
    return ConvertedPlugin(use, {}, (Note(use.title, f"left out, as {why}"),))


def _spread(use: Use, plugin: theirs.LowNodeUtilization, original: theirs.Original) -> ConvertedPlugin:
    if plugin.eviction_limits.node == 0:
        return _left_out(use, "evictionLimits.node is 0")
    sign = 1 if plugin.use_deviation_thresholds else -1
    widest = max(plugin.target_thresholds[name] + sign * low for name, low in plugin.thresholds.items())
    points = min(max(ceil(round(widest, 6)), 1), 100)
    settings: Json = {
        "balance.mode": Mode.SPREAD,
        "balance.resources": list(plugin.thresholds),
        "balance.tolerancePoints": points,
    }
    which = f"pods move whenever two nodes are over {points} points apart, whatever {_gates(plugin)} said"
    notes = [warning(use.title, which, "To move fewer, raise balance.tolerancePoints")]
    if metrics := plugin.metrics_utilization:
        settings["balance.load"] = Load.USAGE
        if metrics.source == "Prometheus" and not metrics.metrics_server:
            # Its thresholds are of whatever the query measures, and name no resource.
            settings["balance.resources"] = ["cpu", "memory"]
            server, remarks = _prometheus(original)
            settings |= server
            notes += remarks
    return ConvertedPlugin(
        use, settings, tuple(notes), node_limit=plugin.eviction_limits.node, takes_any_pod=True
    )


def _gates(plugin: theirs.Utilization) -> str:
    return "the thresholds and numberOfNodes" if plugin.number_of_nodes else "the thresholds"


def _prometheus(original: theirs.Original) -> tuple[Json, list[Note]]:
    providers = (each.prometheus for each in original.metrics_providers if each.source == "Prometheus")
    server = next(filter(None, providers), theirs.PrometheusServer())
    query = (
        "left out, as it measures nodes. Each pod's cpu and memory are balanced instead; "
        "usage.prometheus.queries can change how they are measured"
    )
    notes = [Note("prometheus.query", query)]
    if server.auth_token:
        text = "left out, as a policy holds no token. Name its Secret in the chart's prometheus.tokenSecret"
        notes.append(Note("prometheus.authToken", text))
    try:
        msgspec.convert({"url": server.url}, Prometheus)
    except msgspec.ValidationError:
        # It is not repeated, as it may hold a password.
        text = (
            "it is missing, or is not an http(s) address free of credentials and parameters. "
            "Usage comes from the metrics API until you set usage.prometheus.url"
        )
        return {}, [*notes, Note("prometheus.url", text)]
    return {"usage.prometheus.url": server.url}, notes


def _pack(use: Use, plugin: theirs.HighNodeUtilization) -> ConvertedPlugin:
    which = f"any node whose pods fit on the others may be emptied, whatever {_gates(plugin)} said"
    remedy = "Set the chart's steering.enabled, or use --steering"
    notes = [
        warning(use.title, "Pack needs steering, or it moves next to nothing", remedy, Gravity.IDLE),
        warning(use.title, which, "To move fewer, lower balance.packPoints"),
    ]
    settings = {
        "balance.mode": Mode.PACK,
        "balance.resources": list(plugin.thresholds),
        "balance.tolerancePoints": None,
    }
    if plugin.eviction_modes:
        spared = "OnlyThresholdingResources", f"pods that request none of {listed(plugin.thresholds)}"
        return ConvertedPlugin(use, settings, tuple(notes), spared=(spared,))
    return ConvertedPlugin(use, settings, tuple(notes), takes_any_pod=True)


def _duplicates(use: Use, plugin: theirs.RemoveDuplicates) -> ConvertedPlugin:
    if "ReplicaSet" in plugin.exclude_owner_kinds:
        return _left_out(use, "excludeOwnerKinds spares Deployments, and balance.spreadReplicas would not")
    which = "replicas are now also separated when they crowd a zone"
    note = warning(use.title, which, "To stop both, turn off balance.spreadReplicas")
    return ConvertedPlugin(
        use,
        {"balance.spreadReplicas": True},
        (note,),
        spares_stateful_sets="StatefulSet" in plugin.exclude_owner_kinds,
        spared=(("balance.spreadReplicas", "replicas that share a zone but never a node"),),
    )


def _taints(use: Use, plugin: theirs.RemovePodsViolatingNodeTaints) -> ConvertedPlugin:
    if plugin.excluded_taints or plugin.included_taints is not None:
        field = "excludedTaints" if plugin.excluded_taints else "includedTaints"
        remedy = "If any NoSchedule taint may move pods, add Taint to evacuate.when"
        return _left_out(use, f"there is nothing like {field}. {remedy}")
    notes = [Note(use.title, "a cordon, or another mark of passing maintenance, moves no pod")]
    if not plugin.include_prefer_no_schedule:
        return ConvertedPlugin(use, {"evacuate.when": ["Taint"]}, tuple(notes))
    notes.append(Note("includePreferNoSchedule", "those taints move pods only under balance.repairRules"))
    return ConvertedPlugin(use, {"evacuate.when": ["Taint"]}, tuple(notes), rules=("PreferNoSchedule",))


def _restarts(use: Use, plugin: theirs.RemovePodsHavingTooManyRestarts) -> ConvertedPlugin:
    if plugin.pod_restart_threshold > _MOST_RESTARTS:
        return _left_out(use, f"recycle.maxRestarts is at most {_MOST_RESTARTS}")
    note = Note(use.title, "a pod is replaced only while one of its siblings is well")
    spared = []
    if not plugin.including_init_containers:
        spared.append(("includingInitContainers", "pods whose restarts are those of init containers"))
    if plugin.states and "Running" not in plugin.states:
        spared.append(("states", "pods that have restarted often but are not in CrashLoopBackOff"))
    return ConvertedPlugin(
        use, {"recycle.maxRestarts": plugin.pod_restart_threshold}, (note,), spared=tuple(spared)
    )


def _lifetime(use: Use, plugin: theirs.PodLifeTime) -> ConvertedPlugin:
    seconds, owners = plugin.max_pod_life_time_seconds, plugin.owner_kinds

    def spares(kind: str) -> bool:
        return kind in owners.exclude or bool(owners.include and kind not in owners.include)

    not_running = plugin.states and "Running" not in plugin.states
    filters = {"states": not_running, "conditions": plugin.conditions, "exitCodes": plugin.exit_codes}
    if narrowing := " and ".join(name for name, given in filters.items() if given):
        why = f"it picks pods by {narrowing}, and recycle.maxPodAge would replace healthy ones"
        return _left_out(use, f"{why}. Keep descheduler for it")
    if seconds is None or seconds > _LONGEST_AGE:
        return _left_out(use, "recycle.maxPodAge needs a maxPodLifeTimeSeconds of at most a year")
    if spares("ReplicaSet"):
        return _left_out(use, "ownerKinds spares Deployments, and recycle.maxPodAge would not")
    settings = {"recycle.maxPodAge": format_duration(timedelta(seconds=max(seconds, 1)))}
    note = Note(use.title, "only running pods are replaced for their age")
    return ConvertedPlugin(
        use, settings, (note,), spares_stateful_sets=spares("StatefulSet"), takes_any_pod=True
    )
