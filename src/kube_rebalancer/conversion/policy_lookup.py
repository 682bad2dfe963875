"""Finds the one DeschedulerPolicy in a file: bare, in a ConfigMap, or in the chart's values."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import msgspec

from kube_rebalancer.conversion.decoding import typed
from kube_rebalancer.conversion.descheduler_policy import API_VERSION, KIND
from kube_rebalancer.conversion.notes import Note, warning
from kube_rebalancer.conversion.schedule import DeschedulerSchedule, schedule_in_values, schedule_in_workload
from kube_rebalancer.conversion.strategies import OLDER_VERSION, over_the_charts
from kube_rebalancer.model.base import Int32, Json
from kube_rebalancer.model.errors import InputError, quoted

Split = Callable[[bytes, str], Iterable[tuple[str, msgspec.Raw]]]
"""From a text and its name to its documents, each with its place and as JSON."""

_RENDER = "convert what `helm template` prints"
_VALUES_AS_TEXT = ("values", "valuesContent")
# A live Argo CD Application repeats its values there.
_HISTORY = ("status", "operation")


class Found(NamedTuple):
    place: str
    policy: Json
    schedule: DeschedulerSchedule | None = None
    config_map: str | None = None
    priorities: Mapping[str, int] = {}
    """The value of each PriorityClass in the file."""
    notes: Sequence[Note] = ()


def find_policy(data: bytes, name: str, split: Split) -> Found:
    documents = list(_documents(data, name, split))
    found = [each for place, document in documents for each in _policies(document, place, split)]
    if not found:
        raise InputError(f"{name}: found no {KIND}, no ConfigMap that holds one, and no `deschedulerPolicy`")
    if len(found) > 1:
        raise InputError(
            f"found {len(found)} policies; convert one at a time: {found[0].place}; {found[1].place}"
        )
    objects = [each for _, document in documents for each in _mappings(document)]
    only = found[0]._replace(
        priorities=_priorities(objects), notes=[*found[0].notes, *_overrides(objects, name)]
    )
    if only.config_map and not only.schedule:
        schedules = (schedule_in_workload(each, only.config_map, name) for each in objects)
        return only._replace(schedule=next(filter(None, schedules), None))
    return only


def _overrides(objects: list[Json], name: str) -> Iterator[Note]:
    """What else Argo CD gives to Helm may hold a protection."""
    for each in objects:
        match each:
            case {"name": str(parameter), "value": _} if parameter.startswith("deschedulerPolicy"):
                raise InputError(f"{name}: the parameter {quoted(parameter)} changes the policy; {_RENDER}")
            case {"valueFiles": [_, *_]}:
                yield warning("valueFiles", "they were not read", f"If they add to the policy, {_RENDER}")


def _priorities(objects: list[Json]) -> dict[str, int]:
    """Of two with one name, the lower protects more."""
    values: dict[str, int] = {}
    for each in objects:
        match each:
            case {"kind": "PriorityClass", "metadata": {"name": str(name)}, "value": value}:
                value = typed(value, Int32, f"the value of PriorityClass {quoted(name)}")
                values[name] = min(value, values.get(name, value))
    return values


def _documents(data: bytes, name: str, split: Split) -> Iterator[tuple[str, Any]]:
    for place, raw in split(data, name):
        try:
            yield place, msgspec.json.decode(raw)
        except msgspec.DecodeError as error:
            raise InputError(f"{place}: {error}") from None


def _mappings(value: Any) -> Iterator[Json]:
    """At any depth, which covers a List, a parent chart's values and a GitOps tool's release."""
    if isinstance(value, dict):
        yield value
        value = [each for key, each in value.items() if not (key in _HISTORY and "kind" in value)]
    for each in value if isinstance(value, list) else ():
        yield from _mappings(each)


def _policies(document: Any, place: str, split: Split) -> Iterator[Found]:
    for each in _mappings(document):
        if each.get("kind") == KIND:
            yield Found(place, each)
        elif "deschedulerPolicy" in each:
            yield _in_values(each, place)
        # The items of the API's own lists have no kind.
        elif each.get("kind", "ConfigMap") == "ConfigMap" and isinstance(each.get("data"), dict):
            yield from _in_config_map(each, place, split)
        for key in _VALUES_AS_TEXT:
            yield from _in_text(each.get(key), f"{place}, {key}", split)


def _in_config_map(config_map: Json, place: str, split: Split) -> Iterator[Found]:
    metadata = config_map.get("metadata")
    name = str(metadata.get("name", "")) if isinstance(metadata, dict) else ""
    for key, text in config_map["data"].items():
        within = f"{place}, {quoted(key)} of ConfigMap {quoted(name)}"
        yield from (each._replace(config_map=name) for each in _in_text(text, within, split))


def _in_text(text: object, place: str, split: Split) -> Iterator[Found]:
    if isinstance(text, str) and KIND.lower() in text.lower():
        for inner, document in _documents(text.encode(), place, split):
            yield from _policies(document, inner, split)


def _in_values(values: Json, place: str) -> Found:
    policy, within = values["deschedulerPolicy"], f"{place}, deschedulerPolicy"
    if not isinstance(policy, dict) or not policy.keys() & {"profiles", "strategies"}:
        raise InputError(f"{within}: it has no profiles, so the chart's own apply; {_RENDER}")
    if b"{{" in msgspec.json.encode(policy):
        raise InputError(f"{within}: it holds a template; {_RENDER}")
    version = values.get("deschedulerPolicyAPIVersion") or (
        API_VERSION if "profiles" in policy else OLDER_VERSION
    )
    notes: list[Note] = []
    if isinstance(policy.get("strategies"), dict):
        strategies, notes = over_the_charts(policy["strategies"])
        policy = policy | {"strategies": strategies}
    head = {"apiVersion": version, "kind": KIND}
    return Found(within, head | policy, schedule_in_values(values, place), notes=notes)
