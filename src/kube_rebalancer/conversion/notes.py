"""What a conversion tells its user."""

from collections.abc import Iterable
from enum import IntEnum, auto
from typing import NamedTuple

from kube_rebalancer.model.errors import quoted
from kube_rebalancer.model.values.words import a_few

_MOST_LISTED = 8


class Gravity(IntEnum):
    """The gravest first."""

    HARM = auto()
    """A move may cost data or a replica."""
    IDLE = auto()
    """Nothing moves until the user acts."""
    WIDER = auto()
    """Pods may move for new reasons."""
    NOTE = auto()


class Note(NamedTuple):
    topic: str
    """The plugin, protection or field, by descheduler's name where it has one."""
    text: str
    gravity: Gravity = Gravity.NOTE

    def __str__(self) -> str:
        return f"{'note' if self.gravity == Gravity.NOTE else 'warning'}: {self.topic}: {self.text}."


def warning(topic: str, which: str, remedy: str, gravity: Gravity = Gravity.WIDER) -> Note:
    return Note(topic, f"{which}. {remedy}", gravity)


def listed(words: Iterable[str]) -> str:
    """Words from the file."""
    return a_few([quoted(each) for each in dict.fromkeys(words)], _MOST_LISTED)
