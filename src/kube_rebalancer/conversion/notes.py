"""What a conversion tells its user."""

from collections.abc import Iterable
from typing import NamedTuple

from kube_rebalancer.model import names
from kube_rebalancer.model.errors import quoted
from kube_rebalancer.model.words import a_few

SKIP_THEM = f'To keep them in place, annotate their workloads {names.SKIP}: "true"'
_MOST_LISTED = 8


class Note(NamedTuple):
    topic: str
    """The plugin, protection or field, by descheduler's name where it has one."""
    text: str
    warning: bool = False
    """Pods may move that did not before, or a move may cost data or service."""

    def __str__(self) -> str:
        return f"{'warning' if self.warning else 'note'}: {self.topic}: {self.text}."


def warning(topic: str, which: str, remedy: str = SKIP_THEM) -> Note:
    return Note(topic, f"{which}. {remedy}", warning=True)


def listed(words: Iterable[str]) -> str:
    """Words from the file."""
    return a_few([quoted(each) for each in dict.fromkeys(words)], _MOST_LISTED)
