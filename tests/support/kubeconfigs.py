"""Kubeconfigs with any fields, and a request by each of the two ways in which the product makes them."""

import asyncio
import json

import aiohttp

from kube_rebalancer.cluster.client.api import Unreachable
from kube_rebalancer.operator.health import Health
from kube_rebalancer.operator.policy.kopf_session import open_session


def kubeconfig(folder, server, cluster=None, user=None, *, name="config"):
    config = {
        "current-context": name,
        "clusters": [{"name": name, "cluster": {"server": server, **(cluster or {})}}],
        "users": [{"name": name, "user": user or {}}],
        "contexts": [{"name": name, "context": {"cluster": name, "user": name}}],
    }
    (folder / name).write_text(json.dumps(config))
    return str(folder / name)


def sandbox_kubeconfig(folder, sandbox, cluster=None, user=None, *, server=None):
    """The administrator's, unless the user has a plugin."""
    token = {} if "exec" in (user or {}) else {"token": sandbox.admin_token}
    return kubeconfig(
        folder,
        server or f"https://127.0.0.1:{sandbox.port}",
        {"certificate-authority": str(sandbox.authority), **(cluster or {})},
        token | (user or {}),
    )


def by_the_client(api, path):
    return api.impatient().get(path)


def by_kopf(api, path):
    async def get():
        async with open_session(api, Health(lambda: None, api.clock), print).aiohttp_session as session:
            return await (await session.get(api.host + path)).json()

    try:
        return asyncio.run(get())
    except aiohttp.ClientConnectionError as error:
        raise Unreachable(str(error)) from None


BOTH_WAYS = [by_the_client, by_kopf]
