"""What the goals have to report, beyond their moves."""

from kube_rebalancer.model.base import Record
from kube_rebalancer.model.values.words import a_few, counted
from kube_rebalancer.planning.reasons import Reason


class KeptNode(Record):
    name: str
    reason: Reason
    message: str


class Savings(Record, kw_only=True):
    """The capacity of the nodes that are freed."""

    nodes: int
    cores: float
    gibibytes: float
    gpus: int
    next_node: KeptNode | None = None
    """The likeliest to go next, and what keeps it."""
    indispensable: list[str]
    """The other nodes whose sudden loss would then leave a pod Pending. Not looked at if none is freed."""

    def summary(self) -> str:
        gpus = f", {counted(self.gpus, 'GPU')}" * bool(self.gpus)
        return f"{counted(self.nodes, 'node')}, {self.cores:g} cores{gpus} and {self.gibibytes:g} GiB"

    def sentences(self) -> list[str]:
        risk = f"The loss of {a_few(self.indispensable)}, each alone, would then leave pods Pending."
        safe = "The rest would survive the loss of any one node, with no pod left Pending."
        found = [f"That saves {self.summary()}.", risk if self.indispensable else safe] if self.nodes else []
        if kept := self.next_node:
            found.append(f"The next node, {kept.name}, stays: {kept.message.rstrip('.')}.")
        return found


class Packing(Record):
    freed: list[str]
    """The nodes that the plan empties."""
    empty: list[str]
    """Those that were empty before."""
    kept: list[KeptNode]
    savings: Savings | None = None


class PendingPod(Record):
    namespace: str
    pod: str
    message: str
    node: str = ""
    """Where it would start, once the plan has made room."""


class Findings(Record):
    packing: Packing | None = None
    pending: list[PendingPod] = []
    notes: list[str] = []
