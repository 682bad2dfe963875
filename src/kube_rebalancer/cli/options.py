"""The flags that several commands share."""

from enum import StrEnum
from typing import Annotated

import typer


class Output(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"


class PlanOutput(StrEnum):
    TABLE = "table"
    JSON = "json"
    YAML = "yaml"
    HTML = "html"


class DataOutput(StrEnum):
    JSON = "json"
    YAML = "yaml"


class LogFormat(StrEnum):
    TEXT = "text"
    JSON = "json"


OUTPUT = typer.Option("--output", "-o", help="The format of the result.")

Kubeconfig = Annotated[
    str | None,
    typer.Option(
        metavar="FILE", help="Otherwise KUBECONFIG, then the pod's service account, then ~/.kube/config."
    ),
]
Context = Annotated[str | None, typer.Option(metavar="NAME", help="The kubeconfig's context to use.")]
PolicyChoice = Annotated[
    str | None,
    typer.Option(
        "--policy", metavar="FILE|NAME", help="Otherwise the cluster's only policy, or the defaults."
    ),
]
Files = Annotated[
    list[str] | None,
    typer.Option(
        "--filename",
        "-f",
        metavar="FILE",
        help="Work offline, on a snapshot, kubectl's output or a dump's folder. Repeatable; - is stdin.",
    ),
]
Example = Annotated[bool, typer.Option("--example", help="Use a built-in cluster.")]
Steering = Annotated[
    bool, typer.Option("--steering", help="Send each replacement to the node that is chosen for it.")
]
IgnoreCooldowns = Annotated[
    bool, typer.Option("--ignore-cooldowns", help="Include workloads that were moved lately.")
]
Namespaces = Annotated[
    list[str] | None,
    typer.Option("--namespace", "-n", metavar="NAME", help="Only its pods may move. Repeatable."),
]
Detail = Annotated[bool, typer.Option("--detail", help="Show every node, move and staying pod.")]
