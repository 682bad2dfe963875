"""Gathers plugins into policies.

Each plugin has selectors of its own, but a policy has one set for all its goals. It selects only what
each of its plugins selected, so no goal reaches a pod that its plugin did not.
"""

from typing import NamedTuple

from kube_rebalancer.conversion.descheduler_policy import Utilization
from kube_rebalancer.conversion.goals import ConvertedPlugin
from kube_rebalancer.conversion.notes import Note
from kube_rebalancer.conversion.scope import Scope

_OWN_POLICY = "Convert it alone into a policy of its own; of two that select a pod, the older owns it"


class Group(NamedTuple):
    scope: Scope
    goals: list[ConvertedPlugin]


def gather(goals: list[ConvertedPlugin]) -> tuple[list[Group], list[Note]]:
    """The groups share no namespace."""
    groups: list[Group] = []
    notes = []
    for goal in sorted(goals, key=_precedence):
        scope = Scope.of(goal.use)
        met = [
            i for i, each in enumerate(groups) if not each.scope.namespaces.meet(scope.namespaces).is_empty
        ]
        objections = {i: _objection(groups[i], goal, scope) for i in met}
        joined = [i for i in met if not objections[i]]
        for i in joined:
            groups[i] = Group(groups[i].scope.meet(scope), [*groups[i].goals, goal])
        if scope.is_empty:
            notes.append(Note(goal.use.title, "left out, as its selectors match no pod"))
        elif not met:
            groups.append(Group(scope, [goal]))
        elif len(joined) < len(met):
            how = "partly left out" if joined else "left out"
            notes.append(Note(goal.use.title, f"{how}, as {next(filter(None, objections.values()))}"))
    for group in groups:
        if narrowed := [each.use.title for each in group.goals if Scope.of(each.use) != group.scope]:
            text = "narrowed to the namespaces and labels that all of a policy's plugins selected"
            notes.append(Note(", ".join(narrowed), text))
    return groups, notes


def _precedence(goal: ConvertedPlugin) -> tuple[bool, int]:
    """The first goal of a group sets its reach: that which balances, or else the widest."""
    demands = Scope.of(goal.use).demands
    return not isinstance(goal.use.plugin, Utilization), len(demands.namespaces.keys) + len(demands.pods.keys)


def _objection(group: Group, goal: ConvertedPlugin, scope: Scope) -> str | None:
    for other in group.goals:
        for path, value in goal.settings.items():
            if other.settings.get(path, value) != value:
                return f"{other.use.title} already sets {path} for the same namespaces"
    # A plugin for one application must not shrink the whole policy to that application.
    if group.scope.meet(scope).is_empty or group.scope.meet(scope.demands) != group.scope:
        return f"it selects other or fewer pods than {group.goals[0].use.title}. {_OWN_POLICY}"
    return None
