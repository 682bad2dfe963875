"""When each workload may next be touched."""

from datetime import datetime, timedelta

import msgspec

from kube_rebalancer.model.base import Count, Instant

_LONGEST_BACKOFF = timedelta(days=1)


class Cooldown(msgspec.Struct, omit_defaults=True):
    until: Instant
    failures: Count = 0


Cooldowns = dict[str, Cooldown]
"""By `namespace/Kind/name`."""


def after_move(previous: Cooldown | None, *, failed: bool, base: timedelta, now: datetime) -> Cooldown:
    failures = (previous.failures if previous else 0) + 1 if failed else 0
    wait = min(base * 2 ** min(failures, 16), max(base, _LONGEST_BACKOFF))
    return Cooldown(now + wait, failures)


def worth_keeping(cooldowns: Cooldowns, now: datetime) -> Cooldowns:
    """Failures are remembered past their cooldown, or the next one could not double it."""
    return {
        key: cooldown
        for key, cooldown in cooldowns.items()
        if cooldown.until + (7 * _LONGEST_BACKOFF if cooldown.failures else timedelta()) > now
    }
