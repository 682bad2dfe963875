"""Gathers plugins into policies.

Each plugin has selectors of its own, but a policy has one set for all its goals, and a pod belongs to one
policy. So the pods are divided by the plugins that reach them, and each part gets a policy.
"""

from typing import NamedTuple

from kube_rebalancer.conversion.goals import ConvertedPlugin
from kube_rebalancer.conversion.notes import Note
from kube_rebalancer.conversion.scope import Match, Scope
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.model.policy.spec import Mode
from kube_rebalancer.model.values.duration import parse_duration

_MOST_POLICIES = 100
_RESOURCES = "balance.resources"
_WAY_OF_BALANCING = ("balance.mode", "balance.load", "usage.prometheus.url")


class Group(NamedTuple):
    scope: Scope
    goals: list[ConvertedPlugin]

    @property
    def settings(self) -> Json:
        """Of two limits, the original acted at the lower."""
        values: dict[str, list[object]] = {}
        for path, value in (each for goal in self.goals for each in goal.settings.items()):
            values.setdefault(path, []).append(value)
        return {path: min(each, key=_size) for path, each in values.items()}


def gather(goals: list[ConvertedPlugin], place: str) -> tuple[list[Group], list[Note]]:
    """The groups share no pod, and agree on how to balance, so they work in whatever order they are made."""
    goals, notes = _agreeing(goals)
    groups = [Group(Scope(Match({}), Match({})), [])]
    for goal in sorted(goals, key=lambda each: not _packs(each)):
        scope, before, groups = Scope.of(goal.use), groups, []
        for group in before:
            inside, outside = group.scope.meet(scope), group.scope.without(scope)
            if inside.is_empty:
                groups.append(group)
            elif outside and (packing := next(filter(_packs, group.goals), None)):
                why = "one policy must own all the pods of a node to empty it"
                notes.append(Note(goal.use.title, f"left out where {packing.use.title} packs, as {why}"))
                groups.append(group)
            else:
                groups += Group(inside, [*group.goals, goal]), *(Group(e, group.goals) for e in outside)
        if len(groups) > _MOST_POLICIES:
            raise InputError(f"{place}: its plugins' selectors would need over {_MOST_POLICIES} policies")
    return [each for each in groups if each.goals], notes


def _agreeing(goals: list[ConvertedPlugin]) -> tuple[list[ConvertedPlugin], list[Note]]:
    """Policies that balance differently cannot share nodes."""
    kept, notes, first = list[ConvertedPlugin](), [], None
    for goal in goals:
        way = [goal.settings.get(path) for path in _WAY_OF_BALANCING]
        if Scope.of(goal.use).is_empty:
            notes.append(Note(goal.use.title, "left out, as its selectors match no pod"))
        elif any(way) and first and way != [first.settings.get(path) for path in _WAY_OF_BALANCING]:
            why = f"{first.use.title} balances the same nodes in another way"
            notes.append(Note(goal.use.title, f"left out, as {why}"))
        else:
            kept.append(goal)
            first = first or (goal if any(way) else None)
    shared = {_RESOURCES: list({name: None for each in kept for name in each.settings.get(_RESOURCES, ())})}
    return [e._replace(settings=e.settings | shared) if _RESOURCES in e.settings else e for e in kept], notes


def _packs(goal: ConvertedPlugin) -> bool:
    return goal.settings.get("balance.mode") == Mode.PACK


def _size(value: object) -> float:
    if isinstance(value, str) and value[0].isdigit():
        return parse_duration(value).total_seconds()
    return value if isinstance(value, int) else 0
