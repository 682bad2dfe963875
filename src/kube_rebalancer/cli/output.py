"""Results go to standard output, and everything else to standard error."""

import sys
from collections.abc import Callable
from typing import TypeVar

from kube_rebalancer.model.document import Document
from kube_rebalancer.report.serial import to_json, to_yaml
from kube_rebalancer.report.text import Printer, plain

D = TypeVar("D", bound=Document)


def tell(message: str) -> None:
    print(plain(message), file=sys.stderr, flush=True)


def write(data: bytes) -> None:
    sys.stdout.buffer.write(data)
    sys.stdout.buffer.flush()


def emit(document: D, output: str, as_table: Callable[[Printer, D], None]) -> None:
    if output == "table":
        as_table(Printer(), document)
    else:
        write((to_json if output == "json" else to_yaml)(document.to_builtins()))
