"""Keeps cooldowns in one ConfigMap, so that they outlive the process."""

import msgspec

from kube_rebalancer.cluster.client.api import Api, has_status
from kube_rebalancer.cluster.client.retry import retrying
from kube_rebalancer.cluster.lease.location import state_namespace
from kube_rebalancer.model import names
from kube_rebalancer.model.cooldowns import (
    STORED_FORMAT,
    STORED_KEY,
    Cooldowns,
    cooldowns_in,
    longest_of,
    worth_keeping,
)
from kube_rebalancer.model.kube import kinds

_MOST_BYTES = 900_000


def load_cooldowns(api: Api) -> Cooldowns:
    return _load(api, state_namespace(api))


def save_cooldowns(api: Api, cooldowns: Cooldowns) -> None:
    """Only the holder of the Lease writes, so there is nothing to merge."""
    _save(api, state_namespace(api), cooldowns)


def carry_cooldowns(api: Api, source: str, destination: str) -> None:
    """It may be repeated, since it shortens none."""
    if carried := _load(api, source):
        _save(api, destination, longest_of(_load(api, destination), carried))


def _load(api: Api, namespace: str) -> Cooldowns:
    return cooldowns_in(api.find(kinds.CONFIG_MAP.path(namespace, names.COOLDOWNS_NAME)) or {})


def _save(api: Api, namespace: str, cooldowns: Cooldowns) -> None:
    path = kinds.CONFIG_MAP.path(namespace, names.COOLDOWNS_NAME)
    kept = sorted(worth_keeping(cooldowns, api.clock.now()).items(), key=lambda entry: entry[1].until)
    while len(text := msgspec.json.encode({"version": STORED_FORMAT, "workloads": dict(kept)})) > _MOST_BYTES:
        del kept[: len(kept) // 10 + 1]
    body = {"metadata": {"name": names.COOLDOWNS_NAME}, "data": {STORED_KEY: text.decode()}}

    def store() -> None:
        if api.find(path):
            api.write("PUT", path, body)
        else:
            api.write("POST", kinds.CONFIG_MAP.path(namespace), body)

    retrying(api.clock, lambda error: has_status(error, 404, 409), 10)(store)
