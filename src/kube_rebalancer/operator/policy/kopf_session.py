"""The HTTP session for kopf: every request goes as our own do, and no failure goes unseen.

Left to itself, kopf tells nobody that a watch is down, and on a 401 it logs in again without a pause.
Nor does it tell where a list ends, without which a policy that was deleted during a gap would stay.
"""

import asyncio
import ssl
from collections.abc import Callable
from functools import partial

import aiohttp
import kopf
from yarl import URL

from kube_rebalancer.cluster.auth.login import Login
from kube_rebalancer.cluster.client.api import Api, ApiError, Unreachable
from kube_rebalancer.cluster.client.retry import asked_wait
from kube_rebalancer.model.base import Json
from kube_rebalancer.model.errors import RebalancerError
from kube_rebalancer.model.kube import kinds
from kube_rebalancer.operator.health import Health

# The server answers a watch before it has anything to tell.
_WATCH_OPENS_WITHIN_SECONDS = 10
_PLUGIN_SECONDS = 10

_OnList = Callable[[list[Json]], None]


class _Request(aiohttp.ClientRequest):
    """Takes TLS from a login rather than from the session, since a client certificate may be renewed."""

    _login: Login

    @property
    def ssl(self) -> ssl.SSLContext:
        return self._login.tls

    def sign(self, login: Login) -> None:
        self._login, access = login, login.access
        self.headers.extend(login.headers())
        self.server_hostname = access.tls_server_name
        if access.proxy:
            self.update_proxy(URL(access.proxy.url), None, access.proxy.headers)
            if not self.is_ssl():  # There is no tunnel, so the proxy reads the request itself.
                self.headers.update(access.proxy.headers)


def open_session(api: Api, health: Health, on_list: _OnList) -> kopf.AiohttpSession:
    session = aiohttp.ClientSession(
        # A connection that is kept would keep its certificate, and kopf makes about one request a minute.
        connector=aiohttp.TCPConnector(limit=0, force_close=True),
        request_class=_Request,
        middlewares=[partial(_send, api, health, on_list)],
    )
    return kopf.AiohttpSession(server=api.host, aiohttp_session=session)


async def _send(
    api: Api,
    health: Health,
    on_list: _OnList,
    request: aiohttp.ClientRequest,
    send: aiohttp.ClientHandlerType,
) -> aiohttp.ClientResponse:
    assert isinstance(request, _Request)
    try:
        response = await _attempt(api, request, send)
    except RebalancerError as error:
        health.failed(request.url.path, f"cannot watch {request.url.name}: {error}")
        await asyncio.sleep(asked_wait(error))
        raise aiohttp.ClientConnectionError(str(error)) from None  # kopf backs off, and asks again.
    if response.ok and request.url.name == kinds.POLICY.plural and "watch" not in request.url.query:
        on_list((await response.json())["items"])
    health.succeeded(request.url.path)
    return response


async def _attempt(api: Api, request: _Request, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    # In a thread, since it may have to wait for an exec plugin.
    login = await asyncio.to_thread(api.credentials.current, _PLUGIN_SECONDS)
    request.sign(login)
    try:
        async with asyncio.timeout(_WATCH_OPENS_WITHIN_SECONDS if "watch" in request.url.query else None):
            response = await send(request)
            api.credentials.note_answer(response.status)
            # Following a redirect would take the credentials along.
            if not (response.status in (401, 403, 429) or response.status // 100 in (3, 5)):
                return response
            async with response:
                body, retry_after = await response.read(), response.headers.get("Retry-After")
    except (aiohttp.ClientError, OSError) as error:
        raise Unreachable(f"cannot reach the cluster at {api.host}: {str(error) or 'no answer'}") from None
    refusal = ApiError(response.status, body, f"GET {request.url.path}", retry_after)
    if refusal.status == 401:
        await asyncio.to_thread(api.credentials.note_rejected, login, refusal, _PLUGIN_SECONDS)
    raise refusal
