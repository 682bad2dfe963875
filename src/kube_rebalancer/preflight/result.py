"""What the checks found."""

from collections.abc import Sequence
from enum import StrEnum
from typing import NamedTuple

from kube_rebalancer.model.base import Document, Record
from kube_rebalancer.model.values.words import counted

_LONGEST_QUOTE = 240


class Status(StrEnum):
    OK = "Ok"
    OFF = "Off"
    """Not there, and not needed."""
    UNKNOWN = "Unknown"
    WARNING = "Warning"
    FAILED = "Failed"


class Finding(NamedTuple):
    status: Status
    message: str
    remedy: str = ""
    subjects: Sequence[str] = ()


class Check(Record):
    name: str
    status: Status
    message: str
    remedy: str = ""
    subjects: list[str] = []
    """All that the message is about, of which it may name only a few."""


class Preflight(Document):
    server: str
    server_version: str
    user: str
    checks: list[Check]

    def count(self, status: Status) -> int:
        return sum(each.status == status for each in self.checks)

    def verdict(self) -> str:
        failed, warnings, unknown = map(self.count, (Status.FAILED, Status.WARNING, Status.UNKNOWN))
        parts = [counted(failed, "failure") if failed else "No failure"]
        parts += [counted(warnings, "warning")] if warnings else []
        parts += [f"{unknown} unknown"] if unknown else []
        return f"{', '.join(parts)}."


def excerpt(text: str) -> str:
    """Someone else's words, to end a sentence of ours."""
    text = " ".join(text.split())
    return f"{text[:_LONGEST_QUOTE]}..." if len(text) > _LONGEST_QUOTE else f"{text.rstrip('.')}."
