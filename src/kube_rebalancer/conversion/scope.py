"""The pods that a plugin may touch, in a form that can be compared and intersected."""

import re
from collections.abc import Iterator
from typing import NamedTuple, Self

from kube_rebalancer.conversion.descheduler_policy import InNamespaces, Names, Selecting, Utilization
from kube_rebalancer.conversion.profiles import Use
from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.kube.selectors import Expression, LabelSelector

_NAMESPACE_NAME = "kubernetes.io/metadata.name"
_WORD = r"[A-Za-z0-9](?:[-\w.]{0,61}[A-Za-z0-9])?"
_KEY = re.compile(rf"(?:[-a-z0-9.]{{1,253}}/)?{_WORD}", re.ASCII)
_VALUE = re.compile(rf"(?:{_WORD})?", re.ASCII)
# The CRD's limit, which reading a policy does not apply.
_MOST_EXPRESSIONS = 256


class _Accepted(NamedTuple):
    """The values of one label: only these, or all but these. None stands for its absence."""

    only: bool = False
    values: frozenset[str | None] = frozenset()

    def meet(self, other: "_Accepted") -> "_Accepted":
        if self.only:
            return _Accepted(True, self.values & other.values if other.only else self.values - other.values)
        return other.meet(self) if other.only else _Accepted(False, self.values | other.values)

    def others(self) -> list["_Accepted"]:
        """No selector can say "absent, or one of these", so that takes two."""
        if self.only:
            return [_Accepted(False, self.values)]
        return [_Accepted(True, each) for each in (self.values - {None}, self.values & {None}) if each]


class Match(NamedTuple):
    """A label selector with one condition for each key."""

    keys: dict[str, _Accepted]

    @classmethod
    def of(cls, *selectors: LabelSelector) -> Self:
        keys: dict[str, _Accepted] = {}
        for key, operator, values in (each for selector in selectors for each in selector.compile()):
            accepted = _Accepted(operator in ("In", "DoesNotExist"), frozenset(values or [None]))
            keys[key] = accepted.meet(keys.get(key, _Accepted()))
        return cls(keys)

    def meet(self, other: "Match") -> "Match":
        met = {key: each.meet(self.keys.get(key, _Accepted())) for key, each in other.keys.items()}
        return Match(self.keys | met)

    @property
    def is_empty(self) -> bool:
        return any(each.only and not each.values for each in self.keys.values())

    def without(self, other: "Match") -> Iterator["Match"]:
        """In parts that do not overlap. Some may be empty."""
        rest = self
        for key, accepted in other.keys.items():
            yield from (rest.meet(Match({key: each})) for each in accepted.others())
            rest = rest.meet(Match({key: accepted}))

    def selector(self) -> LabelSelector:
        expressions = []
        for key, (only, values) in sorted(self.keys.items()):
            if not _KEY.fullmatch(key):
                raise InputError(f"{quoted(key)} is not a label's key")
            if None in values:
                expressions.append(Expression(key, "DoesNotExist" if only else "Exists"))
            named = tuple(sorted(each for each in values if each is not None))
            # It would match nothing, so an exclusion such as kube-* would protect no pod.
            if odd := [each for each in named if not _VALUE.fullmatch(each)]:
                what = "a namespace's name" if key == _NAMESPACE_NAME else f"a value of the label {key}"
                raise InputError(f"{quoted(odd[0])} cannot be {what}; use only letters, digits, -, _ and .")
            if named:
                expressions.append(Expression(key, "In" if only else "NotIn", named))
        if len(expressions) > _MOST_EXPRESSIONS:
            raise InputError(f"a selector may have at most {_MOST_EXPRESSIONS} conditions")
        return LabelSelector(match_expressions=tuple(expressions))


class Scope(NamedTuple):
    namespaces: Match
    pods: Match

    @classmethod
    def of(cls, use: Use) -> Self:
        plugin, names = use.plugin, Names()
        if isinstance(plugin, Utilization):
            names = plugin.evictable_namespaces
        elif isinstance(plugin, InNamespaces):
            names = plugin.namespaces
        labels = plugin.label_selector if isinstance(plugin, Selecting) else LabelSelector()
        return cls(
            Match.of(use.evictor.namespace_label_selector, _by_name(names)),
            Match.of(use.evictor.label_selector, labels),
        )

    def meet(self, other: "Scope") -> "Scope":
        return Scope(self.namespaces.meet(other.namespaces), self.pods.meet(other.pods))

    @property
    def is_empty(self) -> bool:
        return self.namespaces.is_empty or self.pods.is_empty

    def without(self, other: "Scope") -> list["Scope"]:
        shared = self.namespaces.meet(other.namespaces)
        elsewhere = (Scope(each, self.pods) for each in self.namespaces.without(other.namespaces))
        parts = (*elsewhere, *(Scope(shared, each) for each in self.pods.without(other.pods)))
        return [each for each in parts if not each.is_empty]


def _by_name(names: Names) -> LabelSelector:
    included = [Expression(_NAMESPACE_NAME, "In", names.include)] if names.include else []
    excluded = [Expression(_NAMESPACE_NAME, "NotIn", names.exclude)] if names.exclude else []
    return LabelSelector(match_expressions=(*included, *excluded))
