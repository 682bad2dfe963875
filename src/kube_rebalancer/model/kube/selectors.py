"""Label selectors and node selectors."""

import re
from collections.abc import Mapping
from typing import Annotated, Literal, NamedTuple

from kube_rebalancer.model.base import Labels, Part, cel, in_crd
from kube_rebalancer.model.errors import InputError, quoted

_INTEGER = re.compile(r"[+-]?[0-9]{1,19}")


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...]

    def accepts(self, value: str | None) -> bool:
        match self.operator:
            case "In":
                return value in self.values
            case "NotIn":
                return value not in self.values
            case "Exists":
                return value is not None
            case "DoesNotExist":
                return value is None
        if value is None or len(self.values) != 1:
            return False
        if not (_INTEGER.fullmatch(value) and _INTEGER.fullmatch(self.values[0])):
            return False
        difference = int(value) - int(self.values[0])
        return difference > 0 if self.operator == "Gt" else difference < 0


Selector = tuple[Requirement, ...]


def selects(selector: Selector, labels: Mapping[str, str]) -> bool:
    return all(requirement.accepts(labels.get(requirement.key)) for requirement in selector)


def equalities(labels: Mapping[str, str]) -> Selector:
    return tuple(Requirement(key, "In", (value,)) for key, value in sorted(labels.items()))


def own_values(keys: tuple[str, ...], operator: str, labels: Mapping[str, str]) -> Selector:
    """What `matchLabelKeys` and `mismatchLabelKeys` stand for on a pod with these labels."""
    return tuple(Requirement(key, operator, (labels[key],)) for key in keys if key in labels)


def both(*selectors: Selector) -> Selector:
    """The conjunction, in one canonical order so that equal selectors share a cache entry."""
    return tuple(sorted({requirement for selector in selectors for requirement in selector}))


class Expression(Part, forbid_unknown_fields=True):
    key: Annotated[str, in_crd(minLength=1, maxLength=317)]
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist"]
    values: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        if bool(self.values) != (self.operator in ("In", "NotIn")):
            need = "takes no values" if self.values else "needs values"
            raise InputError(f"operator {self.operator} on {quoted(self.key)} {need}")


_VALUES_SUIT = cel(
    "(self.operator in ['In', 'NotIn']) == (has(self.values) && size(self.values) > 0)",
    "In and NotIn need values; Exists and DoesNotExist take none",
)


class LabelSelector(Part, forbid_unknown_fields=True):
    """Unknown fields are refused: `{app: web}` without `matchLabels` would select everything."""

    match_labels: Labels = {}
    match_expressions: Annotated[tuple[Annotated[Expression, _VALUES_SUIT], ...], in_crd(maxItems=256)] = ()

    def compile(self) -> Selector:
        expressions = tuple(Requirement(e.key, e.operator, e.values) for e in self.match_expressions)
        return both(equalities(self.match_labels), expressions)


class NodeExpression(Part):
    key: str
    operator: Literal["In", "NotIn", "Exists", "DoesNotExist", "Gt", "Lt"]
    values: tuple[str, ...] = ()

    def compile(self) -> Requirement:
        return Requirement(self.key, self.operator, self.values)


class NodeSelectorTerm(Part):
    match_expressions: tuple[NodeExpression, ...] = ()
    match_fields: tuple[NodeExpression, ...] = ()


class NodeSelector(Part):
    node_selector_terms: tuple[NodeSelectorTerm, ...] = ()
