"""Puts the policies together."""

from collections.abc import Iterator, Mapping
from typing import NamedTuple

import msgspec

from kube_rebalancer.conversion.descheduler_policy import Original
from kube_rebalancer.conversion.goals import ALL_OFF, further_rules, goal_of
from kube_rebalancer.conversion.grouping import Group, gather
from kube_rebalancer.conversion.notes import Gravity, Note
from kube_rebalancer.conversion.pace import limits_for, timing_for
from kube_rebalancer.conversion.policy_lookup import Found, Split, find_policy
from kube_rebalancer.conversion.profiles import read_original, read_uses
from kube_rebalancer.conversion.protections import STAYING, protections_for
from kube_rebalancer.conversion.scope import Match, Scope
from kube_rebalancer.conversion.strategies import OLDER_VERSION, with_profiles
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.policy.spec import PolicySpec
from kube_rebalancer.model.values.selector_text import parse_selector
from kube_rebalancer.model.values.words import a_few

_NAME = "from-descheduler"


class Conversion(NamedTuple):
    policies: list[Json]
    notes: list[Note]
    """The gravest first."""


def convert_text(data: bytes, name: str, split: Split) -> Conversion:
    try:
        return _convert(find_policy(data, name, split))
    except RecursionError:
        raise InputError(f"{name}: nested too deeply") from None


def _convert(found: Found) -> Conversion:
    is_older = found.policy.get("apiVersion") == OLDER_VERSION
    original = read_original(
        with_profiles(found.policy, found.place) if is_older else found.policy, found.place
    )
    uses, notes = read_uses(original, found.place)
    goals = [goal_of(use, original) for use in uses]
    groups, grouping_notes = gather([goal for goal in goals if goal.settings], found.place)
    notes += (note for goal in goals if not goal.settings for note in goal.notes)
    notes += (*grouping_notes, *found.notes)
    if not groups:
        idle = Note(
            "suspend", "no plugin carries over, so the policy is suspended and has no goal", Gravity.IDLE
        )
        return Conversion([_policy(_NAME, ALL_OFF | {"suspend": True})], [idle, *notes])

    timing, timing_notes = timing_for(found.schedule)
    policies, own_notes = [], {}
    for number, group in enumerate(groups, 1):
        name = f"{_NAME}-{number}" if len(groups) > 1 else _NAME
        settings, own_notes[name] = _settings(original, group, found.priorities, len(groups))
        policies.append(_policy(name, timing | settings | _selectors(original, group.scope, found.place)))
    if len(groups) > 1:
        many = f"the plugins reach different pods, so there are {len(groups)} policies"
        notes.append(Note("selectors", f"{many}. Apply them, and preview each with `plan --policy NAME`"))
    notes += [*_attributed(own_notes), *timing_notes, *_unmatched(original), STAYING]
    return Conversion(policies, sorted(dict.fromkeys(notes), key=lambda note: note.gravity))


def _attributed(own_notes: dict[str, list[Note]]) -> Iterator[Note]:
    """A note that does not hold for every policy names its own."""
    holders: dict[Note, list[str]] = {}
    for name, note in ((name, note) for name, notes in own_notes.items() for note in dict.fromkeys(notes)):
        holders.setdefault(note, []).append(name)
    for note, some in holders.items():
        yield note if len(some) == len(own_notes) else note._replace(text=f"in {a_few(some)}, {note.text}")


def _settings(
    original: Original, group: Group, priorities: Mapping[str, int], policies: int
) -> tuple[Json, list[Note]]:
    goals = group.goals
    protections, protection_notes = protections_for(goals, priorities)
    limits, limit_notes = limits_for(original, goals, policies=policies)
    notes = [*(note for goal in goals for note in goal.notes), *further_rules(goals)]
    return ALL_OFF | group.settings | protections | limits, notes + protection_notes + limit_notes


def _selectors(original: Original, scope: Scope, place: str) -> Json:
    try:
        nodes = Match.of(parse_selector(original.node_selector))
        if nodes.is_empty:
            raise InputError("it matches no node")
    except InputError as error:
        raise InputError(f"{place}, nodeSelector: {error}") from None
    matches = {"nodeSelector": nodes, "namespaceSelector": scope.namespaces, "podSelector": scope.pods}
    try:
        return {field: each.selector() for field, each in matches.items() if each.keys}
    except InputError as error:
        raise InputError(f"{place}: {error}") from None


def _unmatched(original: Original) -> Iterator[Note]:
    if original.grace_period_seconds is not None:
        yield Note("gracePeriodSeconds", "left out; each pod gets its own terminationGracePeriodSeconds")
    if original.eviction_failure_event_notification:
        yield Note("evictionFailureEventNotification", "left out; every move leaves an Event on its workload")


def _policy(name: str, settings: Json) -> Json:
    spec: Json = {}
    for path, value in settings.items():
        if value is not None:
            *sections, field = path.split(".")
            within = spec
            for section in sections:
                within = within.setdefault(section, {})
            within[field] = value
    policy = {
        "apiVersion": names.API_VERSION,
        "kind": kinds.POLICY.name,
        "metadata": {"name": name, "annotations": {names.DRY_RUN: "true"}},
        "spec": {field: spec[field] for field in PolicySpec.__struct_encode_fields__ if field in spec},
    }
    return msgspec.json.decode(msgspec.json.encode(policy), type=Json)
