"""The flags that several commands share."""

import re
from datetime import timedelta
from enum import StrEnum
from typing import TYPE_CHECKING, Annotated

import typer

from kube_rebalancer.model.errors import InputError, quoted
from kube_rebalancer.model.values.duration import parse_duration

if TYPE_CHECKING:
    from kube_rebalancer.cli.inputs import InputFlags

EXIT_FOUND = 3
"""From --check."""
_NAMESPACE = re.compile(r"[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?")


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
StateNamespace = Annotated[
    str | None,
    typer.Option(
        metavar="NAME", help="Of the Lease and cooldowns. A command finds those that exist by itself."
    ),
]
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
Yes = Annotated[bool, typer.Option("--yes", "-y", help="Do not ask first.")]


def duration(flag: str, text: str) -> timedelta:
    try:
        return parse_duration("0s" if text == "0" else text)
    except InputError as error:
        raise InputError(f"{flag}: {error}") from None


def source_of(call: typer.Context) -> "InputFlags":
    """Reads the flags that say where the cluster is. Like kubectl's, they may precede the command."""
    from kube_rebalancer.cli.inputs import InputFlags

    own, outer = call.params, call.find_root().params
    state_namespace = own.get("state_namespace") or outer["state_namespace"] or ""
    if state_namespace and not _NAMESPACE.fullmatch(state_namespace):
        raise InputError(f"--state-namespace: {quoted(state_namespace)} is not the name of a namespace")
    return InputFlags(
        kubeconfig=own["kubeconfig"] or outer["kubeconfig"],
        context=own["context"] or outer["context"],
        state_namespace=state_namespace,
        files=list(own.get("files") or ()),
        example=own.get("example", False),
    )
