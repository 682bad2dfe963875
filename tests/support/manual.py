"""The examples in the README and the docs."""

import re

from tests.support.commands import ROOT

PAGES = [ROOT / "README.md", ROOT / "CONTRIBUTING.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(language):
    return [
        block for path in PAGES for block in re.findall(rf"(?ms)^```{language}\n(.*?)^```", path.read_text())
    ]


def command_lines():
    lines = (line for block in blocks("sh") for line in block.replace("\\\n", " ").splitlines())
    return [command for line in lines if (command := re.sub(r"(^| +)# .*", "", line))]
