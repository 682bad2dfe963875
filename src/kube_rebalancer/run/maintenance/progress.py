"""How far a maintenance has come with each node. It is kept on the nodes, so any machine can go on."""

from collections.abc import Collection, Iterable
from enum import StrEnum

import msgspec
from msgspec import structs

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.base import Json, Record
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.model.kube.node import AWAITING_ITS_TURN, Node

FORMAT = 1


class Stage(StrEnum):
    WAITING = "Waiting"
    DRAINING = "Draining"
    RUNNING = "Running"
    """The command may have been started, and nobody has seen it end."""
    FAILED = "Failed"
    RETURNING = "Returning"
    OVERDUE = "Overdue"
    """The command succeeded, and the node did not come back in time."""
    RECOVERING = "Recovering"
    DONE = "Done"


class Progress(Record):
    version: int
    stage: Stage
    all_nodes: list[str] = []
    """On the first node to be marked, until its turn, so that a start that was cut short can be resumed."""
    was_cordoned: bool = False
    boot_id: str = ""
    """From before the command."""
    ready: dict[str, int] = {}
    """The Ready pods that its workloads had before the drain, and must have again."""
    budgets: list[str] = []
    """Those of other operators that were open before the drain, and must be again."""


class _Versioned(Record):
    version: int


def progress_in(nodes: Iterable[Node]) -> dict[str, Progress]:
    marked = ((each.name, each.metadata.annotations.get(names.MAINTENANCE)) for each in nodes)
    found = {name: _parse(name, text) for name, text in marked if text is not None}
    return dict(sorted(found.items()))


def _parse(node: str, text: str) -> Progress:
    try:
        if msgspec.json.decode(text, type=_Versioned).version > FORMAT:
            raise RebalancerError(f"the maintenance of {node} was begun by a newer release; use that one")
        return msgspec.json.decode(text, type=Progress)
    except msgspec.DecodeError as error:
        problem = f"the annotation {names.MAINTENANCE} of {node} cannot be read: {error}"
        raise RebalancerError(f"{problem}; `maintain --abort` takes it off") from None


class NodeMarks:
    """Each change of stage is one write, together with the cordon and the taint that belong to it."""

    def __init__(self, api: Api, progress: dict[str, Progress]) -> None:
        self.progress = progress
        self._api = api

    def at(self, *stages: Stage) -> list[str]:
        return [name for name, each in self.progress.items() if each.stage in stages]

    def is_cordoned(self, name: str) -> bool:
        """By a write of ours that a watch may not show yet."""
        return name in self.at(Stage.RUNNING, Stage.FAILED, Stage.RETURNING, Stage.OVERDUE)

    def begin(self, nodes: Collection[str]) -> None:
        for name in (each for each in sorted(nodes) if each not in self.progress):
            listed = [] if self.progress else sorted(nodes)
            self.progress[name] = Progress(FORMAT, Stage.WAITING, listed)
            self._write(name, self.progress[name])

    def advance(self, name: str, stage: Stage, *, cordoned: bool | None = None, **fields: object) -> None:
        progress = structs.replace(self.progress[name], stage=stage, all_nodes=[], **fields)
        self._write(name, progress, cordoned)
        self.progress[name] = progress

    def remove(self, nodes: Iterable[str]) -> None:
        for name in nodes:
            self._write(name, None)

    def _write(self, name: str, progress: Progress | None, cordoned: bool | None = None) -> None:
        text = progress and msgspec.json.encode(progress).decode()
        is_tainted = bool(progress and progress.stage in (Stage.WAITING, Stage.DRAINING))

        def change(node: Json) -> Json:
            others = [each for each in node["spec"].get("taints", ()) if each["key"] != AWAITING_ITS_TURN.key]
            spec: Json = {"taints": [*others, *[msgspec.to_builtins(AWAITING_ITS_TURN)] * is_tainted]}
            if cordoned is not None:
                spec["unschedulable"] = cordoned
            return {"metadata": {"annotations": {names.MAINTENANCE: text}}, "spec": spec}

        self._api.amend(kinds.NODE.path(name=name), change)
