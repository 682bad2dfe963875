"""A policy's `lastDrain`: the operator's own moves, and the evictions that the guard let through."""

from datetime import datetime

from msgspec.structs import replace

from kube_rebalancer.operator.nodes.log import NodeLog
from kube_rebalancer.run.result import Ending, Stop
from kube_rebalancer.run.sources.drain.result import DrainResult, LetThrough, unstarted

_NOTHING_HELD = Stop(Ending.COMPLETED, "no pod was moved for the guard")

News = tuple[datetime, DrainResult | LetThrough]
"""With the time at which it began."""


class LastDrain:
    """Drains that overlap count as one. News from after all its nodes were uncordoned starts it afresh."""

    def __init__(self, log: NodeLog) -> None:
        self._log = log
        self._drained_at: dict[str, datetime] = {}
        self._result: DrainResult
        self._let_through: dict[tuple[str, str], LetThrough]

    def add(self, news: list[News]) -> DrainResult:
        for when, each in news:
            if not any(self._log.is_same_drain(node, at, when) for node, at in self._drained_at.items()):
                self._drained_at, self._let_through = {}, {}
                self._result = unstarted(when, (), _NOTHING_HELD)
            if isinstance(each, LetThrough):
                self._let_through[each.namespace, each.pod], nodes = each, [each.node]
            else:
                self._result, nodes = each, each.nodes
            self._drained_at |= {node: max(when, self._drained_at.get(node, when)) for node in nodes}
        let_through = list(self._let_through.values())
        nodes = sorted({*self._result.nodes, *(each.node for each in let_through)})
        return replace(self._result, nodes=nodes, let_through=let_through)
