"""Reads a policy's profiles into the plugins that really run."""

from datetime import timedelta
from typing import NamedTuple

from kube_rebalancer.conversion.decoding import duration, suggestion, typed
from kube_rebalancer.conversion.descheduler_policy import (
    API_VERSION,
    PLUGINS,
    Arguments,
    DefaultEvictor,
    Original,
    Profile,
    Utilization,
)
from kube_rebalancer.conversion.notes import Note
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError, quoted


class Use(NamedTuple):
    """A plugin that is enabled, with the evictor of its profile."""

    title: str
    plugin: Arguments
    evictor: DefaultEvictor
    min_pod_age: timedelta | None


def read_original(policy: Json, place: str) -> Original:
    if (version := policy.get("apiVersion")) != API_VERSION:
        stated = "it has no apiVersion" if version is None else f"apiVersion is {quoted(version)}"
        raise InputError(f"{place}: {stated}; only v1alpha1 and v1alpha2 can be converted")
    return typed(policy, Original, place)


def read_uses(original: Original, place: str) -> tuple[list[Use], list[Note]]:
    uses: list[Use] = []
    notes: list[Note] = []
    for profile in original.profiles:
        within = f"{place}, profile {quoted(profile.name)}" if profile.name else place
        of = f" of profile {quoted(profile.name)}" if profile.name and len(original.profiles) > 1 else ""
        configured = _configured(profile, within)
        enabled = _enabled(profile, configured, within)
        evictor = configured.get(DefaultEvictor.__name__, DefaultEvictor())
        assert isinstance(evictor, DefaultEvictor)
        age = None if evictor.min_pod_age is None else duration(evictor.min_pod_age, f"{within}, minPodAge")
        uses += (Use(name + of, configured[name], evictor, age) for name in enabled)
        notes += (Note(name + of, text) for name, text in _without_effect(profile, enabled))
    if not uses:
        raise InputError(f"{place}: no plugin is enabled, so there is nothing to convert")
    return uses, notes


def plugin_named(name: str, place: str) -> type[Arguments]:
    if name not in PLUGINS:
        hint = suggestion(name, PLUGINS) or "; remove it, and protect by hand any pods that it protects"
        raise InputError(f"{place}: descheduler 0.36 has no plugin {quoted(name)}{hint}")
    return PLUGINS[name]


def _configured(profile: Profile, place: str) -> dict[str, Arguments]:
    configured: dict[str, Arguments] = {}
    for each in profile.plugin_config:
        arguments = typed(each.args, plugin_named(each.name, place), f"{place}, args of {each.name}")
        if isinstance(arguments, Utilization) and arguments.evictable_namespaces.include:
            raise InputError(
                f"{place}: {each.name} has evictableNamespaces.include, so descheduler would not start"
            )
        configured.setdefault(each.name, arguments)
    return configured


def _enabled(profile: Profile, configured: dict[str, Arguments], place: str) -> list[str]:
    """Refuses a profile that descheduler would not run, as its conversion would move pods that never did."""
    enabled, idle = [], "so descheduler would not start"
    for spelling, plugins in profile.plugins.items():
        point = spelling.lower().removeprefix("preeviction")
        for name in plugins.disabled:
            if name != "*":
                plugin_named(name, place)
        for name in plugins.enabled:
            plugin = plugin_named(name, place)
            if point.endswith("sort"):
                continue
            if plugin.point != point:
                raise InputError(f"{place}: {name} belongs under {plugin.point}, not {spelling}, {idle}")
            if plugin is DefaultEvictor:
                continue
            if name not in configured:
                raise InputError(f"{place}: {name} is enabled but has no entry in pluginConfig, {idle}")
            enabled.append(name)
    return list(dict.fromkeys(enabled))


def _without_effect(profile: Profile, enabled: list[str]) -> list[tuple[str, str]]:
    names = [each.name for each in profile.plugin_config]
    disabled = {name for plugins in profile.plugins.values() for name in plugins.disabled}
    remarks = []
    for name in dict.fromkeys(names):
        if name not in enabled and name != DefaultEvictor.__name__:
            remarks.append((name, "left out, as it is configured but not enabled"))
        elif names.count(name) > 1:
            remarks.append((name, "only its first entry in pluginConfig counts, as in descheduler"))
        if name in enabled and name in disabled:
            remarks.append((name, "it counts as enabled, as descheduler ignores `disabled`"))
    return remarks
