"""Terminal output in which text from a cluster stays text: no markup, no control characters."""

import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Cell = str | Text

_BAR_WIDTH = 20


def plain(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def styled(text: str, style: str) -> Text:
    return Text(plain(text), style)


class Printer:
    """Never wraps or cuts a line, so that names can be copied and output can be searched."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        self._console = Console(file=self._stream, soft_wrap=True)

    def line(self, *cells: Cell) -> None:
        if self._console.is_terminal:
            self._console.print(
                Text.assemble(*(plain(cell) if isinstance(cell, str) else cell for cell in cells))
            )
        else:
            print("".join(plain(str(cell)) for cell in cells), file=self._stream, flush=True)

    def heading(self, text: str) -> None:
        self.line()
        self.line(styled(text, "bold"))

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> None:
        """Rich's tables take seconds over a few thousand rows."""
        lines = [[styled(title, "dim") for title in header], *rows]
        lengths = [[cell_len(plain(str(cell))) for cell in line] for line in lines]
        widths = [max(column) for column in zip(*lengths, strict=True)]
        for line, used in zip(lines, lengths, strict=True):
            last = max((column for column, length in enumerate(used) if length), default=0)
            padded = [part for at in range(last) for part in (line[at], " " * (widths[at] - used[at] + 2))]
            self.line(*padded, line[last])

    def bar(self, percent: float, style: str = "cyan") -> Text:
        filled = round(min(max(percent, 0), 100) / 100 * _BAR_WIDTH)
        full, empty = ("█", "░") if self._console.encoding.startswith("utf") else ("#", ".")
        return Text.assemble(
            (full * filled, style), (empty * (_BAR_WIDTH - filled), "dim"), f" {percent:3.0f}%"
        )
