"""Terminal output in which text from a cluster stays text: no markup, no control characters."""

import sys
from collections.abc import Iterable, Sequence
from typing import TextIO

from rich.console import Console
from rich.text import Text

from kube_rebalancer.report import layout

Cell = str | Text

BAR_WIDTH = 20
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


class Printer:
    """Never splits or cuts a word, so that names can be copied and output can be searched."""

    def __init__(self, stream: TextIO | None = None) -> None:
        self._stream = stream or sys.stdout
        self._console = Console(file=self._stream, soft_wrap=True)
        self._is_terminal = self._console.is_terminal
        self.width = self._console.width if self._is_terminal else _WIDTH_OF_A_PIPE

    def line(self, *cells: Cell) -> None:
        """One line, however long."""
        self._print([_joined(cells)])

    def paragraph(self, *cells: Cell, indent: int = 0, hanging: int = 0) -> None:
        """As `line`, but wrapped between words. Lines after the first are indented by `hanging` more."""
        width = min(self.width, _WIDEST_PARAGRAPH)
        self._print(layout.paragraph(_joined(cells), width, indent, hanging))

    def heading(self, text: str, aside: str = "") -> None:
        self.line()
        self.paragraph(styled(text, "bold"), aside, hanging=2)

    def notes(self, notes: Sequence[str]) -> None:
        if notes:
            self.line()
        for note in notes:
            self.paragraph(note, hanging=2)

    def table(self, header: Sequence[str], rows: Iterable[Sequence[Cell]], *, indent: int = 0) -> None:
        titles, *body = self._rows(header, rows)
        self._print(layout.table(titles, body, self.width, indent))

    def spare(self, header: Sequence[str], rows: Iterable[Sequence[Cell]], *, indent: int = 0) -> int:
        """The columns that this table would leave free; less than none if it has to be folded."""
        return self.width - indent - layout.natural_width(self._rows(header, rows))

    def bar(self, percent: float, style: str = "cyan", width: int = BAR_WIDTH) -> Text:
        filled = round(min(max(percent, 0), 100) / 100 * width)
        return self._blocks(0, filled, width, style).append(f"{' ' if width else ''}{percent:3.0f}%")

    def load_range(self, low: float, high: float, style: str) -> Text:
        """A range on the scale of a bar. However narrow, it shows."""
        start = min(round(max(low, 0) / 100 * BAR_WIDTH), BAR_WIDTH - 1)
        end = max(round(min(high, 100) / 100 * BAR_WIDTH), start + 1)
        return self._blocks(start, end, BAR_WIDTH, style).append(f" {low:2.0f}-{high:.0f}%")

    def _blocks(self, start: int, end: int, width: int, style: str) -> Text:
        full, empty = ("█", "░") if self._console.encoding.startswith("utf") else ("#", ".")
        return Text.assemble(
            (empty * start, "dim"), (full * (end - start), style), (empty * (width - end), "dim")
        )

    def _rows(self, header: Sequence[str], rows: Iterable[Sequence[Cell]]) -> list[list[Text]]:
        titles = [styled(title, "dim") for title in header]
        return [titles, *([_joined([cell]) for cell in row] for row in rows)]

    def _print(self, lines: Iterable[Text]) -> None:
        for line in lines:
            if self._is_terminal:
                self._console.print(line)
            else:
                print(plain(line.plain), file=self._stream)
        self._stream.flush()
