"""The `convert` command."""

import sys
from typing import Annotated

import typer

from kube_rebalancer.cli.options import OUTPUT, DataOutput


def convert(
    file: Annotated[
        str,
        typer.Argument(metavar="FILE", help="The policy, its ConfigMap or its chart's values; - is stdin."),
    ],
    output: Annotated[DataOutput, OUTPUT] = DataOutput.YAML,
) -> None:
    """Turn a DeschedulerPolicy into the nearest RebalancePolicy, in dry-run, and say what differs."""
    from kube_rebalancer.cli.output import write
    from kube_rebalancer.conversion.converter import convert_text
    from kube_rebalancer.files.documents import split_documents
    from kube_rebalancer.files.file_text import display_name, policy_limit, read_text
    from kube_rebalancer.report.json_yaml import to_json, to_yaml
    from kube_rebalancer.report.text import Printer

    policies, notes = convert_text(read_text(file, policy_limit), display_name(file), split_documents)
    if output == DataOutput.YAML:
        write(b"---\n".join(map(to_yaml, policies)))
    elif len(policies) == 1:
        write(to_json(policies[0]))
    else:
        write(to_json({"apiVersion": "v1", "kind": "List", "items": policies}))
    out = Printer(sys.stderr)
    for note in notes:
        out.paragraph(str(note), hanging=2)
