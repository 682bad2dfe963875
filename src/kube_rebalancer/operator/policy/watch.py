"""kopf watches the policies, and feeds their cache.

All other kinds go through `cluster.watch`, since kopf cannot resume from a snapshot's version.

Only an `on.event` handler is used: kopf's other kinds write annotations and finalizers to what they see.
"""

import asyncio
import itertools
from typing import Any

import kopf

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.policy.cache import PolicyCache
from kube_rebalancer.operator.policy.kopf_session import open_session

_RETRY_SECONDS = 2


def watch_policies(api: Api, policies: PolicyCache, health: Health, *, identity: str) -> None:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        return open_session(api, health, on_list=policies.replace)

    @kopf.on.event(names.GROUP, names.VERSION, kinds.POLICY.plural, registry=registry)
    async def on_policy(event: kopf.RawEvent, **_: Any) -> None:
        policies.note(dict(event["object"]), deleted=event["type"] == "DELETED")

    asyncio.run(
        kopf.operator(
            registry=registry,
            settings=_settings(),
            identity=identity,  # type: ignore[arg-type]
            standalone=True,
            clusterwide=True,
        )
    )


def _settings() -> kopf.OperatorSettings:
    settings = kopf.OperatorSettings()
    settings.posting.enabled = False
    settings.scanning.disabled = True
    settings.process.ultimate_exiting_timeout = None
    # kopf strips a finalizer of this name from whatever it watches, so it must be one that nobody sets.
    settings.persistence.finalizer = f"{names.GROUP}/unused"
    settings.watching.server_timeout = 60
    settings.watching.client_timeout = 70
    settings.watching.connect_timeout = settings.networking.connect_timeout = 5
    settings.watching.chunk_size = None
    settings.networking.request_timeout = 30
    # By default it ends after a minute, although a new process would be refused just the same.
    settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)
    return settings
