"""Fits paragraphs and tables to a width.

Rich would fold or crop a long name, which then cannot be copied or searched for, and its tables take
seconds over a few thousand rows. Here a word stays whole, even if it alone is wider than the screen.
"""

import re
from collections.abc import Iterator, Sequence

from rich.cells import cell_len
from rich.text import Text

Row = Sequence[Text]
"""A row of one cell is a title for those below it, and spans the table."""

_GAP = 2
_STEP = 2
_NARROWEST_PROSE = 32


def paragraph(text: Text, width: int, indent: int = 0, hanging: int = 0) -> Iterator[Text]:
    for number, line in enumerate(_wrapped(text, width - indent, width - indent - hanging)):
        wanted = indent + hanging if number else indent
        yield Text.assemble(" " * min(wanted, width - line.cell_len), line)


def natural_width(rows: Sequence[Row]) -> int:
    return _span(_column_widths(rows))


def table(header: Row, rows: Sequence[Row], width: int, indent: int = 0) -> Iterator[Text]:
    """To fit, the last column wraps; then long first cells get lines of their own; then columns go."""
    widths = _column_widths([header, *rows])
    words = (word for row in (header, *rows) if len(row) > 1 for word in row[-1].plain.split(" "))
    widths[-1] = max(min(widths[-1], _NARROWEST_PROSE), *map(cell_len, words))
    if (excess := indent + _span(widths) - width) > 0:
        room = widths[0] - excess
        if room < _STEP:
            yield from _records(header, rows, width, indent)
            return
        fitting = [row[0].cell_len for row in rows if len(row) > 1 and row[0].cell_len <= room]
        # A few rows of two lines read well among short ones. Where they are many, all should be alike.
        widths[0] = min(max(header[0].cell_len, *fitting), room) if 2 * len(fitting) > len(rows) else _STEP
    for row in (header, *rows):
        yield from _aligned(row, widths, width, indent)


def _wrapped(text: Text, first: int, rest: int) -> list[Text]:
    if text.cell_len <= first:
        return [text]
    lines: list[Text] = []
    words, start, end = text.plain, 0, 0
    for word in re.finditer(r"[^ ]+", words):
        if end > start and cell_len(words[start : word.end()]) > (rest if lines else first):
            lines.append(text[start:end])
            start = word.start()
        end = word.end()
    return [*lines, text[start:end]]


def _column_widths(rows: Sequence[Row]) -> list[int]:
    columns = zip(*(row for row in rows if len(row) > 1), strict=True)
    return [max(cell.cell_len for cell in column) for column in columns]


def _span(widths: Sequence[int]) -> int:
    return sum(widths) + _GAP * (len(widths) - 1)


def _aligned(row: Row, widths: Sequence[int], width: int, indent: int) -> Iterator[Text]:
    first, *rest = row
    if not rest or first.cell_len > widths[0]:
        yield from paragraph(first, width, indent, _STEP)
        first = Text()
    if rest:
        line = Text(" " * indent)
        for cell, size in zip((first, *rest[:-1]), widths, strict=False):
            line.append_text(cell).append(" " * (size - cell.cell_len + _GAP))
        start = line.cell_len
        for part in _wrapped(rest[-1], width - start, width - start):
            line.append_text(part).rstrip()
            yield line
            line = Text(" " * start)


def _records(header: Row, rows: Sequence[Row], width: int, indent: int) -> Iterator[Text]:
    """Each row as its first cell, and under that the others with their titles."""
    for first, *rest in rows:
        yield from paragraph(first, width, indent, _STEP)
        line, inner = Text(), indent + 2 * _STEP
        for title, cell in zip(header[1:], rest, strict=False):
            if cell:
                field = Text.assemble(title, " ", cell) if title else cell
                if line and inner + line.cell_len + _GAP + field.cell_len > width:
                    yield from paragraph(line, width, inner, _STEP)
                    line = Text()
                line = Text.assemble(line, " " * _GAP, field) if line else field
        if line:
            yield from paragraph(line, width, inner, _STEP)
