"""kopf watches Nodes and policies, and does nothing but wake the controller.

Only `on.event` handlers are used: kopf's other kinds write annotations and finalizers to what they see.
"""

import asyncio
from datetime import UTC, datetime, timedelta
from typing import Any

import kopf

from kube_rebalancer.cluster.api import Api
from kube_rebalancer.model import kinds, names
from kube_rebalancer.operator.controller import Controller
from kube_rebalancer.operator.node_log import NodeLog

# kopf copies the token once, and service account tokens rotate.
_LOGIN_LIFETIME = timedelta(minutes=5)


def watch(api: Api, nodes: NodeLog, controller: Controller, *, identity: str) -> None:
    registry = kopf.OperatorRegistry()

    @kopf.on.login(registry=registry)
    def log_in(**_: Any) -> kopf.ConnectionInfo:
        return _connection(api.configuration)

    @kopf.on.event("", "v1", kinds.NODE.plural, registry=registry)
    async def on_node(event: kopf.RawEvent, **_: Any) -> None:
        body = dict(event["object"])
        if event["type"] == "DELETED":
            nodes.forget(event["object"]["metadata"]["name"])
        elif not nodes.observe(body):
            return
        controller.wake()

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
    return settings


def _connection(configuration: Any) -> kopf.ConnectionInfo:
    header = next((each["value"] for each in configuration.auth_settings().values()), "")
    scheme, _, token = header.rpartition(" ")
    return kopf.ConnectionInfo(
        server=configuration.host,
        ca_path=configuration.ssl_ca_cert,
        insecure=not configuration.verify_ssl,
        scheme=scheme or None,
        token=token or None,
        certificate_path=configuration.cert_file,
        private_key_path=configuration.key_file,
        proxy_url=configuration.proxy,
        expiration=datetime.now(UTC) + _LOGIN_LIFETIME,
    )
