"""Signals and logging, for the commands that act on a cluster."""

import json
import logging
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime

from kube_rebalancer.report.text import plain


@contextmanager
def catching_signals() -> Iterator[threading.Event]:
    """The first signal asks for a clean stop. A second ends the process, and leaves the rest to `recover`."""
    interrupt = threading.Event()
    signals = (signal.SIGINT, signal.SIGTERM, *([signal.SIGHUP] if hasattr(signal, "SIGHUP") else ()))

    def ask_to_stop(*_: object) -> None:
        for each in signals:
            signal.signal(each, signal.SIG_DFL)
        # From a thread, since the handler may have cut in while this one holds the event's lock.
        threading.Thread(target=interrupt.set).start()

    previous = {each: signal.signal(each, ask_to_stop) for each in signals}
    try:
        yield interrupt
    finally:
        for each, handler in previous.items():
            signal.signal(each, handler)


class _TextFormatter(logging.Formatter):
    def formatTime(self, record: logging.LogRecord, datefmt: str | None = None) -> str:
        return datetime.fromtimestamp(record.created, UTC).strftime("%Y-%m-%dT%H:%M:%SZ")

    def formatMessage(self, record: logging.LogRecord) -> str:
        return plain(super().formatMessage(record))


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": record.getMessage(),
        }
        if record.exc_info:
            entry["exception"] = self.formatException(record.exc_info)
        return json.dumps(entry)


def start_logging(*, as_json: bool) -> None:
    handler = logging.StreamHandler()
    text = _TextFormatter("%(asctime)s %(levelname)s %(message)s")
    handler.setFormatter(_JsonFormatter() if as_json else text)
    logging.basicConfig(level=logging.ERROR, handlers=[handler], force=True)
    logging.getLogger("kube_rebalancer").setLevel(logging.INFO)
