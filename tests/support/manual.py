"""The examples and tables in the README and the docs."""

import re

from tests.support.commands import ROOT

PAGES = [
    ROOT / "README.md",
    ROOT / "CONTRIBUTING.md",
    ROOT / "CHANGELOG.md",
    *sorted((ROOT / "docs").glob("*.md")),
]


def blocks(language):
    return [
        block for path in PAGES for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```", path.read_text())
    ]


def command_lines():
    lines = (line for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines())
    return [command for line in lines if (command := re.sub(r"(^| +)# .*", "", line))]


def table(page, heading):
    """The rows, as lists of cells, of the page's tables whose first column has this heading."""
    rows = []
    for text in re.findall(r"(?m)(?:^\|.*\n)+", (ROOT / "docs" / page).read_text()):
        head, _, *body = (
            [cell.strip() for cell in re.split(r"(?<!\\)\|", line)[1:-1]] for line in text.splitlines()
        )
        if head[0] == heading:
            rows += body
    assert rows, f"{page} has no table of {heading}"
    return rows


def names_in(*cells):
    """The first word of each piece of code, so `--wait DURATION` gives --wait."""
    return [name for cell in cells for name in re.findall(r"`([^` ]+)[^`]*`", cell)]


def entries(page, heading, column=0):
    """Each name that has a row of its own, with the rest of that row."""
    return {name: row[column + 1 :] for row in table(page, heading) for name in names_in(row[column])}
