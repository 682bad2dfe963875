"""Shows a run as it goes, and stops it when its policy says so."""

import logging
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from kube_rebalancer import cluster
from kube_rebalancer.cluster.lease.lease import Lease
from kube_rebalancer.planning.output.plan import PlannedMove
from kube_rebalancer.report import runs
from kube_rebalancer.report.text import Printer, styled
from kube_rebalancer.run.observer import Observer
from kube_rebalancer.run.result import MoveResult, Stop


class ProgressDisplay(Observer):
    def __init__(self, planned: int, withdrawn: Callable[[], Stop | None]) -> None:
        self._out = Printer(sys.stderr)
        self._planned = planned
        self._withdrawn = withdrawn
        self._started = 0

    def should_stop(self) -> Stop | None:
        return self._withdrawn()

    def move_started(self, move: PlannedMove) -> None:
        self._started += 1
        position = f"[{self._started}/{max(self._planned, self._started)}]"
        self._out.paragraph(
            styled(f"{position} Moving {move.namespace}/{move.pod} from {move.source} ...", "dim"), hanging=2
        )

    def move_ended(self, result: MoveResult) -> None:
        runs.show_move_result(self._out, result)

    def waiting(self, waits: list[str], news: list[str]) -> None:
        for each in news:
            self._out.paragraph(styled(f"Waiting: {each}", "yellow"), hanging=2)


class GivingWay(ProgressDisplay):
    """The guard's pods are evicted if it is kept waiting, and ours only wait."""

    def __init__(self, planned: int, lease: Lease) -> None:
        super().__init__(planned, lambda: None)
        self.has_given_way = False
        self._lease = lease

    def gives_way_to(self) -> str | None:
        self.has_given_way |= (is_asked := self._lease.is_requested_by_operator)
        return "the operator has another drain to guard" if is_asked else None


class _Warnings(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self._last = ""

    def emit(self, record: logging.LogRecord) -> None:
        if (message := record.getMessage()) != self._last:
            self._last = message
            Printer(sys.stderr).paragraph(styled(message, "yellow"), hanging=2)


@contextmanager
def showing_connection_trouble() -> Iterator[None]:
    """The Lease is renewed every few seconds, so it is the first to know, even while the run is held up."""
    logger, handler = logging.getLogger(cluster.__name__), _Warnings()
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
