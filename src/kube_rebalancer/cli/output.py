"""Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Callable
from typing import TypeVar

from kube_rebalancer.model.base import Document
from kube_rebalancer.model.errors import InputError
from kube_rebalancer.report.json_yaml import to_json, to_yaml
from kube_rebalancer.report.text import Printer, plain

D = TypeVar("D", bound=Document)


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def is_confirmed(question: str, *, at_end_of_input: bool | None = None) -> bool:
    print(plain(f"{question} [y/N] "), end="", file=sys.stderr, flush=True)
    if answer := sys.stdin.readline():
        return answer.strip().lower() in ("y", "yes")
    tell("")
    if at_end_of_input is None:
        raise InputError("there is nobody to ask; use --yes to go ahead without asking")
    return at_end_of_input


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def emit(document: D, output: str, as_table: Callable[[Printer, D], None]) -> None:
    if output == "table":
        as_table(Printer(), document)
    else:
        write((to_json if output == "json" else to_yaml)(document.to_fields()))
