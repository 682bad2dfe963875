"""When each workload may next be touched, and each failed node be tried again."""

from datetime import datetime, timedelta

import msgspec

from kube_rebalancer.model import names
from kube_rebalancer.model.base import Count, Instant, Json
from kube_rebalancer.model.errors import RebalancerError

STORED_FORMAT = 1
STORED_KEY = "cooldowns.json"
_LONGEST_BACKOFF = timedelta(days=1)
_LEAST_NODE_BASE = timedelta(minutes=30)


class Cooldown(msgspec.Struct, omit_defaults=True):
    until: Instant
    failures: Count = 0


Cooldowns = dict[str, Cooldown]
"""By `namespace/Kind/name`. A node on which a replacement did not start is there as `/Node/name`."""


class _Stored(msgspec.Struct):
    version: int
    workloads: msgspec.Raw = msgspec.Raw(b"{}")


def cooldowns_in(config_map: Json) -> Cooldowns:
    text = (config_map.get("data") or {}).get(STORED_KEY)
    if text is None:
        return {}
    title = f"the ConfigMap {config_map.get('metadata', {}).get('namespace', '')}/{names.COOLDOWNS_NAME}"
    try:
        stored = msgspec.json.decode(text, type=_Stored)
        if stored.version != STORED_FORMAT:
            raise RebalancerError(f"{title} has format {stored.version}, which needs a newer release")
        return msgspec.json.decode(stored.workloads, type=Cooldowns)
    except msgspec.DecodeError as error:
        raise RebalancerError(f"{title} is damaged ({error}); delete it to forget all cooldowns") from None


def longest_of(one: Cooldowns, other: Cooldowns) -> Cooldowns:
    return one | {key: each for key, each in other.items() if key not in one or each.until > one[key].until}


def workload_key(namespace: str, kind: str, name: str) -> str:
    return f"{namespace}/{kind}/{name}"


def node_key(name: str) -> str:
    return workload_key("", "Node", name)


def after_move(previous: Cooldown | None, *, failed: bool, base: timedelta, now: datetime) -> Cooldown:
    failures = (previous.failures if previous else 0) + 1 if failed else 0
    wait = min(base * 2 ** min(failures, 16), max(base, _LONGEST_BACKOFF))
    return Cooldown(now + wait, failures)


def after_abort(previous: Cooldown | None, *, base: timedelta, now: datetime) -> Cooldown:
    """A move that was given up through no fault neither adds to the failures nor forgives them."""
    return Cooldown(now + base, previous.failures if previous else 0)


def after_bad_start(previous: Cooldown | None, *, base: timedelta, now: datetime) -> Cooldown:
    """For a node. A policy that lets workloads move again at once must not send them all after the first."""
    return after_move(previous, failed=True, base=max(base, _LEAST_NODE_BASE), now=now)


def worth_keeping(cooldowns: Cooldowns, now: datetime) -> Cooldowns:
    """Failures are remembered past their cooldown, or the next one could not double it."""
    return {
        key: cooldown
        for key, cooldown in cooldowns.items()
        if cooldown.until + (7 * _LONGEST_BACKOFF if cooldown.failures else timedelta()) > now
    }
