"""Keeps cooldowns in one ConfigMap, so that they outlive the process."""

import msgspec

from kube_rebalancer.cluster.api import Api, has_status
from kube_rebalancer.cluster.patience import retrying
from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.cooldowns import STORED_FORMAT, STORED_KEY, Cooldowns, cooldowns_in, worth_keeping

_PATH = kinds.CONFIG_MAP.path(names.STATE_NAMESPACE, names.COOLDOWNS_NAME)
_MOST_BYTES = 900_000


def load_cooldowns(api: Api) -> Cooldowns:
    return cooldowns_in(api.find(_PATH) or {})


def save_cooldowns(api: Api, cooldowns: Cooldowns) -> None:
    """Only the holder of the Lease writes, so there is nothing to merge."""
    kept = sorted(worth_keeping(cooldowns, api.clock.now()).items(), key=lambda entry: entry[1].until)
    while len(text := msgspec.json.encode({"version": STORED_FORMAT, "workloads": dict(kept)})) > _MOST_BYTES:
        del kept[: len(kept) // 10 + 1]
    body = {"metadata": {"name": names.COOLDOWNS_NAME}, "data": {STORED_KEY: text.decode()}}

    def store() -> None:
        if api.find(_PATH):
            api.write("PUT", _PATH, body)
        else:
            api.write("POST", kinds.CONFIG_MAP.path(names.STATE_NAMESPACE), body)

    retrying(api.clock, lambda error: has_status(error, 404, 409), 10)(store)
