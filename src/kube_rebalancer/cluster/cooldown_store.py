"""Keeps cooldowns in one ConfigMap, so that they outlive the process."""

from datetime import UTC, datetime

import msgspec

from kube_rebalancer.cluster.api import Api, Json, has_status, retrying
from kube_rebalancer.model import kinds, names
from kube_rebalancer.model.cooldowns import Cooldowns, worth_keeping
from kube_rebalancer.model.errors import RebalancerError

_FORMAT = 1
_KEY = "cooldowns.json"
_PATH = kinds.CONFIG_MAP.path(names.STATE_NAMESPACE, names.COOLDOWNS_NAME)
_TITLE = f"the ConfigMap {names.STATE_NAMESPACE}/{names.COOLDOWNS_NAME}"
_MOST_BYTES = 900_000


class _Stored(msgspec.Struct):
    version: int
    workloads: msgspec.Raw = msgspec.Raw(b"{}")


def load_cooldowns(api: Api) -> Cooldowns:
    return cooldowns_in(api.find(_PATH) or {})


def cooldowns_in(config_map: Json) -> Cooldowns:
    text = (config_map.get("data") or {}).get(_KEY)
    if text is None:
        return {}
    try:
        stored = msgspec.json.decode(text, type=_Stored)
        if stored.version != _FORMAT:
            raise RebalancerError(f"{_TITLE} has format {stored.version}, which needs a newer release")
        return msgspec.json.decode(stored.workloads, type=Cooldowns)
    except msgspec.DecodeError as error:
        raise RebalancerError(f"{_TITLE} is damaged ({error}); delete it to forget all cooldowns") from None


def save_cooldowns(api: Api, cooldowns: Cooldowns) -> None:
    """Only the holder of the Lease writes, so there is nothing to merge."""
    kept = sorted(worth_keeping(cooldowns, datetime.now(UTC)).items(), key=lambda entry: entry[1].until)
    while len(text := msgspec.json.encode({"version": _FORMAT, "workloads": dict(kept)})) > _MOST_BYTES:
        del kept[: len(kept) // 10 + 1]
    body = {"metadata": {"name": names.COOLDOWNS_NAME}, "data": {_KEY: text.decode()}}

    def store() -> None:
        if api.find(_PATH):
            api.write("PUT", _PATH, body)
        else:
            api.write("POST", kinds.CONFIG_MAP.path(names.STATE_NAMESPACE), body)

    retrying(lambda error: has_status(error, 404, 409), 10)(store)
