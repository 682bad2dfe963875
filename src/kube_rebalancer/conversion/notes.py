"""What a conversion tells its user."""

from collections.abc import Iterable
from typing import NamedTuple

from kube_rebalancer.model.errors import quoted
from kube_rebalancer.model.values.words import a_few

_MOST_LISTED = 8


class Note(NamedTuple):
    topic: str
    """The plugin, protection or field, by descheduler's name where it has one."""
    text: str
    warning: bool = False
    """Pods may move for new reasons or at a cost, or nothing moves until the user acts."""

    def __str__(self) -> str:
        return f"{'warning' if self.warning else 'note'}: {self.topic}: {self.text}."


def warning(topic: str, which: str, remedy: str) -> Note:
    return Note(topic, f"{which}. {remedy}", warning=True)


def listed(words: Iterable[str]) -> str:
    """Words from the file."""
    return a_few([quoted(each) for each in dict.fromkeys(words)], _MOST_LISTED)
