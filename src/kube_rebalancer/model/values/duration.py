"""Durations as Go writes them, which is what the CRD's validation accepts."""

import re
from datetime import timedelta

from kube_rebalancer.model.errors import InputError, quoted

PATTERN = r"^([0-9]{1,6}(\.[0-9]{1,9})?(ms|s|m|h)){1,4}$"
_PART = r"([0-9.]+)(ms|s|m|h)"
_WHOLE = re.compile(PATTERN)
_SECONDS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600}
_LONGEST = timedelta(hours=8760)


def parse_duration(text: str) -> timedelta:
    if not _WHOLE.fullmatch(text):
        raise InputError(f"{quoted(text)} is not a duration such as 0s, 90s, 5m or 1h30m")
    span = timedelta(seconds=sum(float(size) * _SECONDS[unit] for size, unit in re.findall(_PART, text)))
    if span > _LONGEST:
        raise InputError(f"{quoted(text)} is longer than 8760h")
    return span


def format_duration(span: timedelta) -> str:
    minutes, seconds = divmod(round(span.total_seconds()), 60)
    hours, minutes = divmod(minutes, 60)
    parts = ((hours, "h"), (minutes, "m"), (seconds, "s"))
    return "".join(f"{size}{unit}" for size, unit in parts if size) or "0s"
