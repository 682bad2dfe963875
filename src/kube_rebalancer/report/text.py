"""Terminal output in which text from a cluster stays text: no markup, no control characters."""

import re
import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.cells import cell_len
from rich.console import Console
from rich.text import Text

Cell = str | Text

_BAR_WIDTH = 20
_WIDTH_OF_A_PIPE = 80
_WIDEST_PARAGRAPH = 100


def plain(text: str) -> str:
    if text.isprintable():
        return text
    return "".join(each if each.isprintable() else each.encode("unicode_escape").decode() for each in text)


def styled(text: str, style: str) -> Text:
    return Text(plain(text), style)


def either(names: Sequence[str]) -> str:
    return " or ".join(names) if len(names) <= 3 else f"{names[0]} or {len(names) - 1} others"


def _joined(cells: Iterable[Cell]) -> Text:
    return Text.assemble(*(plain(cell) if isinstance(cell, str) else cell for cell in cells))


def _wrapped(text: Text, first: int, rest: int) -> list[Text]:
    """In lines of these widths. Unlike Rich's wrapping, it leaves a word that is too long whole."""
    lines: list[Text] = []
    words, start, end = text.plain, 0, 0
    for word in re.finditer(r"[^ ]+", words):
        if end > start and cell_len(words[start : word.end()]) > (rest if lines else first):
            lines.append(text[start:end])
            start = word.start()
        end = word.end()
    return [*lines, text[start:end]]


class Printer:
    """Never splits or cuts a word, so that names can be copied and output can be searched."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        self._console = Console(file=self._stream, soft_wrap=True)
        self.width = self._console.width if self._console.is_terminal else _WIDTH_OF_A_PIPE

    def line(self, *cells: Cell) -> None:
        if self._console.is_terminal:
            self._console.print(_joined(cells))
        else:
            print("".join(plain(str(cell)) for cell in cells), file=self._stream, flush=True)

    def paragraph(self, *cells: Cell, indent: int = 0, hanging: int = 0) -> None:
        """As `line`, but wrapped between words. Lines after the first are indented by `hanging` more."""
        room = min(self.width, _WIDEST_PARAGRAPH) - indent
        for number, line in enumerate(_wrapped(_joined(cells), room, room - hanging)):
            self.line(" " * (indent + hanging if number else indent), line)

    def heading(self, text: str) -> None:
        self.line()
        self.paragraph(styled(text, "bold"))

    def notes(self, notes: Sequence[str]) -> None:
        if notes:
            self.line()
        for note in notes:
            self.paragraph(note, hanging=2)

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
