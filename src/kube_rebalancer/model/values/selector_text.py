"""Label selectors as kubectl's -l takes them."""

import re
from typing import Literal

from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.kube.selectors import Expression, LabelSelector

_LONGEST = 16_384
_VALUE = r"(?:[A-Za-z0-9][-\w.]*)?"
_KEY = r"(?:[a-z0-9][-a-z0-9.]*/)?[A-Za-z0-9][-\w.]*"
_REQUIREMENT = re.compile(
    rf"""\s*(?:
        !\s*(?P<absent>{_KEY})
        | (?P<key>{_KEY})(?:
            \s*(?P<sign>==?|!=)\s*(?P<value>{_VALUE})
            | \s+(?P<word>in|notin)\s*\((?P<values>[-\w.,\s]*)\)
        )?
    )\s*(?:,(?!\s*$)|$)""",
    re.VERBOSE | re.ASCII,
)


def parse_selector(text: str) -> LabelSelector:
    if len(text) > _LONGEST:
        raise InputError(f"a selector may have at most {_LONGEST} characters")
    expressions, position, text = [], 0, text.strip()
    while position < len(text):
        if not (found := _REQUIREMENT.match(text, position)):
            raise InputError(f"{quoted(text)} is not a selector such as a=b,c!=d,e in (f,g),!h")
        expressions.append(_expression(found))
        position = found.end()
    return LabelSelector(match_expressions=tuple(expressions))


def _expression(found: re.Match[str]) -> Expression:
    if found["absent"]:
        return Expression(found["absent"], "DoesNotExist")
    if not (relation := found["sign"] or found["word"]):
        return Expression(found["key"], "Exists")
    values = found["values"].split(",") if found["word"] else [found["value"]]
    operator: Literal["In", "NotIn"] = "NotIn" if relation in ("!=", "notin") else "In"
    return Expression(found["key"], operator, tuple(each.strip() for each in values))
