"""A policy's `lastDrain`: the operator's own moves, and the evictions that the guard let through."""

from collections.abc import Collection, Iterable
from datetime import datetime

from msgspec.structs import replace

from kube_rebalancer.run.result import Ending, Stop
from kube_rebalancer.run.sources.drain.result import DrainResult, LetThrough, unstarted

_NOTHING_HELD = Stop(Ending.COMPLETED, "no pod was moved for the guard")


class LastDrain:
    def __init__(self, now: datetime) -> None:
        self.changed = now
        self._result = unstarted(now, (), _NOTHING_HELD)
        self._let_through: dict[tuple[str, str], LetThrough] = {}

    def add(self, news: Iterable[DrainResult | LetThrough], now: datetime) -> DrainResult:
        self.changed = now
        for each in news:
            if isinstance(each, LetThrough):
                self._let_through[each.namespace, each.pod] = each
            else:
                self._result = each
        let_through = list(self._let_through.values())
        nodes = sorted({*self._result.nodes, *(each.node for each in let_through)})
        return replace(self._result, nodes=nodes, let_through=let_through)

    def concerns(self, nodes: Collection[str]) -> bool:
        return any(
            each in nodes for each in (*self._result.nodes, *(e.node for e in self._let_through.values()))
        )
