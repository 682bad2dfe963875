"""What the goals have to report, beyond their moves."""

from kube_rebalancer.model.base import Record
from kube_rebalancer.planning.reasons import Reason


class KeptNode(Record):
    name: str
    reason: Reason
    message: str


class Packing(Record):
    freed: list[str]
    """The nodes that the plan empties."""
    empty: list[str]
    """Those that were empty before."""
    kept: list[KeptNode]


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
