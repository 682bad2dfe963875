"""Decides once whether the cluster is reached through a proxy, for every request and watch."""

from typing import NamedTuple
from urllib.parse import unquote

import urllib3

from kube_rebalancer.model.errors import InputError


class Proxy(NamedTuple):
    url: str
    """Without the user and password, since errors quote it."""
    headers: dict[str, str]


def choose_proxy(host: str, proxy_url: str | None) -> Proxy | None:
    """As for kubectl, NO_PROXY limits the environment's proxy, but not the kubeconfig's."""
    from kubernetes.client import Configuration
    from kubernetes.client.rest import should_bypass_proxies

    if proxy_url:
        return _parse(proxy_url, "proxy-url", "an http:// or https:// proxy")
    ambient = Configuration(host=host)
    if not ambient.proxy or should_bypass_proxies(host, ambient.no_proxy or ""):
        return None
    return _parse(
        ambient.proxy,
        "the environment's proxy",
        "an HTTP proxy in HTTPS_PROXY, or list the cluster in NO_PROXY",
    )


def _parse(text: str, source: str, cure: str) -> Proxy:
    try:
        url = urllib3.util.parse_url(text if "://" in text else f"http://{text}")
    except urllib3.exceptions.LocationParseError:
        url = urllib3.util.Url()
    # kopf's HTTP library has no SOCKS, and the commands should not work where the operator cannot.
    if (url.scheme or "").startswith("socks"):
        raise InputError(f"{source} is SOCKS, which is not supported; use {cure}")
    if url.scheme not in ("http", "https") or not url.host:
        raise InputError(f"{source} is not an http:// or https:// URL")
    user, _, password = map(unquote, (url.auth or "").partition(":"))
    headers = urllib3.make_headers(proxy_basic_auth=f"{user}:{password}" if url.auth else None)
    return Proxy(f"{url.scheme}://{url.netloc}", headers)
