"""kopf watches the policies, and does nothing but wake the controller.

All other kinds go through `cluster.watch`: kopf cannot resume from a snapshot's version, and misses what
is deleted during a gap. Neither matters here, since the controller lists the policies when it wakes.

Only an `on.event` handler is used: kopf's other kinds write annotations and finalizers to what they see.
"""

import asyncio
import itertools
from typing import Any

import kopf

from kube_rebalancer.cluster.client.api import Api
from kube_rebalancer.model import names
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.operator.controller import Controller
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.policy.kopf_session import open_session

_RETRY_SECONDS = 2


def watch_policies(api: Api, controller: Controller, health: Health, *, identity: str) -> None:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    async def log_in(**_: Any) -> kopf.AiohttpSession:
        return open_session(api, health)

    @kopf.on.event(names.GROUP, names.VERSION, kinds.POLICY.plural, registry=registry)
    async def on_policy(**_: Any) -> None:
        controller.wake(policies_changed=True)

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
    settings.watching.chunk_size = 100
    settings.networking.request_timeout = 30
    # By default it ends after a minute, although a new process would be refused just the same.
    settings.networking.error_backoffs = itertools.repeat(_RETRY_SECONDS)
    return settings
