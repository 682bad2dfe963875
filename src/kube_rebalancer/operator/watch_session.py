"""The HTTP session for kopf: every request has our current credentials, and no failure goes unseen.

Left to itself, kopf tells nobody that a watch is down, and on a 401 it logs in again without a pause.
"""

import asyncio
from datetime import timedelta
from functools import partial

import aiohttp
import kopf

from kube_rebalancer.cluster.api import Api, ApiError, Unreachable
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.operator.health import Health

# A client certificate is loaded once for each session, and may be rotated.
_SESSION_LIFETIME = timedelta(minutes=5)
# The server answers a watch before it has anything to tell.
_WATCH_OPENS_WITHIN_SECONDS = 10


def open_session(api: Api, health: Health) -> kopf.AiohttpSession:
    configuration = api.configuration
    tls = kopf.ConnectionInfo(
        server=api.host,
        ca_path=configuration.ssl_ca_cert,
        insecure=not configuration.verify_ssl,
        certificate_path=configuration.cert_file,
        private_key_path=configuration.key_file,
    )
    session = aiohttp.ClientSession(
        connector=aiohttp.TCPConnector(limit=0, ssl=tls.as_ssl_context()),
        proxy=configuration.proxy,
        middlewares=[partial(_send, api, health)],
    )
    return kopf.AiohttpSession(
        server=api.host, aiohttp_session=session, expiration=api.clock.now() + _SESSION_LIFETIME
    )


async def _send(
    api: Api, health: Health, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    path, complaint = request.url.path, f"cannot watch {request.url.name}"
    try:
        response = await _attempt(api, request, send)
    except RebalancerError as error:
        health.failed(path, f"{complaint}: {error}")
        raise aiohttp.ClientConnectionError(str(error)) from None  # kopf backs off, and asks again.
    if response.status == 429:  # kopf reads from it how long to wait.
        health.failed(path, f"{complaint}: the cluster has too many requests")
    else:
        health.succeeded(path)
    return response


async def _attempt(
    api: Api, request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType
) -> aiohttp.ClientResponse:
    # In a thread, since an exec plugin may be run.
    request.headers.update(await asyncio.to_thread(api.authorization))
    try:
        async with asyncio.timeout(_WATCH_OPENS_WITHIN_SECONDS if "watch" in request.url.query else None):
            response = await send(request)
            # Following a redirect would take the credentials along.
            if response.status in (401, 403) or response.status // 100 in (3, 5):
                async with response:
                    raise ApiError(response.status, await response.read(), f"GET {request.url.path}")
            return response
    except (aiohttp.ClientError, OSError) as error:
        raise Unreachable(f"cannot reach the cluster at {api.host}: {str(error) or 'no answer'}") from None
